#include <strata/runtime.h>
#include <strata/testing/op_database.h>
#include <strata/testing/sample_ops.h>

#include <cmath>

#include "support.h"

namespace strata {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::SizeIs;

TEST(SampleOps, AllElevenPassOpcheck) {
  EXPECT_THAT(op_entries("sample"), SizeIs(11));
  for (const OpEntry& entry : op_entries("sample")) {
    EXPECT_THAT(opcheck(entry), Passes());
  }
}

TEST(SampleOps, CubeHasTheGradientOfBothResults) {
  const Tensor x = tensor(2.0).requires_grad_();
  const auto [cubed, slope] = sample::cube(x);
  EXPECT_THAT(std::pair(cubed, slope), FieldsAre(HasValues(8), HasValues(12)));
  EXPECT_THAT(gradients(cubed + slope, {x})[0], HasValues(24));
}

TEST(SampleOps, ProductsPromoteAsBuiltInOnesDo) {
  EXPECT_THAT(sample::mul(tensor({{1}, {2}}), tensor({0.5, 2.0})),
              IsClose(tensor({{0.5, 2.0}, {1.0, 4.0}})));
  EXPECT_THAT(sample::mul_scalar(tensor({1, 2}), 1.5), IsClose(tensor({1.5, 3.0})));
  const int64_t large = (int64_t{1} << 60) + 1;
  EXPECT_EQ(sample::mul(tensor(large), tensor(3)).item<int64_t>(), 3 * large);
}

TEST(SampleOps, SortGivesAStablePermutationAndItsInverse) {
  const Tensor x = tensor({30.0, 10.0, 20.0}).requires_grad_();
  const auto sorted = sample::sort(x, 0);
  EXPECT_THAT(sorted,
              FieldsAre(HasValues({10, 20, 30}), HasValues({1, 2, 0}), HasValues({2, 0, 1})));
  EXPECT_THAT(gradients(std::get<0>(sorted), {x}, tensor({1.0, 2.0, 3.0}))[0],
              HasValues({3, 1, 2}));
  EXPECT_THAT(std::get<1>(sample::sort(tensor({NAN, 1.0F, 0.0F, 1.0F}), -1)),
              HasValues({2, 1, 3, 0}));
}

TEST(SampleOps, TakeIsRightForIndicesThatAreNoPermutation) {
  const Tensor x = tensor({1.0, 2.0, 3.0}).requires_grad_();
  const Tensor ind = tensor({0, 0, 1});
  EXPECT_THAT(gradients(sample::take(x, ind, ind, 0), {x}, tensor({1.0, 10.0, 100.0}))[0],
              HasValues({11, 100, 0}));
  EXPECT_THAT([&] { return sample::take(x, ind + 2, ind, 0); }, Fails<IndexError>("'ind' holds 3"));
  EXPECT_THAT([&] { return sample::take(x, x, ind, 0); }, Fails<TypeError>("must be int64"));
}

TEST(SampleOps, ANegativeDimCountsFromTheEndOfOneExample) {
  const Tensor ind = tensor({1, 0});
  const auto take = [&](const Tensor& x) { return sample::take(x, ind, ind, -1); };
  EXPECT_THAT(vmap(take, {.in_dims = 1})(tensor({{1, 2}, {3, 4}})), HasValues({{3, 1}, {4, 2}}));
  const Tensor x = ones({3, 3, 3});
  const auto split = [](const Tensor& v) { return sample::split_copy(v, {1}, -1)[0]; };
  EXPECT_THAT(vmap(split)(x).sizes(), ElementsAre(3, 3, 1));
  const auto cat = [](const Tensor& a, const Tensor& b) { return sample::cat({a, b}, 0); };
  EXPECT_THAT(vmap(cat)(x, x).sizes(), ElementsAre(3, 6, 3));
}

TEST(SampleOps, NmsDropsBoxesThatOverlapByMoreThanTheThreshold) {
  const Tensor boxes = tensor({{0, 0, 9, 9}, {0, 0, 9, 4}, {20, 20, 29, 29}}, DType::float32);
  const Tensor scores = tensor({0.9, 0.8, 0.7});
  EXPECT_THAT(sample::nms(boxes, scores, 0.4), HasValues({0, 2}));
  EXPECT_THAT(sample::nms(boxes, scores, 0.5), HasValues({0, 1, 2}));
  EXPECT_THAT(sample::nms(boxes, ones({3}), 0.4), HasValues({2, 1}));
  EXPECT_THAT([&] { return sample::nms(boxes, ones({2}), 0.4); },
              Fails<ShapeError>("[N, 4] and [N]"));
}

TEST(SampleOps, ASizeFromDataRangesFromZeroToTheCount) {
  EXPECT_THAT(sample::nonzero(zeros({2, 2})).sizes(), ElementsAre(0, 2));
  EXPECT_THAT(sample::nonzero(tensor({{0, 0}, {5, 0}})), HasValues({{1, 0}}));
  EXPECT_THAT([] { return vmap(sample::nonzero)(ones({2, 2})); },
              Fails<ValueError>("sample::nonzero"));
  FakeMode fakes;
  const ModeScope scope(fakes);
  EXPECT_EQ(range_of(sample::nonzero(ones({2, 3})).sym_size(0)), (SymRange{0, 6}));
  EXPECT_EQ(range_of(sample::nms(ones({5, 4}), ones({5}), 0.5).sym_size(0)), (SymRange{0, 5}));
  const Tensor any_length = ones({fakes.shape_env().new_symbol(4)});
  EXPECT_EQ(range_of(sample::nonzero(any_length).sym_size(0)), SymRange());
}

TEST(SampleOps, SplitsCutAtPositionsAndCatJoins) {
  const Tensor x = arange(18).view({2, 9});
  const auto [pieces, cuts] = sample::split_copy_with_int(x, {1, 3, 6}, 1);
  EXPECT_EQ(cuts, 3);
  EXPECT_THAT(pieces[1], HasValues({{1, 2}, {10, 11}}));
  EXPECT_THAT(sample::cat(pieces, -1), IsClose(x));
  EXPECT_THAT([&] { return sample::split_copy(x, {3, 1}, 1); },
              Fails<ValueError>("[3, 1]", "must rise"));
  EXPECT_THAT([&] { return sample::cat({x, x.t()}, 0); }, Fails<ShapeError>("[2, 9] and [9, 2]"));
  EXPECT_THAT([&] { return sample::cat({}, 0); }, Fails<ValueError>("empty"));
}

TEST(SampleOps, ViewCopyTakesAnyLayout) {
  EXPECT_THAT(sample::view_copy(arange(6).view({2, 3}).t(), {-1}), HasValues({0, 3, 1, 4, 2, 5}));
}

// Each of these puts back a fault that PyTorch's own version of the operator has.
class PlantedFault : public ::testing::Test {
 protected:
  static void SetUpTestSuite() { sample::define_ops(); }

