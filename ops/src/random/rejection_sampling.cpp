// The gamma, Dirichlet, Poisson and binomial distributions. Nobody knows ahead how many random
// numbers an element will use, so each draws a seed for a stream of its own. All that follows is
// not random, and so needs no rules for its randomness.
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/random.h>
#include <strata/kernels/softmax.h>
#include <strata/kernels/views.h>

#include <cmath>
#include <limits>

#include "families/pointwise.h"
#include "random/probability.h"
#include "special/definitions.h"
#include "support/checks.h"
#include "support/leading_batch.h"
#include "support/precision.h"

namespace strata {
namespace {

Tensor seeds_for(const Tensor& x, const std::optional<Generator>& generator) {
  return randint(int64_t{1} << 62, x.sym_sizes(), {DType::int64, x.device()}, generator);
}

TensorSpec seeded_draw_spec(NamedSpec parameter, const TensorSpec& seeds) {
  require_floating(parameter.spec.dtype, parameter.name);
  if (seeds.dtype != DType::int64) {
    throw TypeError("argument 'seeds' is {}, but must be int64", seeds.dtype);
  }
  require_shape({"seeds", seeds}, parameter.spec.shape);
  return {parameter.spec.shape, parameter.spec.dtype};
}

TensorSpec one_parameter_draw_shape(const TensorSpec& self, const TensorSpec& seeds) {
  return seeded_draw_spec({"self", self}, seeds);
}

TensorSpec binomial_draw_shape(const TensorSpec& count, const TensorSpec& prob,
                               const TensorSpec& seeds) {
  require_same_dtype({"count", count}, {"prob", prob});
  require_shape({"prob", prob}, count.shape);
  return seeded_draw_spec({"count", count}, seeds);
}

Tensor seeded_gamma(const Tensor& shape, const Tensor& seeds) {
  return call<"strata::gamma_from_seeds">(shape, seeds);
}

/// How fast each draw moves with its shape, if it keeps its quantile. The draw is repeated in
/// float64, since a small shape gives draws that other dtypes cannot hold.
Tensor gamma_draw_slope(const Tensor& self, const Tensor& seeds) {
  const Tensor shape = to_double(self);
  return call<"aten::_standard_gamma_grad">(shape, seeded_gamma(shape, seeds));
}

Tensor standard_gamma_composite(const Tensor& self, const std::optional<Generator>& generator) {
  return seeded_gamma(self, seeds_for(self, generator));
}

Tensor poisson_draw_composite(const Tensor& self, const std::optional<Generator>& generator) {
  return call<"strata::poisson_from_seeds">(self, seeds_for(self, generator));
}

Tensor binomial_composite(const Tensor& count, const Tensor& prob,
                          const std::optional<Generator>& generator) {
  const Shape shape = broadcast_shapes(count.sym_sizes(), prob.sym_sizes(), "count", "prob");
  const Tensor counts = expand(count, shape);
  return call<"strata::binomial_from_seeds">(counts, expand(prob, shape),
                                             seeds_for(counts, generator));
}

/// The numbers of `dtype` that are nearest to 0 and to 1 from within, subnormal ones aside.
std::pair<double, double> open_unit_interval(DType dtype) {
  switch (dtype) {
    case DType::float16: return {0x1p-14, 1 - 0x1p-11};
    case DType::bfloat16: return {0x1p-126, 1 - 0x1p-8};
    case DType::float32: return {0x1p-126, 1 - 0x1p-24};
    default: return {0x1p-1022, 1 - 0x1p-53};
  }
}

/// Gamma draws over their sum. Those of small shapes would all underflow, so this works with their
/// logarithms: a draw of shape `a` is one of shape `a + 1` times `exp(-exponential / a)`.
Tensor dirichlet_composite(const Tensor& self, const std::optional<Generator>& generator) {
  require_floating(self.dtype(), "self");
  const Tensor given = to_double(self);
  const double largest = std::numeric_limits<double>::max();
  // The checked copy gives the value, and the argument the gradient.
  const Tensor shape =
      clamp_min(checked(given, "self", 0, largest) + (given - detach(given)), 1e-300);
  const Tensor boosted = log(standard_gamma_composite(shape + 1, generator));
  const Tensor uniform = rand(self.sym_sizes(), {DType::float64, self.device()}, generator);
  const auto [low, high] = open_unit_interval(self.dtype());
  return to(clamp(softmax(boosted + (log1p(-uniform) / shape), -1), low, high), self.dtype());
}

}  // namespace

void define_rejection_sampling_ops(Builtins& libs) {
  libs.strata.define("gamma_from_seeds(Tensor self, Tensor seeds) -> Tensor")
      .shape(one_parameter_draw_shape)
      .vjp(per_argument([](const Tensor& grad, const Tensor& self, const Tensor& seeds) {
        return grad * gamma_draw_slope(self, seeds);
      }))
      .jvp([](std::span<const Tensor> tangents, const Tensor& self, const Tensor& seeds) {
        return tangents[0] * gamma_draw_slope(self, seeds);
      })
      .batch(batch_all_first);
  libs.strata.define("poisson_from_seeds(Tensor self, Tensor seeds) -> Tensor")
      .shape(one_parameter_draw_shape)
      .vjp(per_argument(zero_gradient))
      .jvp(from_vjp)
      .batch(batch_all_first);
  libs.strata.define("binomial_from_seeds(Tensor count, Tensor prob, Tensor seeds) -> Tensor")
      .shape(binomial_draw_shape)
      .batch(batch_all_first)
      .tag(Tag::non_differentiable);

  Library& lib = libs.aten;
  lib.define("_standard_gamma(Tensor self, Generator? generator=None) -> Tensor")
      .composite(standard_gamma_composite)
      .tag(Tag::random);
  lib.define("_sample_dirichlet(Tensor self, Generator? generator=None) -> Tensor")
      .composite(dirichlet_composite)
      .tag(Tag::random);
  lib.define("poisson(Tensor self, Generator? generator=None) -> Tensor")
      .composite(poisson_draw_composite)
      .tag(Tag::random);
  lib.define("binomial(Tensor count, Tensor prob, Generator? generator=None) -> Tensor")
      .composite(binomial_composite)
      .tag(Tag::random);
}

}  // namespace strata
