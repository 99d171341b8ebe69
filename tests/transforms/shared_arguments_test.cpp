#include <strata/runtime.h>

#include <array>

#include "support.h"
#include "transforms/writing_operators.h"

namespace strata {
namespace {

class SharedArguments : public ::testing::TestWithParam<size_t> {
 protected:
  /// Runs the step on a temporary.
  [[nodiscard]] Tensor inside(const Tensor& x) const {
    Tensor y = x * 1;
    step(y);
    return y;
  }
  [[nodiscard]] WritingOperators::Step as_function() const {
    return [this](const Tensor& x) { step(x); };
  }
  [[nodiscard]] static Tensor start() { return WritingOperators::start(); }

  WritingOperators ops;
  WritingOperators::Step step = ops.steps().at(GetParam()).first;
  Tensor expected = ops.steps().at(GetParam()).second;
  std::function<Tensor(const Tensor&)> f = [this](const Tensor& x) { return inside(x); };
};

INSTANTIATE_TEST_SUITE_P(Steps, SharedArguments,
                         ::testing::Range<size_t>(0, WritingOperators::step_count));

TEST_P(SharedArguments, GiveEagersResultOnATemporary) {
  EXPECT_THAT(f(start()), IsClose(expected));
  EXPECT_THAT(functionalize(f)(start()), IsClose(expected));
  EXPECT_THAT(functionalize(f, {.remove_views = true})(start()), IsClose(expected));
  EXPECT_THAT(functionalize(functionalize(f))(start()), IsClose(expected));
}

TEST_P(SharedArguments, GiveEagersResultOnAnInputAndACapturedTensor) {
  const Tensor input = stack({zeros({4}), start()})[1];
  functionalize(as_function())(input);
  EXPECT_THAT(input, IsClose(expected));
  const Tensor captured = start();
  functionalize([&] { step(captured); })();
  EXPECT_THAT(captured, IsClose(expected));
}

TEST_P(SharedArguments, GiveEagersResultInGraphsAndPlans) {
  const CleanStateScope clean;  // Plans serve only where no mode is active.
  EXPECT_THAT(trace({.symbolic = true}, functionalize(f), ones({4}))(start()), IsClose(expected));
  auto graph = trace(as_function(), ones({4}));
  use_plans(graph);
  const Tensor input = stack({zeros({4}), start()})[1];
  graph(input);
  EXPECT_THAT(input, IsClose(expected));
  EXPECT_EQ(plan_report(graph).planned_runs, 1);
}

TEST_P(SharedArguments, GiveEagersResultUnderTransformsAndInBodies) {
  const auto scaled = [&](const Tensor& w) { return sum(w * f(start())); };
  EXPECT_THAT(grad(scaled)(ones({4})), IsClose(expected));
  EXPECT_THAT(jvp(scaled, ones({4}), ones({4})).second, IsClose(sum(expected)));
  const Tensor rows = stack({start(), 3 * start()});
  const Tensor each = stack({expected, f(3 * start())});
  EXPECT_THAT(map(f, rows), IsClose(each));
  EXPECT_THAT(vmap(f)(rows), IsClose(each));
  EXPECT_THAT(vmap(functionalize(f))(rows), IsClose(each));
  EXPECT_THAT(functionalize(vmap(f))(rows), IsClose(each));
}

TEST(WritingOperator, SeesThatTwoInputsOverlap) {
  const WritingOperators ops;
  const auto f = functionalize([&](const Tensor& y, const Tensor& x) { ops.step(y, x); });
  const Tensor base = WritingOperators::start();
  f(base.slice(0, 1, 3), base.slice(0, 0, 2));
  EXPECT_THAT(base, HasValues({1, 5, 10, 4}));

  const auto graph = trace(f, base.slice(0, 0, 2), base.slice(0, 0, 2));
  const Tensor other = WritingOperators::start();
  graph(other.slice(0, 1, 3), other.slice(0, 0, 2));
  EXPECT_THAT(other, HasValues({1, 5, 10, 4}));
  EXPECT_THAT([&] { graph(ones({2}), ones({2})); }, Fails<GuardError>("does not share"));
}

TEST(WritingOperator, RaisesTheErrorThatItsKernelWould) {
  const WritingOperators ops;
  const auto f = [&](const Tensor& x) { ops.step((x * 1).expand({3}), ones({3})); };
  EXPECT_THAT([&] { f(ones({1})); }, Fails<ShapeError>("share one address"));
  EXPECT_THAT([&] { functionalize(f)(ones({1})); }, Fails<ShapeError>("share one address"));
}

TEST(WritingOperator, KeepsTheGradientOfItsFunctionalForm) {
  const WritingOperators ops;
  const auto f = [&](const Tensor& x) {
    const Tensor y = x * 1;
    ops.declared_step(y, y);
    return sum(y * y);
  };
  const Tensor leaf = tensor({1.0, 2.0}).requires_grad_();
  EXPECT_THAT(gradients(f(leaf), {leaf})[0], HasValues({24, 48}));
  EXPECT_THAT(grad(f)(tensor({1.0, 2.0})), HasValues({24, 48}));
}

TEST(WritingOperator, GivesAViewThatStaysOne) {
  Library lib("viewing");
  const auto bump = lib.define<Tensor(const Tensor&, const Tensor&)>(
                           "bump(Tensor(a!) count, Tensor(b) x) -> Tensor(b)")
                        .kernel(Key::cpu,
                                [](const Tensor& count, const Tensor& x) {
                                  count.add_(1);
                                  return alias(x);
                                })
                        .shape([](const TensorSpec&, const TensorSpec& x) { return x; });
  const auto f = [&](const Tensor& x) {
    const Tensor y = x * 1;
    bump(zeros({1}), y).mul_(5);
    return y * 1;
  };
  EXPECT_THAT(functionalize(f)(tensor({1.0, 2.0})), HasValues({5, 10}));
}

TEST(BuiltInWrite, ToWindowsThatOverlapGivesEagersResult) {
  const auto f = [](const Tensor& x) {
    Tensor y = x * 1;
    const Tensor windows = unfold(y, 0, 2, 1);
    index_put_(windows, {arange(3)}, ones({3, 2}), true);
    return y;
  };
  EXPECT_THAT(f(zeros({4})), HasValues({1, 2, 2, 1}));
  EXPECT_THAT(functionalize(f)(zeros({4})), HasValues({1, 2, 2, 1}));
  EXPECT_THAT(trace({.symbolic = true}, functionalize(f), ones({4}))(zeros({4})),
              HasValues({1, 2, 2, 1}));
  EXPECT_THAT(vmap(f)(zeros({1, 4})), HasValues({{1, 2, 2, 1}}));
}

TEST(TwoStorages, OverOneMemoryAreRefusedWhereAWriteWouldBeLost) {
  std::array<float, 4> memory{1, 2, 3, 4};
  const auto part = [&](size_t first) { return from_blob(&memory.at(first), {2}); };
  const auto f = [](const Tensor& a, const Tensor& b) {
    a.mul_(10);
    return b + 1;
  };
  EXPECT_THAT([&] { return functionalize(f)(part(0), part(1)); },
              Fails<DispatchError>("shares memory", "clone"));
  const auto pure = trace(functionalize(f), ones({2}), ones({2}));
  EXPECT_THAT([&] { return pure(part(0), part(1)); }, Fails<GuardError>("shares memory"));
  EXPECT_THAT(functionalize(f)(part(0), part(2)), HasValues({4, 5}));

  auto planned = trace(f, ones({2}), ones({2}));
  use_plans(planned);
  EXPECT_THAT(planned(part(0), part(1)), HasValues({201, 4}));
}

TEST(TwoStorages, AreWhatATransformMakesOfATensorThatItWrapsOnce) {
  const Tensor x = tensor({1.0, 2.0});
  const auto f = [&](const Tensor& v) {
    v.mul_(10);
    return sum(v * x);
  };
  EXPECT_THAT([&] { return grad(f)(x); }, Fails<DispatchError>("shares memory"));
  EXPECT_THAT(grad(f)(x.clone()), HasValues({10, 20}));
}

TEST(Functionalize, LetsAPullbackSeeThatWhatItSavedWasWritten) {
  const auto f = [](const Tensor& x) {
    const Tensor w = x * 1;
    const auto [y, pullback] = vjp([&](const Tensor& v) { return v * w; }, x);
    w.mul_(2);
    return pullback(y);
  };
  EXPECT_THAT([&] { return f(ones({2})); }, Fails<AutogradError>("has since been written"));
  EXPECT_THAT([&] { return functionalize(f)(ones({2})); },
              Fails<AutogradError>("has since been written"));
}

}  // namespace
}  // namespace strata
