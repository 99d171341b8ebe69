#include <strata/runtime.h>
#include <strata/testing/op_database.h>

#include "support.h"

// The steps of docs/tutorial.md, with what opcheck says after each.
namespace strata {
namespace {

void first_attempt(const Tensor& x, Tensor& out) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    out.data<float>()[i] = x.data<float>()[i] / (1 + std::abs(x.data<float>()[i]));
  }
}

void softsign_cpu(const Tensor& x, Tensor& out) {
  const Tensor dense = x.contiguous();
  std::ranges::transform(dense.span<const float>(), out.data<float>(),
                         [](float v) { return v / (1 + std::abs(v)); });
}

TensorSpec softsign_shape(const TensorSpec& x) {
  if (x.dtype != DType::float32) {
    throw TypeError("argument 'x' is {}, but must be float32", x.dtype);
  }
  return {x.shape, x.dtype};
}

TEST(Tutorial, EachStepFailsAsItSays) {
  Library lib("tutorial");
  const auto softsign = lib.define<Tensor(const Tensor&)>("softsign(Tensor x) -> Tensor")
                            .shape(softsign_shape)
                            .kernel(Key::cpu, first_attempt);
  const Tensor x = tensor({{1.0, 3.0}, {-1.0, 0.25}});
  EXPECT_THAT(softsign(x), HasValues({{0.5, 0.75}, {-0.5, 0.2}}));
  EXPECT_THAT(opcheck(softsign, x), FailsAt(Check::layout));

  softsign.kernel(Key::cpu, softsign_cpu);
  EXPECT_THAT(opcheck(softsign, x), Passes());

  softsign.vjp([](const Tensor& grad, const Tensor& v) { return grad / square(1 + v); });
  EXPECT_THAT(opcheck(softsign, x), FailsAt(Check::gradient));
}

TEST(Tutorial, TheFinishedOperatorPasses) {
  Library lib("tutorial");
  lib.define("softsign(Tensor x) -> Tensor")
      .shape(softsign_shape)
      .kernel(Key::cpu, softsign_cpu)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad / square(1 + abs(x)); })
      .tag(Tag::pointwise)
      .batch(batch_pointwise);
  const OpEntry entry{.op = "tutorial::softsign",
                      .samples = [](Sampler& make) { return Samples{{make({4, 3}, -2, 2)}}; },
                      .dtypes = {DType::float32}};
  EXPECT_THAT(opcheck(entry), Passes());
}

}  // namespace
}  // namespace strata
