#pragma once

#include <strata/core/tensor.h>

#include <cstdint>

#pragma GCC visibility push(default)

// More of `torch.special`; <strata/kernels/special.h> has the common ones. They are computed in
// float64 whatever the dtype, and give NaN outside their domains. Integers and bools give the
// default float dtype. All have gradients, also where PyTorch has none.
namespace strata {

/// `exp(self * self) * erfc(self)`, which neither overflows nor underflows for a large `self`.
[[nodiscard]] Tensor special_erfcx(const Tensor& self);
Tensor special_erfcx_out(const Tensor& out, const Tensor& self);

/// The logarithm of `special_ndtr`, accurate far into both tails.
[[nodiscard]] Tensor special_log_ndtr(const Tensor& self);
Tensor special_log_ndtr_out(const Tensor& out, const Tensor& self);

/// The inverse of `special_ndtr`: the quantile of the standard normal distribution.
[[nodiscard]] Tensor special_ndtri(const Tensor& self);
Tensor special_ndtri_out(const Tensor& out, const Tensor& self);

/// The probability that a gamma variable of shape `self` is below `other`. It has only a first
/// derivative by `self`. Throws TypeError unless one is floating.
///
///     igamma(tensor(1.0), tensor(2.0))  // 1 - exp(-2)
[[nodiscard]] Tensor igamma(const Tensor& self, const Tensor& other);
Tensor igamma_(const Tensor& self, const Tensor& other);
Tensor igamma_out(const Tensor& out, const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor special_gammainc(const Tensor& self, const Tensor& other);
Tensor special_gammainc_out(const Tensor& out, const Tensor& self, const Tensor& other);

/// `1 - igamma(self, other)`, accurate where that is small.
[[nodiscard]] Tensor igammac(const Tensor& self, const Tensor& other);
Tensor igammac_(const Tensor& self, const Tensor& other);
Tensor igammac_out(const Tensor& out, const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor special_gammaincc(const Tensor& self, const Tensor& other);
Tensor special_gammaincc_out(const Tensor& out, const Tensor& self, const Tensor& other);

/// The logarithm of the multivariate gamma function of dimension `p`, for `self > (p - 1) / 2`.
[[nodiscard]] Tensor mvlgamma(const Tensor& self, int64_t p);
Tensor mvlgamma_(const Tensor& self, int64_t p);
Tensor mvlgamma_out(const Tensor& out, const Tensor& self, int64_t p);
[[nodiscard]] Tensor special_multigammaln(const Tensor& self, int64_t p);
Tensor special_multigammaln_out(const Tensor& out, const Tensor& self, int64_t p);

/// `polygamma(n, self)`, in place.
Tensor polygamma_(const Tensor& self, int64_t n);

/// Hurwitz's sum of `(other + k)^-self` over k from 0, for `self > 1`. It has only a first
/// derivative by `self`.
[[nodiscard]] Tensor special_zeta(const Tensor& self, const Tensor& other);
Tensor special_zeta_out(const Tensor& out, const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor special_zeta(const Tensor& self, const Scalar& other);
Tensor special_zeta_out(const Tensor& out, const Tensor& self, const Scalar& other);
[[nodiscard]] Tensor special_zeta(const Scalar& self, const Tensor& other);
Tensor special_zeta_out(const Tensor& out, const Scalar& self, const Tensor& other);

// The Bessel functions of the first and the second kind, of orders 0 and 1.
[[nodiscard]] Tensor special_bessel_j0(const Tensor& self);
Tensor special_bessel_j0_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_bessel_j1(const Tensor& self);
Tensor special_bessel_j1_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_bessel_y0(const Tensor& self);
Tensor special_bessel_y0_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_bessel_y1(const Tensor& self);
Tensor special_bessel_y1_out(const Tensor& out, const Tensor& self);

// The modified Bessel functions of the first kind.
[[nodiscard]] Tensor i0(const Tensor& self);
Tensor i0_(const Tensor& self);
Tensor i0_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_i0(const Tensor& self);
Tensor special_i0_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_i1(const Tensor& self);
Tensor special_i1_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_modified_bessel_i0(const Tensor& self);
Tensor special_modified_bessel_i0_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_modified_bessel_i1(const Tensor& self);
Tensor special_modified_bessel_i1_out(const Tensor& out, const Tensor& self);

// The same times `exp(-abs(self))`, which never overflows.
[[nodiscard]] Tensor special_i0e(const Tensor& self);
Tensor special_i0e_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_i1e(const Tensor& self);
Tensor special_i1e_out(const Tensor& out, const Tensor& self);

// The modified Bessel functions of the second kind.
[[nodiscard]] Tensor special_modified_bessel_k0(const Tensor& self);
Tensor special_modified_bessel_k0_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_modified_bessel_k1(const Tensor& self);
Tensor special_modified_bessel_k1_out(const Tensor& out, const Tensor& self);

// The same times `exp(x)`, which never underflows.
[[nodiscard]] Tensor special_scaled_modified_bessel_k0(const Tensor& x);
Tensor special_scaled_modified_bessel_k0_out(const Tensor& out, const Tensor& x);
[[nodiscard]] Tensor special_scaled_modified_bessel_k1(const Tensor& x);
Tensor special_scaled_modified_bessel_k1_out(const Tensor& out, const Tensor& x);

/// `sin(x) / x`, and 1 at 0.
[[nodiscard]] Tensor special_spherical_bessel_j0(const Tensor& x);
Tensor special_spherical_bessel_j0_out(const Tensor& out, const Tensor& x);

/// The Airy function Ai.
[[nodiscard]] Tensor special_airy_ai(const Tensor& x);
Tensor special_airy_ai_out(const Tensor& out, const Tensor& x);

/// Another name for `round`.
[[nodiscard]] Tensor special_round(const Tensor& self, int64_t decimals = 0);
Tensor special_round_out(const Tensor& out, const Tensor& self, int64_t decimals = 0);

/// A window for spectral analysis, made of `i0`, that narrows as `beta` grows. A `periodic` one is
/// the symmetric one of one more element, without its last.
[[nodiscard]] Tensor kaiser_window(int64_t window_length, bool periodic = true, double beta = 12,
                                   const TensorOptions& options = {});
[[nodiscard]] Tensor kaiser_window(int64_t window_length, const TensorOptions& options);

}  // namespace strata

#pragma GCC visibility pop
