#include <strata/runtime.h>

#include "support.h"

namespace strata {
namespace {

using ::testing::HasSubstr;

/// Checks that `f` gives the same spec on a fake of `x` as on `x`, and gives the sizes.
template <class F>
Dims agreed_sizes(const F& f, const Tensor& x) {
  const Tensor real = f(x);
  FakeMode mode;
  const ModeScope scope(mode);
  const Tensor fake = f(mode.from_real(x));
  EXPECT_TRUE(is_fake(fake));
  EXPECT_EQ(to_string(fake.spec()), to_string(real.spec()));
  return fake.sizes();
}

TEST(Fake, StridesEqualRealOnesForInputsInAnyLayout) {
  EXPECT_EQ(agreed_sizes([](const Tensor& x) { return x.t() + 1; }, ones({2, 3})), (Dims{3, 2}));
  EXPECT_EQ(agreed_sizes([](const Tensor& x) { return index(x.transpose(1, 2), {tensor({1, 0})}); },
                         arange(24).view({2, 3, 4})),
            (Dims{2, 4, 3}));
  EXPECT_EQ(agreed_sizes(
                [](const Tensor& x) { return batch_norm(x.transpose(1, 2), {}, {}, {}, {}, true); },
                arange(30.0).view({2, 3, 5})),
            (Dims{2, 5, 3}));
}

TEST(Fake, TensorsOfAnySizeTakeNoMemory) {
  FakeMode mode;
  const ModeScope scope(mode);
  const size_t before = memory_stats().bytes_in_use;
  const Tensor weight = randn({1 << 20, 1 << 20}).requires_grad_();
  linear(empty({8, 1 << 20}), weight).sum().backward();
  EXPECT_EQ(weight.grad().sizes(), weight.sizes());
  EXPECT_EQ(weight.storage().bytes(), int64_t{4} << 40);
  EXPECT_EQ(memory_stats().bytes_in_use, before);
}

TEST(Fake, ConversionKeepsAliasingIdentityAndGradState) {
  const Tensor x = ones({4}).requires_grad_();
  FakeMode mode;
  const auto [a, tail, again, other] = mode.from_real(std::tuple(x, x.slice(0, 1), x, ones({4})));
  EXPECT_TRUE(a.is_same(again));
  EXPECT_TRUE(a.shares_storage(tail));
  EXPECT_FALSE(a.shares_storage(other));
  EXPECT_EQ(tail.storage_offset(), 1);
  EXPECT_TRUE(a.requires_grad() && a.is_leaf());
  EXPECT_TRUE(tail.requires_grad() && !tail.is_leaf());
}

TEST(Fake, ErrorsAreThoseOfRealCalls) {
  FakeMode mode;
  const ModeScope scope(mode);
  EXPECT_THAT([] { return mm(ones({2, 3}), ones({4, 5})); },
              Fails<ShapeError>("aten::mm", "[4, 5]"));
  EXPECT_THAT([] { ones({2, 1}).add_(ones({2, 3})); }, Fails<ShapeError>("'self'", "[2, 3]"));
  EXPECT_THAT([] { return as_strided(ones({4}), {5}, {1}); }, Fails<ShapeError>("storage has 16"));
  EXPECT_THROW((void)empty({int64_t{1} << 32, int64_t{1} << 32}), ShapeError);
}

TEST(Fake, ReadingElementsIsAnErrorThatSaysWhy) {
  FakeMode mode;
  const Tensor x = mode.from_real(ones({2}));
  EXPECT_THAT([&] { return x.to_vector<float>(); }, Fails<DataAccessError>("it is fake"));
  EXPECT_THAT([&] { return x.data<float>(); }, Fails<DataAccessError>("it is fake"));
  EXPECT_THAT([&] { return x.sum().item<double>(); },
              Fails<DataDependentError>("_local_scalar_dense"));
  EXPECT_EQ(to_string(x + 1), "tensor(..., float32[2], fake)");
}

TEST(Fake, RealTensorsCanBeReadButNeverChanged) {
  const Tensor real = tensor({1.0, 2.0});
  const Tensor leaf = ones({2}).requires_grad_();
  FakeMode mode;
  const ModeScope scope(mode);
  EXPECT_TRUE(is_fake(real * 2));
  EXPECT_TRUE(real[0].shares_storage(real[1]));
  EXPECT_THAT([&] { real.add_(1); }, Fails<DataAccessError>("aten::add_", "from_real"));
  EXPECT_THAT([&] { real[0].add_(1); }, Fails<DataAccessError>("view of one"));
  EXPECT_THAT([&] { (leaf * 2).sum().backward(); }, Fails<AutogradError>("real leaf"));
  EXPECT_FALSE(leaf.grad().defined());
  EXPECT_TRUE(is_fake(tensor({1.0}).add_(1)));
  EXPECT_THAT(real, HasValues({1, 2}));
}

TEST(Fake, SizesMayBeSymbols) {
  FakeMode mode;
  const ModeScope scope(mode);
  const SymInt n = mode.shape_env().new_symbol(5);
  EXPECT_EQ(to_string(cat({ones({n, 3}), ones({2, 3})}).flatten().sym_sizes()), "[3*s0 + 6]");
  EXPECT_TRUE(mode.shape_env().guards().empty());
}

TEST(Fake, AnUndecidableBranchNamesTheExpressionTheOperatorAndTheCheck) {
  FakeMode mode;
  const ModeScope scope(mode);
  const SymInt count = nonzero(ones({9})).sym_size(0);
  EXPECT_TRUE(count <= 9);
  EXPECT_THAT([&] { return static_cast<bool>(count > 2); },
              Fails<DataDependentError>("u0 >= 3", "aten::nonzero", "check("));
  check(count > 4);
  EXPECT_TRUE(count > 2);
}

TEST(Fake, AUserOperatorNeedsAShapeRuleUnlessItOnlyWrites) {
  Library lib("fake_test");
  const auto opaque = lib.define<Tensor(const Tensor&)>("opaque(Tensor x) -> Tensor");
  const auto scribble = lib.define<void(const Tensor&)>("scribble(Tensor(a!) x) -> ()");
  FakeMode mode;
  const ModeScope scope(mode);
  const Tensor x = ones({2});
  EXPECT_THAT([&] { return opaque(x); },
              Fails<DispatchError>("fake_test::opaque", "no shape rule"));
  scribble(x);
  EXPECT_EQ(x.storage().version(), 1);
  opaque.shape([](ShapeContext& context, const TensorSpec& input) {
    return TensorSpec({context.new_size(1, 7)}, input.dtype);
  });
  EXPECT_THAT(to_string(range_of(opaque(x).sym_size(0))), HasSubstr("[1, 7]"));
}

}  // namespace
}  // namespace strata
