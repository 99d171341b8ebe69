// The classical orthogonal polynomials. One primitive gives them all, and all their derivatives.
#include <strata/core/promotion.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>
#include <strata/ops/detail/polynomial_families.h>

#include <string>

#include "families/derived.h"
#include "families/pointwise.h"
#include "special/definitions.h"
#include "support/precision.h"

namespace strata {
namespace {

Tensor polynomial_derivative(const Tensor& x, const Tensor& n, int64_t order,
                             const std::string& family) {
  return call<"strata::orthogonal_polynomial">(x, n, order, family);
}

DType polynomial_dtype(const PointwiseCall& call) {
  if (const auto order = call.args[2].as<int64_t>(); order < 0 || order > detail::max_derivative) {
    throw ValueError("argument 'order' is {}, but must be from 0 to {}", order,
                     detail::max_derivative);
  }
  (void)detail::polynomial_family(call.args[3].as<std::string>());
  return to_floating(call);
}

void define_polynomial(Library& lib, const std::string& family) {
  const std::string name = "special_" + family;
  lib.define(name + "(Tensor x, Tensor n) -> Tensor")
      .composite([family](const Tensor& x, const Tensor& n) {
        const DType dtype = promoted_dtype(x.spec(), n.spec());
        // A half type would round the degree.
        const Tensor y = polynomial_derivative(widen(x), widen(n), 0, family);
        return round_to(y, dtype);
      })
      .tag(Tag::pointwise);
  define_forwarder(lib, name + ".x_scalar(Scalar x, Tensor n) -> Tensor", name);
  define_forwarder(lib, name + ".n_scalar(Tensor x, Scalar n) -> Tensor", name);
}

}  // namespace

void define_polynomial_ops(Builtins& libs) {
  define_pointwise(libs.strata,
                   "orthogonal_polynomial(Tensor x, Tensor n, int order, str family) -> Tensor",
                   {.dtype = polynomial_dtype, .operands = 2})
      .vjp(per_argument(
          [](const Tensor& grad, const Tensor& x, const Tensor& n, int64_t order,
             const std::string& family) {
            // The degree is rounded as it was in the call.
            const DType dtype = promoted_dtype(x.spec(), n.spec());
            return grad * polynomial_derivative(to_copy(x, DType::float64),
                                                to(to(detach(n), dtype), DType::float64), order + 1,
                                                family);
          },
          zero_gradient));
  for (const detail::PolynomialFamily& family : detail::polynomial_families) {
    define_polynomial(libs.aten, std::string(family.name));
  }
}

}  // namespace strata
