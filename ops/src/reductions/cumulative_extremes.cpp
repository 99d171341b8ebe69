#include <strata/kernels/batching.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/cumulative.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include <cmath>
#include <numbers>

#include "builtin.h"
#include "indexing/positions.h"
#include "support/arithmetic_dtype.h"
#include "support/checks.h"
#include "support/precision.h"

namespace strata {
namespace {

using TensorPair = std::tuple<Tensor, Tensor>;

TensorPair running_extremes(const Tensor& self, int64_t dim, bool largest) {
  const Tensor leaders = call<"strata::running_leaders">(self, dim, largest);
  return {gather(self, dim, leaders), leaders};
}

TensorPair cummax_composite(const Tensor& self, int64_t dim) {
  return running_extremes(self, dim, true);
}
TensorPair cummin_composite(const Tensor& self, int64_t dim) {
  return running_extremes(self, dim, false);
}

/// The multiples of 2 pi i that make complex `logs` what repeated `logaddexp` gives, in which the
/// phase goes on from the larger of the total so far and the next element.
Tensor whole_turns(const Tensor& logs, const Tensor& x, int64_t dim) {
  constexpr double turn = 2 * std::numbers::pi;
  const Tensor start = full_like(slice(logs, dim, 0, 1), -INFINITY);
  const Tensor before = narrow(cat({start, logs}, dim), dim, 0, x.sym_size(dim));
  const Tensor goes_on = real(before) > real(x);
  const Tensor steps = nan_to_num(round(imag(where(goes_on, before, x) - logs) / turn));
  return call<"strata::recurrence">(steps, to(goes_on, steps.dtype()), dim, false) *
         std::complex(0.0, turn);
}

/// Keeps each sum relative to the greatest element so far, and rescales it when that changes.
Tensor logcumsumexp_composite(const Tensor& self, int64_t dim) {
  require_inexact(self.dtype(), "self");
  const Tensor x = at_least_1d(widen(self));
  // Finite, so that no difference of two is NaN.
  const Tensor peaks =
      nan_to_num(std::get<0>(cummax(is_complex(x.dtype()) ? real(detach(x)) : detach(x), dim)));
  const Tensor earlier =
      narrow(cat({slice(peaks, dim, 0, 1), peaks}, dim), dim, 0, x.sym_size(dim));
  const Tensor sums =
      call<"strata::recurrence">(exp(x - peaks), to(exp(earlier - peaks), x.dtype()), dim, false);
  Tensor logs = log(sums) + peaks;
  if (is_complex(x.dtype())) {
    logs = logs + whole_turns(detach(logs), detach(x), dim);
  }
  return to(view(logs, self.sym_sizes()), self.dtype());
}

}  // namespace

void define_cumulative_extreme_ops(Builtins& libs) {
  // For each element, the index of the last extreme or NaN up to it.
  libs.strata.define("running_leaders(Tensor self, int dim, bool largest) -> Tensor")
      .tag(Tag::non_differentiable)
      .shape([](const TensorSpec& self, int64_t dim) {
        require_real(self.dtype, "self");
        require_arithmetic(self.dtype);
        (void)wrap_dim(dim, self.dim());
        return TensorSpec(self.shape, DType::int64);
      })
      .batch(batch_along("dim"));
  Library& lib = libs.aten;
  lib.define("cummax(Tensor self, int dim) -> (Tensor values, Tensor indices)")
      .composite(cummax_composite);
  lib.define("cummin(Tensor self, int dim) -> (Tensor values, Tensor indices)")
      .composite(cummin_composite);
  lib.define("logcumsumexp(Tensor self, int dim) -> Tensor")
      .composite(logcumsumexp_composite)
      .tag(Tag::autocast_wide);
}

TensorPair cummax(const Tensor& self, int64_t dim) {
  return call<"aten::cummax", TensorPair>(self, dim);
}
TensorPair cummin(const Tensor& self, int64_t dim) {
  return call<"aten::cummin", TensorPair>(self, dim);
}
Tensor logcumsumexp(const Tensor& self, int64_t dim) {
  return call<"aten::logcumsumexp">(self, dim);
}

}  // namespace strata
