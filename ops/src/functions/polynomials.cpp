#include <strata/kernels/polynomials.h>

#include "functions/boxed_call.h"

namespace strata {

Tensor special_chebyshev_polynomial_t(const Tensor& x, const Tensor& n) {
  return call_boxed<"aten::special_chebyshev_polynomial_t">(x, n);
}
Tensor special_chebyshev_polynomial_t_out(const Tensor& out, const Tensor& x, const Tensor& n) {
  return call_out<"aten::special_chebyshev_polynomial_t">(out, x, n);
}

Tensor special_chebyshev_polynomial_t(const Tensor& x, const Scalar& n) {
  return call_boxed<"aten::special_chebyshev_polynomial_t.n_scalar">(x, n);
}
Tensor special_chebyshev_polynomial_t_out(const Tensor& out, const Tensor& x, const Scalar& n) {
  return call_out<"aten::special_chebyshev_polynomial_t.n_scalar">(out, x, n);
}

Tensor special_chebyshev_polynomial_t(const Scalar& x, const Tensor& n) {
  return call_boxed<"aten::special_chebyshev_polynomial_t.x_scalar">(x, n);
}
Tensor special_chebyshev_polynomial_t_out(const Tensor& out, const Scalar& x, const Tensor& n) {
  return call_out<"aten::special_chebyshev_polynomial_t.x_scalar">(out, x, n);
}

Tensor special_chebyshev_polynomial_u(const Tensor& x, const Tensor& n) {
  return call_boxed<"aten::special_chebyshev_polynomial_u">(x, n);
}
Tensor special_chebyshev_polynomial_u_out(const Tensor& out, const Tensor& x, const Tensor& n) {
  return call_out<"aten::special_chebyshev_polynomial_u">(out, x, n);
}

Tensor special_chebyshev_polynomial_u(const Tensor& x, const Scalar& n) {
  return call_boxed<"aten::special_chebyshev_polynomial_u.n_scalar">(x, n);
}
Tensor special_chebyshev_polynomial_u_out(const Tensor& out, const Tensor& x, const Scalar& n) {
  return call_out<"aten::special_chebyshev_polynomial_u.n_scalar">(out, x, n);
}

Tensor special_chebyshev_polynomial_u(const Scalar& x, const Tensor& n) {
  return call_boxed<"aten::special_chebyshev_polynomial_u.x_scalar">(x, n);
}
Tensor special_chebyshev_polynomial_u_out(const Tensor& out, const Scalar& x, const Tensor& n) {
  return call_out<"aten::special_chebyshev_polynomial_u.x_scalar">(out, x, n);
}

Tensor special_chebyshev_polynomial_v(const Tensor& x, const Tensor& n) {
  return call_boxed<"aten::special_chebyshev_polynomial_v">(x, n);
}
Tensor special_chebyshev_polynomial_v_out(const Tensor& out, const Tensor& x, const Tensor& n) {
  return call_out<"aten::special_chebyshev_polynomial_v">(out, x, n);
}

Tensor special_chebyshev_polynomial_v(const Tensor& x, const Scalar& n) {
  return call_boxed<"aten::special_chebyshev_polynomial_v.n_scalar">(x, n);
}
Tensor special_chebyshev_polynomial_v_out(const Tensor& out, const Tensor& x, const Scalar& n) {
  return call_out<"aten::special_chebyshev_polynomial_v.n_scalar">(out, x, n);
}

Tensor special_chebyshev_polynomial_v(const Scalar& x, const Tensor& n) {
  return call_boxed<"aten::special_chebyshev_polynomial_v.x_scalar">(x, n);
}
Tensor special_chebyshev_polynomial_v_out(const Tensor& out, const Scalar& x, const Tensor& n) {
  return call_out<"aten::special_chebyshev_polynomial_v.x_scalar">(out, x, n);
}

Tensor special_chebyshev_polynomial_w(const Tensor& x, const Tensor& n) {
  return call_boxed<"aten::special_chebyshev_polynomial_w">(x, n);
}
Tensor special_chebyshev_polynomial_w_out(const Tensor& out, const Tensor& x, const Tensor& n) {
  return call_out<"aten::special_chebyshev_polynomial_w">(out, x, n);
}

Tensor special_chebyshev_polynomial_w(const Tensor& x, const Scalar& n) {
  return call_boxed<"aten::special_chebyshev_polynomial_w.n_scalar">(x, n);
}
Tensor special_chebyshev_polynomial_w_out(const Tensor& out, const Tensor& x, const Scalar& n) {
  return call_out<"aten::special_chebyshev_polynomial_w.n_scalar">(out, x, n);
}

Tensor special_chebyshev_polynomial_w(const Scalar& x, const Tensor& n) {
  return call_boxed<"aten::special_chebyshev_polynomial_w.x_scalar">(x, n);
}
Tensor special_chebyshev_polynomial_w_out(const Tensor& out, const Scalar& x, const Tensor& n) {
  return call_out<"aten::special_chebyshev_polynomial_w.x_scalar">(out, x, n);
}

Tensor special_shifted_chebyshev_polynomial_t(const Tensor& x, const Tensor& n) {
  return call_boxed<"aten::special_shifted_chebyshev_polynomial_t">(x, n);
}
Tensor special_shifted_chebyshev_polynomial_t_out(const Tensor& out, const Tensor& x,
                                                  const Tensor& n) {
  return call_out<"aten::special_shifted_chebyshev_polynomial_t">(out, x, n);
}

Tensor special_shifted_chebyshev_polynomial_t(const Tensor& x, const Scalar& n) {
  return call_boxed<"aten::special_shifted_chebyshev_polynomial_t.n_scalar">(x, n);
}
Tensor special_shifted_chebyshev_polynomial_t_out(const Tensor& out, const Tensor& x,
                                                  const Scalar& n) {
  return call_out<"aten::special_shifted_chebyshev_polynomial_t.n_scalar">(out, x, n);
}

Tensor special_shifted_chebyshev_polynomial_t(const Scalar& x, const Tensor& n) {
  return call_boxed<"aten::special_shifted_chebyshev_polynomial_t.x_scalar">(x, n);
}
Tensor special_shifted_chebyshev_polynomial_t_out(const Tensor& out, const Scalar& x,
                                                  const Tensor& n) {
  return call_out<"aten::special_shifted_chebyshev_polynomial_t.x_scalar">(out, x, n);
}

Tensor special_shifted_chebyshev_polynomial_u(const Tensor& x, const Tensor& n) {
  return call_boxed<"aten::special_shifted_chebyshev_polynomial_u">(x, n);
}
Tensor special_shifted_chebyshev_polynomial_u_out(const Tensor& out, const Tensor& x,
                                                  const Tensor& n) {
  return call_out<"aten::special_shifted_chebyshev_polynomial_u">(out, x, n);
}

Tensor special_shifted_chebyshev_polynomial_u(const Tensor& x, const Scalar& n) {
  return call_boxed<"aten::special_shifted_chebyshev_polynomial_u.n_scalar">(x, n);
}
Tensor special_shifted_chebyshev_polynomial_u_out(const Tensor& out, const Tensor& x,
                                                  const Scalar& n) {
  return call_out<"aten::special_shifted_chebyshev_polynomial_u.n_scalar">(out, x, n);
}

Tensor special_shifted_chebyshev_polynomial_u(const Scalar& x, const Tensor& n) {
  return call_boxed<"aten::special_shifted_chebyshev_polynomial_u.x_scalar">(x, n);
}
Tensor special_shifted_chebyshev_polynomial_u_out(const Tensor& out, const Scalar& x,
                                                  const Tensor& n) {
  return call_out<"aten::special_shifted_chebyshev_polynomial_u.x_scalar">(out, x, n);
}

Tensor special_shifted_chebyshev_polynomial_v(const Tensor& x, const Tensor& n) {
  return call_boxed<"aten::special_shifted_chebyshev_polynomial_v">(x, n);
}
Tensor special_shifted_chebyshev_polynomial_v_out(const Tensor& out, const Tensor& x,
                                                  const Tensor& n) {
  return call_out<"aten::special_shifted_chebyshev_polynomial_v">(out, x, n);
}

Tensor special_shifted_chebyshev_polynomial_v(const Tensor& x, const Scalar& n) {
  return call_boxed<"aten::special_shifted_chebyshev_polynomial_v.n_scalar">(x, n);
}
Tensor special_shifted_chebyshev_polynomial_v_out(const Tensor& out, const Tensor& x,
                                                  const Scalar& n) {
  return call_out<"aten::special_shifted_chebyshev_polynomial_v.n_scalar">(out, x, n);
}

Tensor special_shifted_chebyshev_polynomial_v(const Scalar& x, const Tensor& n) {
  return call_boxed<"aten::special_shifted_chebyshev_polynomial_v.x_scalar">(x, n);
}
Tensor special_shifted_chebyshev_polynomial_v_out(const Tensor& out, const Scalar& x,
                                                  const Tensor& n) {
  return call_out<"aten::special_shifted_chebyshev_polynomial_v.x_scalar">(out, x, n);
}

Tensor special_shifted_chebyshev_polynomial_w(const Tensor& x, const Tensor& n) {
  return call_boxed<"aten::special_shifted_chebyshev_polynomial_w">(x, n);
}
Tensor special_shifted_chebyshev_polynomial_w_out(const Tensor& out, const Tensor& x,
                                                  const Tensor& n) {
  return call_out<"aten::special_shifted_chebyshev_polynomial_w">(out, x, n);
}

Tensor special_shifted_chebyshev_polynomial_w(const Tensor& x, const Scalar& n) {
  return call_boxed<"aten::special_shifted_chebyshev_polynomial_w.n_scalar">(x, n);
}
Tensor special_shifted_chebyshev_polynomial_w_out(const Tensor& out, const Tensor& x,
                                                  const Scalar& n) {
  return call_out<"aten::special_shifted_chebyshev_polynomial_w.n_scalar">(out, x, n);
}

Tensor special_shifted_chebyshev_polynomial_w(const Scalar& x, const Tensor& n) {
  return call_boxed<"aten::special_shifted_chebyshev_polynomial_w.x_scalar">(x, n);
}
Tensor special_shifted_chebyshev_polynomial_w_out(const Tensor& out, const Scalar& x,
                                                  const Tensor& n) {
  return call_out<"aten::special_shifted_chebyshev_polynomial_w.x_scalar">(out, x, n);
}

Tensor special_hermite_polynomial_h(const Tensor& x, const Tensor& n) {
  return call_boxed<"aten::special_hermite_polynomial_h">(x, n);
}
Tensor special_hermite_polynomial_h_out(const Tensor& out, const Tensor& x, const Tensor& n) {
  return call_out<"aten::special_hermite_polynomial_h">(out, x, n);
}

Tensor special_hermite_polynomial_h(const Tensor& x, const Scalar& n) {
  return call_boxed<"aten::special_hermite_polynomial_h.n_scalar">(x, n);
}
Tensor special_hermite_polynomial_h_out(const Tensor& out, const Tensor& x, const Scalar& n) {
  return call_out<"aten::special_hermite_polynomial_h.n_scalar">(out, x, n);
}

Tensor special_hermite_polynomial_h(const Scalar& x, const Tensor& n) {
  return call_boxed<"aten::special_hermite_polynomial_h.x_scalar">(x, n);
}
Tensor special_hermite_polynomial_h_out(const Tensor& out, const Scalar& x, const Tensor& n) {
  return call_out<"aten::special_hermite_polynomial_h.x_scalar">(out, x, n);
}

Tensor special_hermite_polynomial_he(const Tensor& x, const Tensor& n) {
  return call_boxed<"aten::special_hermite_polynomial_he">(x, n);
}
Tensor special_hermite_polynomial_he_out(const Tensor& out, const Tensor& x, const Tensor& n) {
  return call_out<"aten::special_hermite_polynomial_he">(out, x, n);
}

Tensor special_hermite_polynomial_he(const Tensor& x, const Scalar& n) {
  return call_boxed<"aten::special_hermite_polynomial_he.n_scalar">(x, n);
}
Tensor special_hermite_polynomial_he_out(const Tensor& out, const Tensor& x, const Scalar& n) {
  return call_out<"aten::special_hermite_polynomial_he.n_scalar">(out, x, n);
}

Tensor special_hermite_polynomial_he(const Scalar& x, const Tensor& n) {
  return call_boxed<"aten::special_hermite_polynomial_he.x_scalar">(x, n);
}
Tensor special_hermite_polynomial_he_out(const Tensor& out, const Scalar& x, const Tensor& n) {
  return call_out<"aten::special_hermite_polynomial_he.x_scalar">(out, x, n);
}

Tensor special_laguerre_polynomial_l(const Tensor& x, const Tensor& n) {
  return call_boxed<"aten::special_laguerre_polynomial_l">(x, n);
}
Tensor special_laguerre_polynomial_l_out(const Tensor& out, const Tensor& x, const Tensor& n) {
  return call_out<"aten::special_laguerre_polynomial_l">(out, x, n);
}

Tensor special_laguerre_polynomial_l(const Tensor& x, const Scalar& n) {
  return call_boxed<"aten::special_laguerre_polynomial_l.n_scalar">(x, n);
}
Tensor special_laguerre_polynomial_l_out(const Tensor& out, const Tensor& x, const Scalar& n) {
  return call_out<"aten::special_laguerre_polynomial_l.n_scalar">(out, x, n);
}

Tensor special_laguerre_polynomial_l(const Scalar& x, const Tensor& n) {
  return call_boxed<"aten::special_laguerre_polynomial_l.x_scalar">(x, n);
}
Tensor special_laguerre_polynomial_l_out(const Tensor& out, const Scalar& x, const Tensor& n) {
  return call_out<"aten::special_laguerre_polynomial_l.x_scalar">(out, x, n);
}

Tensor special_legendre_polynomial_p(const Tensor& x, const Tensor& n) {
  return call_boxed<"aten::special_legendre_polynomial_p">(x, n);
}
Tensor special_legendre_polynomial_p_out(const Tensor& out, const Tensor& x, const Tensor& n) {
  return call_out<"aten::special_legendre_polynomial_p">(out, x, n);
}

Tensor special_legendre_polynomial_p(const Tensor& x, const Scalar& n) {
  return call_boxed<"aten::special_legendre_polynomial_p.n_scalar">(x, n);
}
Tensor special_legendre_polynomial_p_out(const Tensor& out, const Tensor& x, const Scalar& n) {
  return call_out<"aten::special_legendre_polynomial_p.n_scalar">(out, x, n);
}

Tensor special_legendre_polynomial_p(const Scalar& x, const Tensor& n) {
  return call_boxed<"aten::special_legendre_polynomial_p.x_scalar">(x, n);
}
Tensor special_legendre_polynomial_p_out(const Tensor& out, const Scalar& x, const Tensor& n) {
  return call_out<"aten::special_legendre_polynomial_p.x_scalar">(out, x, n);
}

}  // namespace strata
