// Variances, norms and distances.
#include <strata/ops/detail/scaled_sums.h>

#include <optional>

#include "reductions/distances.h"
#include "register.h"
#include "support/safe_range.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

auto dispersion_kernel(detail::Dispersion kind) {
  return [kind](const Tensor& self, const std::optional<Dims>& dim,
                const std::optional<Scalar>& correction, bool /*keepdim*/, Tensor& out) {
    detail::write_dispersion(kind, self, dim, correction.value_or(1), all_in_safe_range, out);
  };
}

void vector_norm_cpu(const Tensor& self, const Scalar& ord, const std::optional<Dims>& dim,
                     bool /*keepdim*/, std::optional<DType> /*dtype*/, Tensor& out) {
  detail::write_vector_norm(self, ord.to<double>(), dim, all_in_safe_range, out);
}

void cdist_cpu(const Tensor& x1, const Tensor& x2, double p,
               std::optional<int64_t> /*compute_mode*/, Tensor& out) {
  visit_floating_accumulator(out.dtype(), [&]<class T>(std::type_identity<T>) {
    fill_staged<T>(out,
                   [&](const Tensor& stage) { cdist(staged<T>(x1), staged<T>(x2), p, stage); });
  });
}

}  // namespace

void register_norm_kernels(Library& lib) {
  // The first three have default kernels, which always scale since they cannot read their sums.
  lib.extend("var.correction").kernel(Key::cpu, dispersion_kernel(detail::Dispersion::variance));
  lib.extend("std.correction")
      .kernel(Key::cpu, dispersion_kernel(detail::Dispersion::standard_deviation));
  lib.extend("linalg_vector_norm").kernel(Key::cpu, vector_norm_cpu);
  lib.extend("_cdist_forward").kernel(Key::cpu, cdist_cpu);
  lib.extend("_cdist_backward").kernel(Key::cpu, cdist_backward);
}

}  // namespace strata::cpu
