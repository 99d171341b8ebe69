#include <strata/runtime.h>

#include "support.h"

namespace strata {
namespace {

/// `8 x^3`, with ten times its gradient.
Tensor boosted_cube(const Tensor& x) {
  const Tensor y = x * 2;
  y.register_hook([](const Tensor& g) { return g * 10; });
  return sum(y * y * y);
}

/// Its hook tells one example's gradient from a batch's.
Tensor with_normalised_gradient(const Tensor& x) {
  const Tensor y = x * 2;
  y.register_hook([](const Tensor& g) { return g / sum(g); });
  return sum(y * y);
}

TEST(HookInTransform, ActsInTheInnermostReversePassAsInTorchFunc) {
  const Tensor x = tensor(1.0);
  EXPECT_THAT(grad(boosted_cube)(x), HasValues(240));
  EXPECT_THAT(jacrev(boosted_cube)(x), HasValues(240));
  EXPECT_THAT(grad(grad(boosted_cube))(x), HasValues(480));
  EXPECT_THAT(hessian(boosted_cube)(x), HasValues(480));
  EXPECT_THAT(vmap(grad(boosted_cube))(tensor({1.0, 2.0})), HasValues({240, 960}));
  EXPECT_THAT(trace(grad(boosted_cube), x)(tensor(2.0)), HasValues(960));
  EXPECT_THAT(jvp(boosted_cube, x, x).second, HasValues(24));
}

TEST(HookInTransform, UnderVmapItSeesOneExampleAtATime) {
  const Tensor xs = tensor({{1.0, 2.0}, {3.0, 2.0}}).requires_grad_();
  const auto batched = [](const Tensor& x) {
    return sum(vmap(with_normalised_gradient, {.in_dims = 1})(x));
  };
  EXPECT_THAT(gradients(batched(xs), {xs})[0], HasValues({{0.5, 1.0}, {1.5, 1.0}}));
  EXPECT_THAT(grad(batched)(xs), HasValues({{0.5, 1.0}, {1.5, 1.0}}));
}

TEST(HookInTransform, ReachesTheTapeOutsideFunctionalizeAndJvp) {
  const Tensor x = tensor(1.0).requires_grad_();
  EXPECT_THAT(gradients(functionalize(boosted_cube)(x), {x})[0], HasValues(240));
  EXPECT_THAT(gradients(jvp(boosted_cube, x, tensor(1.0)).first, {x})[0], HasValues(240));
}

TEST(HookInTransform, AgreesWithTheTapeOnArgumentsWritesCapturesAndRemoval) {
  const auto f = [](const Tensor& x) {
    x.register_hook([](const Tensor& g) { return g + 1; });
    const Tensor scale = exp(x);
    const Tensor y = scale * 2;
    y.register_hook([scale](const Tensor& g) { return g * scale; });
    y.register_hook([](const Tensor& g) { return g * 0; }).remove();
    y[0].mul_(3);
    y.register_hook([](const Tensor& g) { return -g; });
    return sum(y * y);
  };
  const Tensor x = tensor({0.5, 1.0}).requires_grad_();
  EXPECT_THAT(grad(f)(detach(x)), IsClose(gradients(f(x), {x})[0]));
}

TEST(HookInTransform, IsRefusedWhereItWouldSeeAnotherGradient) {
  const auto hooked = [](const Tensor& x) {
    x.register_hook([](const Tensor& g) { return g; });
    return x * 2;
  };
  const Tensor x = ones({2, 2}).requires_grad_();
  EXPECT_THAT([&] { return vmap(hooked)(x); }, Fails<AutogradError>("argument of vmap", "clone()"));
  const auto of_view = [&](const Tensor& v) { return hooked(v[0]); };
  EXPECT_THAT([&] { return functionalize(of_view, {.remove_views = true})(x); },
              Fails<AutogradError>("removes this view"));
}

}  // namespace
}  // namespace strata
