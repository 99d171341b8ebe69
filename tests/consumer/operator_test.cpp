#include <strata/runtime.h>
#include <strata/testing/matchers.h>

namespace strata {
namespace {

TEST(Cube, PassesOpcheckOnlyWithTheRightGradient) {
  Library lib("consumer");
  const auto cube =
      lib.define<Tensor(const Tensor&)>("cube(Tensor x) -> Tensor")
          .shape(same_as_input)
          .kernel(Key::cpu, [](const Tensor& x, Tensor& out) { out.copy_(x * x * x); })
          .vjp([](const Tensor& grad, const Tensor& x) { return 2 * x * x * grad; });
  EXPECT_THAT(opcheck(cube, randn({4, 3})), FailsAt(Check::gradient));
  cube.vjp([](const Tensor& grad, const Tensor& x) { return 3 * x * x * grad; });
  EXPECT_THAT(opcheck(cube, randn({4, 3})), Passes());
}

}  // namespace
}  // namespace strata
