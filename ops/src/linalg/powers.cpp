// Powers of matrices and their exponential, and matrices of powers.
#include <strata/kernels/cumulative.h>
#include <strata/kernels/joining.h>

#include <cmath>
#include <limits>

#include "families/derived.h"
#include "linalg/define_linalg.h"
#include "linalg/matrices.h"
#include "linalg/rules.h"
#include "support/precision.h"

namespace strata::linalg_ops {
namespace {

/// The Pade approximant of degree 7. Up to a 1-norm of `pade_reach` it is exact to the rounding of
/// float64; see Higham, "The scaling and squaring method for the matrix exponential revisited".
constexpr double pade_reach = 0.95;

Tensor pade_exponential(const Tensor& a) {
  const Tensor one = identity_for(a);
  const Tensor a2 = matmul(a, a);
  const Tensor a4 = matmul(a2, a2);
  const Tensor a6 = matmul(a4, a2);
  const auto series = [&](double c0, double c2, double c4, double c6) {
    constexpr double unit = 17297280;
    return add(add(add(a6 * (c6 / unit), a4, c4 / unit), a2, c2 / unit), one, c0 / unit);
  };
  const Tensor even = series(17297280, 1995840, 25200, 56);
  const Tensor odd = matmul(a, series(8648640, 277200, 1512, 1));
  return std::get<0>(low_level::gesv(even - odd, even + odd));
}

/// Halves each matrix until it is within reach, and squares its exponential as often.
void expm_kernel(const Tensor& a, Tensor& out) {
  if (a.numel() == 0 || a.size(-1) == 1) {
    copy_(out, exp(a));
    return;
  }
  const Tensor norm = amax(sum(abs(a), -2, true, DType::float64), -1, true);
  const Tensor is_finite = isfinite(norm);
  const Tensor halvings =
      where(is_finite, clamp_min(ceil(log2(norm) - std::log2(pade_reach)), 0), 0);
  Tensor x = pade_exponential(a * to(exp2(-halvings), to_real(a.dtype())));
  const auto fewest = amin(halvings).item<double>();
  const auto most = static_cast<int64_t>(amax(halvings).item<double>());
  for (int64_t done = 0; done < most; ++done) {
    const Tensor squared = matmul(x, x);
    x = static_cast<double>(done) < fewest ? squared : where(halvings > done, squared, x);
  }
  copy_(out, where(is_finite, x, std::numeric_limits<double>::quiet_NaN()));
}

/// The derivative at `a` along `e` is a corner of the exponential of `[[a, e], [0, a]]`. It is
/// linear in `e`, which is first brought to a size that adds few squarings.
Tensor exponential_along(const Tensor& a, const Tensor& e) {
  const SymInt n = a.sym_size(-1);
  const Tensor unit = unit_of(e);
  const Tensor blocks = cat({cat({a, e / unit}, -1), cat({zeros_like(a), a}, -1)}, -2);
  return narrow(narrow(low_level::expm(blocks), -2, 0, n), -1, n, n) * unit;
}

Gradients expm_derivative(const Backward& call) {
  return {exponential_along(mH(call.tensor(0)), call.grads[0])};
}

Tensor matrix_exp_composite(const Tensor& self) {
  const Tensor wide = widen(self);
  require_square({"self", wide.spec()});
  return round_to(low_level::expm(wide), self.dtype());
}

Tensor matrix_exp_backward_composite(const Tensor& self, const Tensor& grad) {
  const Tensor wide = widen(self);
  require_square({"self", wide.spec()});
  require_shape({"grad", grad.spec()}, self.sym_sizes());
  require_same_dtype({"self", self.spec()}, {"grad", grad.spec()});
  return round_to(exponential_along(mH(wide), widen(grad)), self.dtype());
}

Tensor matrix_power_composite(const Tensor& self, int64_t n) {
  require_square_shape({"self", self.spec()});
  if (n == 0) {  // It stays a function of `self`, with a gradient of 0.
    return contiguous(where(zeros({}, {DType::boolean, self.device()}), self, identity_for(self)));
  }
  if (n == 1) {
    return clone(self, MemoryFormat::contiguous);
  }
  Tensor square = n > 0 ? widen(self) : linalg_inv(self);
  Tensor product;
  for (uint64_t bits = n > 0 ? n : 0 - static_cast<uint64_t>(n); bits != 0; bits >>= 1U) {
    if ((bits & 1U) != 0) {
      product = product.defined() ? matmul(product, square) : square;
    }
    square = bits > 1 ? matmul(square, square) : Tensor();
  }
  return round_to(product, self.dtype());
}

/// The first `count` powers of each element, from the power 0 on.
Tensor ascending_powers(const Tensor& x, SymInt count) {
  const Tensor column = as_column(x);
  const Tensor factors = expand(column, joined(x.sym_sizes(), {sym_max(count - 1, 0)}));
  return cumprod(narrow(cat({ones_like(column), factors}, -1), -1, 0, count), -1);
}

Tensor linalg_vander_composite(const Tensor& x, std::optional<SymInt> given_count) {
  if (x.dtype() == DType::boolean || is_half_precision(x.dtype())) {
    throw TypeError("argument 'x' is {}, but must be of integers, or at least as wide as float32",
                    x.dtype());
  }
  const Tensor elements = atleast_1d(x);
  const SymInt count = given_count.value_or(elements.sym_size(-1));
  if (!expect(count > 1)) {
    throw ValueError("argument 'N', by default the last size of 'x', is {}, but must be at least 2",
                     count);
  }
  return ascending_powers(elements, count);
}

Tensor vander_composite(const Tensor& x, std::optional<int64_t> count, bool increasing) {
  require_rank({"x", x.spec()}, 1);
  if (count.value_or(0) < 0) {
    throw ValueError("argument 'N' is {}, but may not be negative", *count);
  }
  const Tensor powers = ascending_powers(widen(x), count ? SymInt(*count) : x.sym_size(0));
  return round_to(increasing ? powers : flip(powers, {1}), x.dtype());
}

}  // namespace

void define_powers(Builtins& libs) {
  Library& aten = libs.aten;
  add_derivative(define_wide(libs.strata, "expm(Tensor A) -> Tensor")
                     .shape(like_square)
                     .default_kernel(expm_kernel)
                     .batch(batch_stacked),
                 Kept{{0}}, expm_derivative);
  aten.define("linalg_matrix_exp(Tensor self) -> Tensor").composite(matrix_exp_composite);
  define_synonym(aten, "matrix_exp", "linalg_matrix_exp");
  aten.define("matrix_exp_backward(Tensor self, Tensor grad) -> Tensor")
      .composite(matrix_exp_backward_composite);
  aten.define("linalg_matrix_power(Tensor self, int n) -> Tensor")
      .composite(matrix_power_composite)
      .tag(Tag::effectful);  // A negative power refuses a singular matrix.
  define_synonym(aten, "matrix_power", "linalg_matrix_power");
  aten.define("linalg_vander(Tensor x, *, SymInt? N=None) -> Tensor")
      .composite(linalg_vander_composite);
  aten.define("vander(Tensor x, int? N=None, bool increasing=False) -> Tensor")
      .composite(vander_composite);
}

}  // namespace strata::linalg_ops
