#pragma once

#include <strata/core/tensor.h>

#pragma GCC visibility push(default)

// The classical orthogonal polynomials of degree `n` at `x`, which broadcast together. The degree
// is truncated to a whole number, and a negative one gives 0. Unlike in PyTorch, they have
// gradients by `x`. A degree that needs over a million steps of the recurrence is refused.
//
//     special_legendre_polynomial_p(tensor(0.5), arange(3))  // [1, 0.5, -0.125]
namespace strata {

// Chebyshev's, of the first to the fourth kind.
[[nodiscard]] Tensor special_chebyshev_polynomial_t(const Tensor& x, const Tensor& n);
Tensor special_chebyshev_polynomial_t_out(const Tensor& out, const Tensor& x, const Tensor& n);
[[nodiscard]] Tensor special_chebyshev_polynomial_t(const Tensor& x, const Scalar& n);
Tensor special_chebyshev_polynomial_t_out(const Tensor& out, const Tensor& x, const Scalar& n);
[[nodiscard]] Tensor special_chebyshev_polynomial_t(const Scalar& x, const Tensor& n);
Tensor special_chebyshev_polynomial_t_out(const Tensor& out, const Scalar& x, const Tensor& n);

[[nodiscard]] Tensor special_chebyshev_polynomial_u(const Tensor& x, const Tensor& n);
Tensor special_chebyshev_polynomial_u_out(const Tensor& out, const Tensor& x, const Tensor& n);
[[nodiscard]] Tensor special_chebyshev_polynomial_u(const Tensor& x, const Scalar& n);
Tensor special_chebyshev_polynomial_u_out(const Tensor& out, const Tensor& x, const Scalar& n);
[[nodiscard]] Tensor special_chebyshev_polynomial_u(const Scalar& x, const Tensor& n);
Tensor special_chebyshev_polynomial_u_out(const Tensor& out, const Scalar& x, const Tensor& n);

[[nodiscard]] Tensor special_chebyshev_polynomial_v(const Tensor& x, const Tensor& n);
Tensor special_chebyshev_polynomial_v_out(const Tensor& out, const Tensor& x, const Tensor& n);
[[nodiscard]] Tensor special_chebyshev_polynomial_v(const Tensor& x, const Scalar& n);
Tensor special_chebyshev_polynomial_v_out(const Tensor& out, const Tensor& x, const Scalar& n);
[[nodiscard]] Tensor special_chebyshev_polynomial_v(const Scalar& x, const Tensor& n);
Tensor special_chebyshev_polynomial_v_out(const Tensor& out, const Scalar& x, const Tensor& n);

[[nodiscard]] Tensor special_chebyshev_polynomial_w(const Tensor& x, const Tensor& n);
Tensor special_chebyshev_polynomial_w_out(const Tensor& out, const Tensor& x, const Tensor& n);
[[nodiscard]] Tensor special_chebyshev_polynomial_w(const Tensor& x, const Scalar& n);
Tensor special_chebyshev_polynomial_w_out(const Tensor& out, const Tensor& x, const Scalar& n);
[[nodiscard]] Tensor special_chebyshev_polynomial_w(const Scalar& x, const Tensor& n);
Tensor special_chebyshev_polynomial_w_out(const Tensor& out, const Scalar& x, const Tensor& n);

// The same at `2 * x - 1`.
[[nodiscard]] Tensor special_shifted_chebyshev_polynomial_t(const Tensor& x, const Tensor& n);
Tensor special_shifted_chebyshev_polynomial_t_out(const Tensor& out, const Tensor& x,
                                                  const Tensor& n);
[[nodiscard]] Tensor special_shifted_chebyshev_polynomial_t(const Tensor& x, const Scalar& n);
Tensor special_shifted_chebyshev_polynomial_t_out(const Tensor& out, const Tensor& x,
                                                  const Scalar& n);
[[nodiscard]] Tensor special_shifted_chebyshev_polynomial_t(const Scalar& x, const Tensor& n);
Tensor special_shifted_chebyshev_polynomial_t_out(const Tensor& out, const Scalar& x,
                                                  const Tensor& n);

[[nodiscard]] Tensor special_shifted_chebyshev_polynomial_u(const Tensor& x, const Tensor& n);
Tensor special_shifted_chebyshev_polynomial_u_out(const Tensor& out, const Tensor& x,
                                                  const Tensor& n);
[[nodiscard]] Tensor special_shifted_chebyshev_polynomial_u(const Tensor& x, const Scalar& n);
Tensor special_shifted_chebyshev_polynomial_u_out(const Tensor& out, const Tensor& x,
                                                  const Scalar& n);
[[nodiscard]] Tensor special_shifted_chebyshev_polynomial_u(const Scalar& x, const Tensor& n);
Tensor special_shifted_chebyshev_polynomial_u_out(const Tensor& out, const Scalar& x,
                                                  const Tensor& n);

[[nodiscard]] Tensor special_shifted_chebyshev_polynomial_v(const Tensor& x, const Tensor& n);
Tensor special_shifted_chebyshev_polynomial_v_out(const Tensor& out, const Tensor& x,
                                                  const Tensor& n);
[[nodiscard]] Tensor special_shifted_chebyshev_polynomial_v(const Tensor& x, const Scalar& n);
Tensor special_shifted_chebyshev_polynomial_v_out(const Tensor& out, const Tensor& x,
                                                  const Scalar& n);
[[nodiscard]] Tensor special_shifted_chebyshev_polynomial_v(const Scalar& x, const Tensor& n);
Tensor special_shifted_chebyshev_polynomial_v_out(const Tensor& out, const Scalar& x,
                                                  const Tensor& n);

[[nodiscard]] Tensor special_shifted_chebyshev_polynomial_w(const Tensor& x, const Tensor& n);
Tensor special_shifted_chebyshev_polynomial_w_out(const Tensor& out, const Tensor& x,
                                                  const Tensor& n);
[[nodiscard]] Tensor special_shifted_chebyshev_polynomial_w(const Tensor& x, const Scalar& n);
Tensor special_shifted_chebyshev_polynomial_w_out(const Tensor& out, const Tensor& x,
                                                  const Scalar& n);
[[nodiscard]] Tensor special_shifted_chebyshev_polynomial_w(const Scalar& x, const Tensor& n);
Tensor special_shifted_chebyshev_polynomial_w_out(const Tensor& out, const Scalar& x,
                                                  const Tensor& n);

// Hermite's, as physicists and as probabilists scale them.
[[nodiscard]] Tensor special_hermite_polynomial_h(const Tensor& x, const Tensor& n);
Tensor special_hermite_polynomial_h_out(const Tensor& out, const Tensor& x, const Tensor& n);
[[nodiscard]] Tensor special_hermite_polynomial_h(const Tensor& x, const Scalar& n);
Tensor special_hermite_polynomial_h_out(const Tensor& out, const Tensor& x, const Scalar& n);
[[nodiscard]] Tensor special_hermite_polynomial_h(const Scalar& x, const Tensor& n);
Tensor special_hermite_polynomial_h_out(const Tensor& out, const Scalar& x, const Tensor& n);

[[nodiscard]] Tensor special_hermite_polynomial_he(const Tensor& x, const Tensor& n);
Tensor special_hermite_polynomial_he_out(const Tensor& out, const Tensor& x, const Tensor& n);
[[nodiscard]] Tensor special_hermite_polynomial_he(const Tensor& x, const Scalar& n);
Tensor special_hermite_polynomial_he_out(const Tensor& out, const Tensor& x, const Scalar& n);
[[nodiscard]] Tensor special_hermite_polynomial_he(const Scalar& x, const Tensor& n);
Tensor special_hermite_polynomial_he_out(const Tensor& out, const Scalar& x, const Tensor& n);

// Laguerre's and Legendre's.
[[nodiscard]] Tensor special_laguerre_polynomial_l(const Tensor& x, const Tensor& n);
Tensor special_laguerre_polynomial_l_out(const Tensor& out, const Tensor& x, const Tensor& n);
[[nodiscard]] Tensor special_laguerre_polynomial_l(const Tensor& x, const Scalar& n);
Tensor special_laguerre_polynomial_l_out(const Tensor& out, const Tensor& x, const Scalar& n);
[[nodiscard]] Tensor special_laguerre_polynomial_l(const Scalar& x, const Tensor& n);
Tensor special_laguerre_polynomial_l_out(const Tensor& out, const Scalar& x, const Tensor& n);

[[nodiscard]] Tensor special_legendre_polynomial_p(const Tensor& x, const Tensor& n);
Tensor special_legendre_polynomial_p_out(const Tensor& out, const Tensor& x, const Tensor& n);
[[nodiscard]] Tensor special_legendre_polynomial_p(const Tensor& x, const Scalar& n);
Tensor special_legendre_polynomial_p_out(const Tensor& out, const Tensor& x, const Scalar& n);
[[nodiscard]] Tensor special_legendre_polynomial_p(const Scalar& x, const Tensor& n);
Tensor special_legendre_polynomial_p_out(const Tensor& out, const Scalar& x, const Tensor& n);

}  // namespace strata

#pragma GCC visibility pop
