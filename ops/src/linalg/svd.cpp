// The singular value decomposition, and the norms and condition numbers that come of it.
#include <strata/core/promotion.h>

#include <cmath>
#include <limits>

#include "linalg/define_linalg.h"
#include "linalg/matrices.h"
#include "linalg/rules.h"
#include "linalg/vector_derivatives.h"

namespace strata::linalg_ops {
namespace {

using SvdDriver = std::optional<std::string>;

ThreeSpecs svd_shape(const TensorSpec& a, bool full_matrices, bool compute_uv,
                     const SvdDriver& driver) {
  require_matrices({"A", a});
  if (driver) {
    throw ValueError("argument 'driver' is '{}', but only CUDA has a choice; leave it out",
                     *driver);
  }
  const SymInt m = rows_of(a);
  const SymInt n = columns_of(a);
  const SymInt k = shorter_side(a);
  const auto vectors = [&](SymInt rows, SymInt columns) {
    return compute_uv ? column_major(in_batch_of(a, {rows, columns}), a.dtype) : left_out(a.dtype);
  };
  return {vectors(m, full_matrices ? m : k),
          {in_batch_of(a, {k}), to_real(a.dtype)},
          vectors(full_matrices ? n : k, n)};
}

Kept kept_by_svd(Arguments args) {
  return args[2].as<bool>() ? Kept{.results = {0, 1, 2}} : Kept{.arguments = {0}};
}

/// The gradient that comes of turning the vectors among themselves, in their own basis. `left` is
/// `u.mH()` times the gradient of `u`, and `right` the same of `v`. Turning both sides together
/// goes by the gaps between the values, and turning them apart by their sums.
Tensor gradient_of_turns(const Tensor& left, const Tensor& right, const Tensor& s) {
  const auto skew_part = [](const Tensor& x) { return (x - mH(x)) * 0.5; };
  const auto spoiled = [&](const Tensor& x) { return x.defined() ? spoiled_at_ties(x, s) : x; };
  const Tensor of_left = spoiled(left);
  const Tensor of_right = spoiled(right);
  const Tensor together = sum_of(of_left, of_right);
  const Tensor apart = sum_of(of_left, right.defined() ? -of_right : Tensor());
  Tensor sums = as_row(s) + as_column(s);
  if (!is_complex(apart.dtype())) {  // Its diagonal is 0, even where a singular value is.
    sums = where(identity_for(s, DType::boolean), 1, sums);
  }
  return over_gaps(skew_part(together), s) + (skew_part(apart) / sums);
}

Gradients svd_derivative(const Backward& call) {
  const bool has_vectors = call.flag(2);
  const auto [all_u, s, all_vh] =
      has_vectors ? ThreeTensors(call.results[0], call.results[1], call.results[2])
                  : low_level::linalg_svd(call.tensor(0));
  const auto leading = [&, k = s.sym_size(-1)](const Tensor& x, int64_t dim) {
    return x.defined() && call.flag(1) ? narrow(x, dim, 0, k) : x;
  };
  const Tensor u = leading(all_u, -1);
  const Tensor vh = leading(all_vh, -2);
  const Tensor of_u = leading(has_vectors ? call.grads[0] : Tensor(), -1);
  const Tensor of_vh = leading(has_vectors ? call.grads[2] : Tensor(), -2);
  Tensor before_vh = call.grads[1].defined() ? u * as_row(call.grads[1]) : Tensor();
  if (!of_u.defined() && !of_vh.defined()) {
    return {before_vh.defined() ? matmul(before_vh, vh) : Tensor()};
  }
  const Tensor left = of_u.defined() ? matmul(mH(u), of_u) : Tensor();
  const Tensor right = of_vh.defined() ? matmul(vh, mH(of_vh)) : Tensor();
  if (is_complex(u.dtype())) {
    check_phases(sum_of(left, right),
                 sum_of(size_of_gradient(of_u, left), size_of_gradient(of_vh, right)),
                 "linalg_svd");
  }
  before_vh = sum_of(before_vh, matmul(u, gradient_of_turns(left, right, s)));

  // The vectors of the longer side can also turn out of their span.
  const SymInt m = rows_of(call.input);
  const SymInt n = columns_of(call.input);
  if (of_u.defined() && m > n) {
    before_vh = before_vh + ((of_u - matmul(u, left)) / as_row(s));
  }
  const Tensor grad = matmul(before_vh, vh);
  return {of_vh.defined() && m < n ? grad + matmul(u / as_row(s), of_vh - matmul(mH(right), vh))
                                   : grad};
}

ThreeTensors svd_composite(const Tensor& a, bool full_matrices, const SvdDriver& driver) {
  ThreeTensors results = call<"aten::_linalg_svd", ThreeTensors>(a, full_matrices, true, driver);
  keep_errors(std::get<1>(results), "linalg_svd");
  return results;
}

Tensor svdvals_composite(const Tensor& a, const SvdDriver& driver) {
  Tensor values = std::get<1>(call<"aten::_linalg_svd", ThreeTensors>(a, false, false, driver));
  keep_errors(values, "linalg_svdvals");
  return values;
}

ThreeTensors older_svd(const Tensor& self, bool some, bool compute_uv) {
  require_matrices({"self", self.spec()});
  if (compute_uv) {
    const auto [u, s, vh] = linalg_svd(self, !some);
    return {u, s, mH(vh)};
  }
  const auto square_of_zeros = [&](SymInt size) {
    return new_zeros(self, in_batch_of(self.spec(), {size, size}));
  };
  return {square_of_zeros(self.sym_size(-2)), linalg_svdvals(self),
          square_of_zeros(self.sym_size(-1))};
}

/// It is infinite for a singular matrix.
Tensor cond_by_inverse(const Tensor& self, const NormOrder& order) {
  const auto [inverse, info] = linalg_inv_ex(self);
  const Tensor product = linalg_matrix_norm(self, order) * linalg_matrix_norm(inverse, order);
  return where(isnan(product) | (info != 0), std::numeric_limits<double>::infinity(), product);
}

/// PyTorch's answer for an empty matrix.
Tensor zero_for_each(const Tensor& self) {
  return new_zeros(self, in_batch_of(self.spec()), to_real(self.dtype()));
}

Tensor cond_composite(const Tensor& self, const std::optional<Scalar>& p) {
  const auto order = p.value_or(2).to<double>();
  if (std::abs(order) != 1 && std::abs(order) != 2 && !std::isinf(order)) {
    throw ValueError("argument 'p' is {}, but must be 1, -1, 2, -2 or infinite", order);
  }
  require_matrices({"self", self.spec()});
  if (guard_or_false(shorter_side(self.spec()) == 0)) {
    return zero_for_each(self);
  }
  if (std::abs(order) != 2) {
    require_square({"self", self.spec()});
    return cond_by_inverse(self, order);
  }
  const Tensor s = linalg_svdvals(self);
  return select(s, -1, order > 0 ? 0 : -1) / select(s, -1, order > 0 ? -1 : 0);
}

Tensor named_cond_composite(const Tensor& self, const std::string& p) {
  if (p != "fro" && p != "nuc") {
    throw ValueError("argument 'p' is '{}', but must be 'fro' or 'nuc'", p);
  }
  require_square({"self", self.spec()});
  if (p == "fro") {
    return cond_by_inverse(self, p);
  }
  const Tensor s = linalg_svdvals(self);
  return sum(s, -1) * sum(reciprocal(s), -1);
}

Tensor nuclear_norm_composite(const Tensor& self, const Dims& dim, bool keepdim) {
  return linalg_matrix_norm(self, "nuc", dim, keepdim);
}

}  // namespace

Tensor singular_values_along(const Tensor& self, const Dims& dims, std::optional<DType> dtype) {
  require_inexact(self.dtype(), "self");
  const DType wide = dtype.value_or(self.dtype());
  if (promote_types(self.dtype(), wide) != wide || is_complex(wide) != is_complex(self.dtype())) {
    throw TypeError("argument 'dtype' is {}, which cannot hold the {} elements of 'self'", wide,
                    self.dtype());
  }
  const Tensor matrices = movedim(to(self, wide), dims, Dims{-2, -1});
  require_matrices({"self", matrices.spec()});
  return movedim(as_column(linalg_svdvals(matrices)), Dims{-2, -1}, dims);
}

void define_svd(Builtins& libs) {
  Library& aten = libs.aten;
  add_derivative(
      define_wide(aten,
                  "_linalg_svd(Tensor A, bool full_matrices=False, bool compute_uv=True, "
                  "*, str? driver=None) -> (Tensor U, Tensor S, Tensor Vh)")
          .shape(svd_shape)
          .batch(batch_stacked),
      kept_by_svd, svd_derivative);
  define_wide(aten,
              "linalg_svd(Tensor A, bool full_matrices=True, *, str? driver=None) -> (Tensor U, "
              "Tensor S, Tensor Vh)")
      .composite(svd_composite);
  define_wide(aten, "linalg_svdvals(Tensor A, *, str? driver=None) -> Tensor")
      .composite(svdvals_composite);
  define_wide(
      aten,
      "svd(Tensor self, bool some=True, bool compute_uv=True) -> (Tensor U, Tensor S, Tensor V)")
      .composite(older_svd);
  define_wide(aten, "linalg_cond(Tensor self, Scalar? p=None) -> Tensor").composite(cond_composite);
  define_wide(aten, "linalg_cond.p_str(Tensor self, str p) -> Tensor")
      .composite(named_cond_composite);
  define_wide(aten, "nuclear_norm.dim(Tensor self, int[2] dim, bool keepdim=False) -> Tensor")
      .composite(nuclear_norm_composite);
  define_wide(aten, "nuclear_norm(Tensor self, bool keepdim=False) -> Tensor")
      .composite([](const Tensor& self, bool keepdim) {
        return nuclear_norm_composite(self, {-2, -1}, keepdim);
      });
}

}  // namespace strata::linalg_ops
