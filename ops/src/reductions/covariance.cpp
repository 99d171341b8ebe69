// Covariance and correlation matrices.
#include <strata/core/promotion.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/statistics.h>
#include <strata/kernels/views.h>

#include <cmath>
#include <limits>

#include "random/probability.h"
#include "special/definitions.h"
#include "support/checks.h"
#include "support/precision.h"

namespace strata {
namespace {

/// `self` as a matrix with a row for each variable, in a dtype that has fractions.
Tensor variable_rows(const Tensor& self) {
  if (self.dim() > 2) {
    throw ShapeError("argument 'self' has shape {}, but must have at most 2 dimensions",
                     self.sym_sizes());
  }
  if (self.dtype() == DType::boolean) {
    throw TypeError("argument 'self' is bool, but must hold numbers; convert it with to()");
  }
  return atleast_2d(is_inexact(self.dtype()) ? self : to(self, default_dtype));
}

/// One float64 for each observation. Throws ValueError for a negative one.
Tensor observation_weights(const Tensor& given, std::string_view name, SymInt count) {
  const Tensor weights = to(atleast_1d(given), DType::float64);
  require_shape({name, weights.spec()}, {count});
  // The checked copy gives the value, and the argument the gradient.
  return checked(weights, name, 0, INFINITY) + (weights - detach(weights));
}

Tensor weighted_covariance(const Tensor& x, int64_t correction, const Tensor& fweights,
                           const Tensor& aweights) {
  const SymInt count = x.sym_size(1);
  const Tensor ones = new_ones(x, {count}, DType::float64);
  const Tensor importance =
      aweights.defined() ? observation_weights(aweights, "aweights", count) : ones;
  const Tensor weights = fweights.defined()
                             ? importance * observation_weights(fweights, "fweights", count)
                             : importance;
  Tensor total = sum(weights);
  if (!guard_or_false(count == 0)) {
    total = checked(total, "sum of the weights", std::numeric_limits<double>::min(), INFINITY) +
            (total - detach(total));
  }
  const Tensor shares = weights / total;
  const Tensor freedom =
      total - (correction * (aweights.defined() ? sum(shares * importance) : ones_like(total)));
  const Tensor rounded = to(shares, to_real(x.dtype()));
  const Tensor centred = x - sum(x * rounded, 1, true);
  return mm(centred * rounded, mH(centred)) * (total / clamp_min(freedom, 0));
}

Tensor cov_composite(const Tensor& self, int64_t correction, const Tensor& fweights,
                     const Tensor& aweights) {
  const Tensor rows = variable_rows(self);
  DType dtype = rows.dtype();
  if (fweights.defined() && !is_integer(fweights.dtype())) {
    throw TypeError("argument 'fweights' is {}, but must be of an integer dtype", fweights.dtype());
  }
  if (aweights.defined()) {
    require_floating(aweights.dtype(), "aweights");
    dtype = promote_types(self.dtype(), aweights.dtype());
  }
  const Tensor x = widen(to(atleast_2d(self), dtype));
  Tensor matrix;
  if (fweights.defined() || aweights.defined()) {
    matrix = weighted_covariance(x, correction, fweights, aweights);
  } else {
    const Tensor centred = x - mean(x, 1, true);
    matrix = mm(centred, mH(centred)) / sym_max(x.sym_size(1) - correction, 0);
  }
  return round_to(squeeze(matrix), dtype);
}

Tensor corrcoef_composite(const Tensor& self) {
  const Tensor rows = variable_rows(self);
  // The result does not depend on the scale of a variable, so its squares need room.
  const Tensor matrix = atleast_2d(cov(to_double(rows)));
  const Tensor deviations = sqrt(real(diagonal(matrix)));
  const Tensor r = matrix / unsqueeze(deviations, 1) / deviations;
  // Rounding may have left the range.
  const Tensor clipped = is_complex(r.dtype())
                             ? complex(clamp(real(r), -1, 1), clamp(imag(r), -1, 1))
                             : clamp(r, -1, 1);
  return to(squeeze(clipped), rows.dtype());
}

}  // namespace

void define_covariance_ops(Builtins& libs) {
  libs.aten
      .define(
          "cov(Tensor self, *, int correction=1, Tensor? fweights=None, Tensor? aweights=None) -> "
          "Tensor")
      .composite(cov_composite);
  libs.aten.define("corrcoef(Tensor self) -> Tensor").composite(corrcoef_composite);
}

}  // namespace strata