  Library lib_{"sample", Library::Kind::implementation};
};

TEST_F(PlantedFault, ANegativeDimIsWrappedByThePositionOfTheBatch) {
  lib_.extend("take").batch([](const BatchCall& call) {
    const auto dim = call.args[3].as<int64_t>();
    const int64_t wrapped = dim < 0 ? dim + call.dim_of(0).value_or(0) - 1 : dim;
    return BatchResult{
        {sample::take(batch_first(call, 0), batch_first(call, 1), batch_first(call, 2),
                      call.dim_of(0).value_or(0) == 0 && dim < 0 ? dim : wrapped + 1)}};
  });
  const Tensor ind = tensor({1, 0});
  EXPECT_THAT(opcheck("sample::take", tensor({1.0, 3.0}), ind, ind, -1), FailsAt(Check::vmap));
}

TEST_F(PlantedFault, TheShapeRuleIgnoresTheIndices) {
  lib_.extend("take").kernel(Key::fake, [](FakeMode& fakes, const Op& op, Arguments args) {
    return fakes.handle(op, args, [](ShapeContext&, Arguments given) {
      return ResultSpecs{same_as_input(given[0].as<Tensor>().spec())};
    });
  });
  const Tensor ind = tensor({{2}, {0}});
  EXPECT_THAT(opcheck("sample::take", randn({2, 3}), ind, ind, 1), FailsAt(Check::fake));
}

TEST_F(PlantedFault, TheGradientTrustsTheInverse) {
  lib_.extend("take").vjp(
      per_argument([](const Tensor& grad, Unused, const Tensor& ind, const Tensor& ind_inv,
                      int64_t dim) { return sample::take(grad, ind_inv, ind, dim); }));
  const Tensor ind = tensor({0, 0, 1});
  EXPECT_THAT(opcheck("sample::take", tensor({1.0, 2.0, 3.0}), ind, ind, 0),
              FailsAt(Check::gradient));
}

TEST_F(PlantedFault, CatNeitherShiftsTheDimNorAlignsTheBatches) {
  lib_.extend("cat").batch(
      [](const BatchCall& call) { return BatchResult{call.op.call(call.args)}; });
  EXPECT_THAT(opcheck("sample::cat", Tensors{randn({3, 3}), randn({3, 3})}, 0),
              FailsAt(Check::vmap));
}

TEST_F(PlantedFault, ASplitAddsOneToANegativeDim) {
  for (const char* const name : {"sample::split_copy", "sample::split_copy_with_int"}) {
    lib_.extend(name).batch([](const BatchCall& call) {
      return BatchResult{
          call.op.call({batch_first(call, 0), call.args[1], call.args[2].as<int64_t>() + 1})};
    });
    EXPECT_THAT(opcheck(name, randn({3, 3}), Dims{1}, -1), FailsAt(Check::vmap));
  }
}

TEST_F(PlantedFault, TheFakeCopyNeedsAViewToExist) {
  lib_.extend("view_copy").kernel(Key::fake, [](const Tensor& x, const Dims& shape) {
    return x.view(shape).clone(MemoryFormat::contiguous);
  });
  EXPECT_THAT(opcheck("sample::view_copy", randn({3, 2}).t(), Dims{6}), FailsAt(Check::fake));
}

TEST_F(PlantedFault, TheFakeKeepsStridesOrPromotesOtherwiseThanTheKernel) {
  lib_.extend("mul").kernel(Key::fake, [](const Tensor& x, const Tensor& y) { return x * y; });
  EXPECT_THAT(opcheck("sample::mul", randn({3, 2}).t(), randn({3})), FailsAt(Check::fake));
  lib_.extend("sort").kernel(Key::fake, [](const Tensor& x, int64_t /*dim*/) {
    return std::tuple(empty_like(x), empty_like(x, DType::int64), empty_like(x, DType::int64));
  });
  EXPECT_THAT(opcheck("sample::sort", randn({3, 2}).t(), 1), FailsAt(Check::fake));
  lib_.extend("mul_scalar").kernel(Key::cpu, [](const Tensor& x, double scalar) {
    return x.to(DType::float64) * scalar;
  });
  EXPECT_THAT(opcheck("sample::mul_scalar", tensor({1, 2}), 3.14), FailsAt(Check::fake));
}

}  // namespace
}  // namespace strata
