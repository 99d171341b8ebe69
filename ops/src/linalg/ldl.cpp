// The LDL factorisation of symmetric matrices that need not be definite.
#include <strata/kernels/cumulative.h>
#include <strata/kernels/indexing.h>

#include "linalg/define_linalg.h"
#include "linalg/matrices.h"
#include "linalg/rules.h"

namespace strata::linalg_ops {
namespace {

/// LAPACK's packed factors, taken apart so that `p.mT() @ a @ p` is `l @ d @ mirrored(l)`. `d` has
/// blocks of one row, and of two where two pivots are negative. LAPACK leaves each column of `l` as
/// it was before the later swaps.
class LdlFactors {
 public:
  LdlFactors(const Tensor& ld, const Tensor& pivots, bool hermitian) : hermitian_(hermitian) {
    const SymInt n = ld.sym_size(-1);
    const Tensor place = arange(n, ld.device());
    is_paired_ = pivots < 0;
    const Tensor is_first = is_paired_ & ((cumsum(is_paired_, -1) & 1) == 1);
    partner_ = where(is_first, place + 1, where(is_paired_, place - 1, place));

    // As the pivots of LU. One without its partner becomes 0, which no permutation takes.
    const Tensor unmoved = to(place + 1, DType::int32);
    const Tensor is_whole =
        (partner_ < n) & (gather(pivots, -1, clamp_max(partner_, n - 1)) == pivots);
    swaps_ = where(is_whole, where(is_first, unmoved, abs(pivots)), 0);

    const Tensor block_end = maximum(place, partner_);
    const Tensor later_swaps = where(place > as_column(block_end), as_row(swaps_), unmoved);
    source_rows_ = mT(low_level::pivot_permutation(later_swaps, n, false));
    is_in_l_ = as_column(place) > as_row(block_end);

    const Tensor packed = gather(ld, -2, source_rows_);
    l_ = where(is_in_l_, packed, 0) + identity_for(ld);
    const Tensor d = from_lower(packed);
    diagonal_ = diagonals(d);
    beside_ = squeeze(gather(d, -1, as_column(partner_)), -1);
  }

  [[nodiscard]] Tensor solve(const Tensor& b) const {
    const Tensor y = low_level::trsm(l_, permuted_rows(b, swaps_, false), false, true);
    return permuted_rows(low_level::trsm(mirrored(l_), divided_by_d(y), true, true), swaps_, true);
  }

  /// The gradient of the matrix, from that of the packed factors. With `m` for the change of the
  /// matrix between the inverses of `l`, `d` changes by the blocks of `m`, and `l` by what lies
  /// beneath them.
  [[nodiscard]] Tensor matrix_gradient(const Tensor& grad) const {
    const Tensor of_packed = tril(gather(grad, -2, source_rows_));
    const Tensor beneath = where(is_in_l_, matmul(mH(l_), where(is_in_l_, of_packed, 0)), 0);
    const Tensor of_m = where(is_in_l_, mH(divided_by_d(mH(beneath))), of_packed);
    const auto pulled_back = [flipped = mH(l_), this](const Tensor& x) {
      return permuted_rows(low_level::trsm(flipped, x, true, true), swaps_, true);
    };
    const Tensor full = mirrored(pulled_back(mirrored(pulled_back(of_m))));
    const Tensor both = full + mirrored(full);
    return tril(both, -1) + diag_embed(diagonals(both) * 0.5);
  }

 private:
  [[nodiscard]] Tensor mirrored(const Tensor& x) const { return hermitian_ ? mH(x) : mT(x); }

  [[nodiscard]] Tensor from_lower(const Tensor& x) const {
    const Tensor half = tril(x, -1) + diag_embed(diagonals(x) * 0.5);
    return half + mirrored(half);
  }

  /// Each row of a block is first divided by its element beside the diagonal, so that no product
  /// overflows. For a block of one, that element is the diagonal's own.
  [[nodiscard]] Tensor divided_by_d(const Tensor& y) const {
    const Tensor z = y / as_column(beside_);
    const Tensor ratio = diagonal_ / beside_;
    const Tensor partner_ratio = gather(ratio, -1, partner_);
    const Tensor partner_z = gather(z, -2, expand(as_column(partner_), z.sym_sizes()));
    const Tensor divisor = where(is_paired_, (ratio * partner_ratio) - 1, 1);
    return where(as_column(is_paired_),
                 ((as_column(partner_ratio) * z) - partner_z) / as_column(divisor), z);
  }

  bool hermitian_;
  Tensor is_paired_;
  /// For each row, the other one of its block, or else itself.
  Tensor partner_;
  Tensor swaps_;
  /// For each element of `l`, the row in which it is packed.
  Tensor source_rows_;
  Tensor is_in_l_;
  Tensor l_;
  Tensor diagonal_;
  Tensor beside_;
};

ThreeSpecs sytrf_shape(const TensorSpec& a) {
  require_square({"A", a});
  return {column_major(a.shape, a.dtype), {all_but_last(a.shape, 1), DType::int32}, info_for(a)};
}

Gradients sytrf_derivative(const Backward& call) {
  return {
      LdlFactors(call.results[0], call.results[1], call.flag(1)).matrix_gradient(call.grads[0])};
}

ThreeTensors ldl_factor_ex_composite(const Tensor& self, bool hermitian, bool check_errors) {
  require_square({"self", self.spec()});
  ThreeTensors results = low_level::sytrf(self, hermitian);
  if (check_errors) {
    check_info(std::get<2>(results), "linalg_ldl_factor");
  }
  return results;
}

TwoTensors ldl_factor_composite(const Tensor& self, bool hermitian) {
  const auto [ld, pivots, info] = ldl_factor_ex_composite(self, hermitian, true);
  return {ld, pivots};
}

Tensor ldl_solve_composite(const Tensor& ld, const Tensor& pivots, const Tensor& b,
                           bool hermitian) {
  check_system({"LD", ld.spec()}, {"B", b.spec()});
  // The clamp keeps a huge pivot out of range.
  const Tensor rows =
      pivots.dtype() == DType::int64 ? clamp(pivots, -INT32_MAX, INT32_MAX) : pivots;
  const bool is_integer = !is_inexact(rows.dtype()) && rows.dtype() != DType::boolean;
  const Tensor narrowed = is_integer ? to(rows, DType::int32) : rows;
  require_pivots({"pivots", narrowed.spec()}, ld.spec());
  return in_column_major(LdlFactors(ld, narrowed, hermitian).solve(b));
}

}  // namespace

void define_ldl(Builtins& libs) {
  add_derivative(
      define_wide(libs.strata,
                  "sytrf(Tensor A, bool hermitian) -> (Tensor LD, Tensor pivots, Tensor info)")
          .shape(sytrf_shape)
          .batch(batch_stacked),
      Kept{.results = {0, 1}}, sytrf_derivative);
  define_checking(
      libs.aten,
      "linalg_ldl_factor(Tensor self, *, bool hermitian=False) -> (Tensor LD, Tensor pivots)")
      .composite(ldl_factor_composite);
  define_wide(libs.aten,
              "linalg_ldl_factor_ex(Tensor self, *, bool hermitian=False, bool check_errors=False) "
              "-> (Tensor LD, Tensor pivots, Tensor info)")
      .composite(ldl_factor_ex_composite);
  define_wide(libs.aten,
              "linalg_ldl_solve(Tensor LD, Tensor pivots, Tensor B, *, bool hermitian=False) -> "
              "Tensor")
      .composite(ldl_solve_composite);
}

}  // namespace strata::linalg_ops
