#include <strata/runtime.h>

#include "support.h"

namespace strata {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::Pair;
using ::testing::SizeIs;

using Named = std::map<std::string, Tensor>;
using Counted = std::pair<Tensor, Tensor>;

Tensor doubled(const Tensor& v) { return v * 2; }
Tensor below_ten(const Tensor& v) { return v < 10; }

Tensor grow(const Tensor& x, const Tensor& w) {
  return while_loop(below_ten, [&](const Tensor& v) { return v * w; }, x);
}

/// `x` times some draws, so at ones it equals its gradient.
Tensor noisy_loop(const Tensor& x, const Tensor& steps) {
  const auto step = [](const Tensor& i, const Tensor& v) {
    return Counted(i + 1, v * (rand_like(v) + 0.5));
  };
  return while_loop([&](const Tensor& i, const Tensor&) { return i < steps; }, step,
                    Counted(tensor(0), x))
      .second;
}

/// Doubles `x` `count` times, counting in a number rather than a tensor.
std::pair<SymInt, Tensor> double_repeatedly(const Tensor& x, SymInt count) {
  return while_loop([&](SymInt i, const Tensor&) { return i < count; },
                    [](SymInt i, const Tensor& v) { return std::pair(i + 1, v * 2); },
                    std::pair(SymInt(0), x));
}

TEST(WhileLoop, RepeatsTheBodyWhileTheTestHolds) {
  const Tensor x = tensor(1.0).requires_grad_();
  const auto [i, y] =
      while_loop([](const Tensor& n, const Tensor&) { return n < 3; },
                 [](const Tensor& n, const Tensor& v) { return Counted(n + 1, 2 * v); },
                 Counted(tensor(0), x));
  EXPECT_THAT(i, IsClose(tensor(3)));
  EXPECT_THAT(y, HasValues(8));
  EXPECT_THAT(gradients(y, {x})[0], HasValues(8));
}

TEST(WhileLoop, CarriesNumbersAndTakesAPlainBoolFromTheTest) {
  const Tensor x = tensor(1.0).requires_grad_();
  const auto [i, y] = double_repeatedly(x, 3);
  EXPECT_EQ(i.known(), 3);
  EXPECT_THAT(gradients(y, {x})[0], HasValues(8));
  EXPECT_THAT(while_loop([](int64_t n, const Tensor&) { return n < 3; },
                         [](int64_t n, const Tensor& v) { return std::pair(n + 1, v * 2); },
                         std::pair(int64_t{0}, x)),
              Pair(3, HasValues(8)));
}

TEST(WhileLoop, ABodyThatNeverRunsGivesACopyAndAddsNothingToGradients) {
  const Tensor x = tensor(20.0).requires_grad_();
  const Tensor w = tensor(2.0).requires_grad_();
  const Tensor y = grow(x, w);
  EXPECT_THAT(y, HasValues(20));
  EXPECT_FALSE(y.shares_storage(x));
  EXPECT_THAT(gradients(y, {x, w}), ElementsAre(HasValues(1), HasValues(0)));
}

TEST(WhileLoop, GradientsReachTheCarryAndCapturedTensors) {
  const Tensor x = tensor(1.5).requires_grad_();
  const Tensor w = tensor(2.0).requires_grad_();
  const Tensor y = grow(x, w);
  EXPECT_THAT(y, HasValues(12));
  EXPECT_THAT(gradients(y, {x, w}), ElementsAre(HasValues(8), HasValues(18)));
}

TEST(WhileLoop, AnInnerLoopMayCaptureTheCarryOfAnOuterOne) {
  const Tensor w = tensor(2.0).requires_grad_();
  const auto step = [&](const Tensor& i, const Tensor& total) {
    return Counted(i + 1, total + double_repeatedly(w, i.item().to_sym_int()).second * w);
  };
  // (1 + 2 + 4) * w * w
  const Tensor total = while_loop([](const Tensor& i, const Tensor&) { return i < 3; }, step,
                                  Counted(tensor(0), tensor(0.0)))
                           .second;
  EXPECT_THAT(total, HasValues(28));
  EXPECT_THAT(gradients(total, {w})[0], HasValues(28));
}

TEST(WhileLoop, TheTestMustGiveOneBool) {
  EXPECT_THAT([] { return while_loop(below_ten, doubled, ones({1})); },
              Fails<BodyError>("while_loop", "bool[1]", "rank 0"));
  EXPECT_THAT([] { return while_loop(doubled, doubled, zeros({})); },
              Fails<BodyError>("float32[]", "bool"));
}

TEST(WhileLoop, NamesThePartOfTheCarryThatChanges) {
  const auto becoming = [](const Named& next) {
    return [=] {
      return while_loop([](const Named& c) { return sum(c.at("v")) < 1; },
                        [&](const Named&) { return next; }, Named{{"v", zeros({2})}});
    };
  };
  EXPECT_THAT(becoming({{"v", ones({2})}, {"w", ones({2})}}), Fails<BodyError>("carried", "'w'"));
  EXPECT_THAT(becoming({{"v", ones({4})}}), Fails<BodyError>("carried['v']", "[2]", "[4]"));
  EXPECT_THAT(becoming({{"v", ones({2}, DType::int64)}}),
              Fails<BodyError>("carried['v']", "float32", "int64"));
}

TEST(WhileLoop, RejectsAWriteByEitherFunction) {
  const Tensor x = tensor(1.0);
  const auto bump = [](const Tensor& v) { return add_(v, 1); };
  const auto bump_captured = [&](const Tensor&) { return add_(x, 1) < 3; };
  EXPECT_THAT([&] { return while_loop(below_ten, bump, x); }, Fails<BodyError>("carried", "add_"));
  EXPECT_THAT([&] { return while_loop(bump_captured, doubled, ones({})); },
              Fails<BodyError>("captures", "add_"));
  EXPECT_THAT(x, HasValues(1));
}

TEST(WhileLoop, FunctionsThatReadDataRunAsAPlainLoopButCannotBeTraced) {
  const auto f = [](const Tensor& x) {
    return while_loop([](const Tensor& v) { return v.to_vector<float>()[0] < 10; }, doubled, x);
  };
  const Tensor x = tensor(1.5).requires_grad_();
  EXPECT_THAT(f(x), HasValues(12));
  EXPECT_THAT(gradients(f(x), {x})[0], HasValues(8));
  EXPECT_THAT([&] { return trace(f, ones({})); }, Fails<DataAccessError>("while_loop"));
}

TEST(WhileLoop, OnFakesTheBodyIsCalledOnceAndCarriedIntegersAreUnknown) {
  FakeMode fake;
  const ModeScope scope(fake);
  int calls = 0;
  const auto step = [&](SymInt n, const Tensor& v) {
    ++calls;
    return std::pair(n + 1, v * 2);
  };
  const auto [i, y] = while_loop([](SymInt n, const Tensor&) { return n < 3; }, step,
                                 std::pair(SymInt(0), empty({2, 5})));
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(example_of(i), std::nullopt);
  EXPECT_TRUE(is_fake(y));
  EXPECT_THAT(y.sizes(), ElementsAre(2, 5));
}

TEST(WhileLoopTrace, OneNodeServesEveryTripCount) {
  const auto graph = trace(grow, ones({}), ones({}));
  ASSERT_THAT(graph.calls_of("higher_order::while_loop"), SizeIs(1));
  EXPECT_THAT(subgraphs_of(*graph.calls_of("higher_order::while_loop")[0]), SizeIs(2));
  EXPECT_THAT(graph(tensor(20.0), tensor(2.0)), HasValues(20));
  EXPECT_THAT(graph(tensor(1.5), tensor(2.0)), HasValues(12));
}

TEST(WhileLoopTrace, OneBackwardGraphServesEveryTripCount) {
  const auto graph = trace(grad<0, 1>(grow), ones({}), ones({}));
  EXPECT_THAT(graph(tensor(20.0), tensor(2.0)), FieldsAre(HasValues(1), HasValues(0)));
  EXPECT_THAT(graph(tensor(6.0), tensor(2.0)), FieldsAre(HasValues(2), HasValues(6)));
  EXPECT_THAT(graph(tensor(1.5), tensor(2.0)), FieldsAre(HasValues(8), HasValues(18)));
}

TEST(WhileLoopTrace, TheTestMayCaptureASymbolicSize) {
  const auto f = [](const Tensor& x) {
    const auto [i, y] = double_repeatedly(x, x.sym_size(0));
    return y + i;
  };
  const auto graph = trace({.symbolic = true}, f, ones({3}));
  for (const int64_t length : {0, 1, 7}) {
    EXPECT_THAT(graph(ones({length})), IsClose(ones({length}) * ((1 << length) + length)));
  }
}

TEST(WhileLoopVmap, EachExampleStopsInItsOwnTime) {
  const auto f = [](const Tensor& x) {
    return while_loop([](const Tensor&, const Tensor& v) { return v < 10; },
                      [](const Tensor& i, const Tensor& v) { return Counted(i + 1, v * 2); },
                      Counted(tensor(0), x));
  };
  const Tensor xs = tensor({1.0, 6.0, 20.0});
  EXPECT_THAT(vmap(f)(xs), Pair(HasValues({4, 1, 0}), HasValues({16, 12, 20})));
  EXPECT_THAT(vmap(grad<0, 1>(grow), {.in_dims = {0, none}})(xs, tensor(2.0)),
              FieldsAre(HasValues({16, 2, 1}), HasValues({32, 6, 0})));
}

TEST(WhileLoopVmap, NestedBatchesOfOneSizeKeepApart) {
  const auto up_to = [](const Tensor& limit) {
    const auto f = [&](const Tensor& x) {
      return while_loop([&](const Tensor& v) { return v < limit; }, doubled, x);
    };
    return vmap(f)(tensor({1.0, 3.0}));
  };
  EXPECT_THAT(vmap(up_to)(tensor({4.0, 10.0})), HasValues({{4, 6}, {16, 12}}));
}

TEST(WhileLoopVmap, AFinishedExampleMayBeOneThatWouldIndexOutOfRange) {
  const Tensor table = tensor({1.0, 10.0, 100.0}).requires_grad_();
  const auto sum_from = [&](const Tensor& start) {
    const auto step = [&](const Tensor& i, const Tensor& total) {
      return Counted(i + 1, total + sum(index_select(table, 0, reshape(i, {1}))));
    };
    return while_loop([](const Tensor& i, const Tensor&) { return i < 3; }, step,
                      Counted(start, tensor(0.0)))
        .second;
  };
  const Tensor totals = vmap(sum_from)(tensor({9, 2, 0}));
  EXPECT_THAT(totals, HasValues({0, 100, 111}));
  EXPECT_THAT(gradients(sum(totals), {table})[0], HasValues({1, 1, 2}));
}

TEST(WhileLoopRandom, DrawsAsAPlainLoopDoesAndBackwardDrawsNothingNew) {
  manual_seed(7);
  Tensor expected = ones({4});
  for (int i = 0; i < 3; ++i) {
    expected = expected * (rand({4}) + 0.5);
  }
  const Generator::State after = default_generator().state();
  manual_seed(7);
  const Tensor x = ones({4}).requires_grad_();
  const Tensor y = noisy_loop(x, tensor(3));
  EXPECT_THAT(y, IsClose(expected));
  EXPECT_THAT(gradients(sum(y), {x})[0], IsClose(expected));
  EXPECT_EQ(default_generator().state(), after);
}

TEST(WhileLoopRandom, BackwardTakesAsManyStepsAsARandomTestAllowed) {
  const auto goes_on = [](const Tensor&) { return rand({}) < 0.8; };
  const auto step = [](const Tensor& v) { return v * (rand({}) + 0.5); };
  for (uint64_t seed = 0; seed < 4; ++seed) {
    manual_seed(seed);
    Tensor expected = ones({});
    while (goes_on(expected).item<bool>()) {
      expected = step(expected);
    }
    manual_seed(seed);
    EXPECT_THAT(
        value_and_grad([&](const Tensor& x) { return while_loop(goes_on, step, x); })(ones({})),
        Pair(IsClose(expected), IsClose(expected)));
  }
}

TEST(WhileLoopRandom, GradientsMatchTheDrawsUnderTransforms) {
  const auto slope_and_draws = grad([](const Tensor& x, const Tensor& steps) {
    const Tensor y = noisy_loop(x, steps);
    return std::pair(sum(y), y);
  });
  for (const Randomness randomness : {Randomness::different, Randomness::same}) {
    const auto [slope, draws] =
        vmap(slope_and_draws, {.randomness = randomness})(ones({3, 4}), tensor({3, 3, 1}));
    EXPECT_THAT(slope, IsClose(draws));
    EXPECT_EQ(::testing::Value(draws[0], IsClose(draws[1])), randomness == Randomness::same);
  }
  const auto [slope, draws] = trace(slope_and_draws, ones({4}), tensor(1))(ones({4}), tensor(3));
  EXPECT_THAT(slope, IsClose(draws));

  manual_seed(7);
  const Tensor jacobian = jacrev(noisy_loop)(ones({4}), tensor(3));
  manual_seed(7);
  EXPECT_THAT(sum(jacobian, 0), IsClose(noisy_loop(ones({4}), tensor(3))));
}

}  // namespace
}  // namespace strata
