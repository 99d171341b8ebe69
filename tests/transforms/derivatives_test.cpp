#include <strata/runtime.h>

#include "support.h"

namespace strata {
namespace {

using ::testing::FieldsAre;

Tensor cubed_sum(const Tensor& x) { return (x * x * x).sum(); }

TEST(Grad, KeepsTheTypeOfItsArgumentAndGivesZerosForWhatIsUnused) {
  using Params = std::map<std::string, Tensor>;
  const auto loss = [](const Params& p, const Tensor& x) { return (p.at("w") * x).sum(); };
  const Params grads =
      grad(loss)(Params{{"w", ones({2})}, {"idle", ones({1})}}, tensor({3.0, 4.0}));
  EXPECT_THAT(grads.at("w"), HasValues({3, 4}));
  EXPECT_THAT(grads.at("idle"), HasValues({0}));
}

TEST(Grad, TakesChosenArgumentsAndAuxiliaryResults) {
  const auto f = [](const Tensor& a, double scale, const Tensor& b) {
    return std::pair(a * b * scale, a + b);
  };
  const Tensor a = tensor(2.0);
  const Tensor b = tensor(5.0);
  EXPECT_THAT(grad<2>(f)(a, 3.0, b), FieldsAre(HasValues(6), HasValues(7)));
  EXPECT_THAT(
      (value_and_grad<0, 2>(f)(a, 3.0, b)),
      FieldsAre(FieldsAre(HasValues(30), HasValues(7)), FieldsAre(HasValues(15), HasValues(6))));
}

TEST(Grad, NeedsOneFloatingNumber) {
  EXPECT_THAT([] { return grad([](const Tensor& x) { return x * 2; })(ones({2})); },
              Fails<ShapeError>("float32[2]", "sum it"));
}

TEST(Grad, NestsWithoutConfusingItsLevels) {
  EXPECT_THAT(grad(grad(grad(cubed_sum)))(tensor(2.0)), HasValues(6));
  // The inner derivative of x + y by y is 1, whatever x is.
  const auto outer = [](const Tensor& x) {
    return x * grad([&](const Tensor& y) { return x + y; })(x);
  };
  EXPECT_THAT(grad(outer)(tensor(3.0)), HasValues(1));
  EXPECT_THAT(jvp(outer, tensor(3.0), tensor(1.0)).second, HasValues(1));
}

TEST(Grad, ComposesWithTheTapeAndWorksWithItOff) {
  const Tensor x = tensor({1.0, 2.0}).requires_grad_();
  grad(cubed_sum)(x).sum().backward();
  EXPECT_THAT(x.grad(), HasValues({6, 12}));
  const NoGradScope no_grad;
  const Tensor slope = grad(cubed_sum)(x);
  EXPECT_THAT(slope, HasValues({3, 12}));
  EXPECT_FALSE(slope.requires_grad());
}

TEST(Tape, TakesBatchedGradientsButCannotSeeInsideATransform) {
  const Tensor w = tensor({1.0, 2.0}).requires_grad_();
  const Tensor y = w * w;
  const Tensor basis = tensor({{1.0, 0.0}, {0.0, 1.0}});
  const BackwardOptions again{.retain_graph = true};
  EXPECT_THAT(vmap([&](const Tensor& g) { return gradients(y, {w}, g, again)[0]; })(basis),
              HasValues({{2, 0}, {0, 4}}));
  EXPECT_THAT([&] { vmap([&](const Tensor& g) { y.backward(g, again); })(basis); },
              Fails<AutogradError>("use gradients()"));
  EXPECT_THAT([&] { vmap([&](const Tensor& g) { (w * g).sum().backward(); })(basis); },
              Fails<AutogradError>("use grad() or vjp()"));
}

TEST(Derivatives, GoThroughWritesAndStopAtDetachAndNoGrad) {
  const auto f = [](const Tensor& x) {
    const Tensor y = zeros({2});
    y[1].copy_(x.mul_(x) * x.detach());
    const NoGradScope no_grad;
    const Tensor frozen = x * 1;
    const GradScope again(true);
    return y.sum() + frozen;
  };
  const Tensor x = tensor(3.0);
  EXPECT_THAT(grad(f)(x), HasValues(54));
  EXPECT_THAT(x, HasValues(9));
  EXPECT_THAT(jvp(f, tensor(3.0), tensor(1.0)), FieldsAre(HasValues(90), HasValues(54)));
}

TEST(Derivatives, EachHaveMemoryOfTheirOwn) {
  const Tensor x = tensor({1.0, 2.0});
  const auto [p, q] =
      grad<0, 1>([](const Tensor& a, const Tensor& b) { return (a + b).sum(); })(x, x);
  p.zero_();
  EXPECT_THAT(q.add_(1), HasValues({2, 2}));
  EXPECT_FALSE(jvp([](const Tensor& v) { return v + 1; }, x, q).second.shares_storage(q));
}

TEST(Vjp, GivesAPullbackThatOutlivesItsLevelAndCanBeCalledAgain) {
  const Tensor x = tensor({1.0, 2.0});
  const auto [y, pullback] =
      vjp([](const Tensor& a, const Tensor& b) { return a * b; }, x, tensor(3.0));
  EXPECT_THAT(y, HasValues({3, 6}));
  EXPECT_THAT(pullback(ones({2})), FieldsAre(HasValues({3, 3}), HasValues(3)));
  EXPECT_THAT(pullback(tensor({0.0, 1.0})), FieldsAre(HasValues({0, 3}), HasValues(2)));
  EXPECT_THROW((void)pullback(ones({3})), ShapeError);
  x.zero_();
  EXPECT_THROW((void)pullback(ones({2})), AutogradError);
}

TEST(Jvp, TakesTuplesForSeveralArguments) {
  const auto f = [](const Tensor& a, const Tensor& b) { return std::tuple(mm(a, b), a.argmax()); };
  const auto [y, slope] =
      jvp(f, std::tuple(ones({1, 2}), ones({2, 1})), std::tuple(ones({1, 2}), zeros({2, 1})));
  EXPECT_THAT(slope, FieldsAre(HasValues({{2}}), HasValues(0)));
  EXPECT_THAT([] { return jvp(cubed_sum, ones({2}), ones({3})); }, Fails<ShapeError>("[3]", "[2]"));
}

TEST(Jacobians, AgreeInBothModesAndHaveTheResultsShapeFirst) {
  const Tensor w = randn({4, 3});
  const auto f = [&](const Tensor& x) { return softmax(linear(x, w), 1); };
  const Tensor x = randn({2, 3});
  EXPECT_EQ(jacrev(f)(x).sizes(), (Dims{2, 4, 2, 3}));
  EXPECT_THAT(jacfwd(f)(x), IsClose(jacrev(f)(x)));
  EXPECT_THAT(hessian(cubed_sum)(tensor({1.0, 2.0})), HasValues({{6, 0}, {0, 12}}));
  EXPECT_THAT(jacrev(jacfwd(cubed_sum))(tensor({1.0, 2.0})), HasValues({{6, 0}, {0, 12}}));
}

TEST(Jacobians, OfTreesByTreesComeRowByRow) {
  const auto f = [](const Tensor& a, const Tensor& b) { return std::tuple(a * b, a + 1); };
  const auto rows = jacfwd<0, 1>(f)(tensor(2.0), tensor(5.0));
  EXPECT_THAT(rows, ::testing::ElementsAre(FieldsAre(HasValues(5), HasValues(2)),
                                           FieldsAre(HasValues(1), HasValues(0))));
  EXPECT_THAT(jacrev(f)(tensor(2.0), tensor(5.0)), FieldsAre(HasValues(5), HasValues(1)));
}

TEST(Derivatives, UseARegisteredRuleAndNeverTakeAMissingOneForZero) {
  Library lib("transforms_test");
  const auto cube = lib.define<Tensor(const Tensor&)>("cube(Tensor x) -> Tensor")
                        .kernel(Key::cpu, [](const Tensor& x) { return x * x * x; });
  const Tensor x = tensor({1.0, 2.0});
  const auto total = [&](const Tensor& v) { return cube(v).sum(); };
  const auto forward = [&] {
    return jvp([&](const Tensor& v) { return cube(v) + v; }, x, ones({2})).second;
  };
  EXPECT_THAT([&] { return grad(total)(x); },
              Fails<AutogradError>("transforms_test::cube", "no vjp rule"));

  cube.vjp([](const Tensor& g, const Tensor& v) { return g * 3 * v * v; });
  EXPECT_THAT(grad(total)(x), HasValues({3, 12}));
  EXPECT_THAT(jacrev(cube)(x), HasValues({{3, 0}, {0, 12}}));
  EXPECT_THAT(vmap(grad(total))(x), HasValues({3, 12}));
  EXPECT_THAT(forward, Fails<AutogradError>("transforms_test::cube", "no jvp rule"));

  cube.jvp(from_vjp);
  EXPECT_THAT(forward(), HasValues({4, 13}));
  cube.jvp([](const Tensor& tangent, const Tensor& v) { return tangent * v; });
  EXPECT_THAT(forward(), HasValues({2, 3}));
}

}  // namespace
}  // namespace strata
