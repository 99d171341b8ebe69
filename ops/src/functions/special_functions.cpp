#include <strata/kernels/numbers.h>
#include <strata/kernels/special_functions.h>

#include "functions/boxed_call.h"

namespace strata {

Tensor special_erfcx(const Tensor& self) { return call_boxed<"aten::special_erfcx">(self); }
Tensor special_erfcx_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_erfcx">(out, self);
}

Tensor special_log_ndtr(const Tensor& self) { return call_boxed<"aten::special_log_ndtr">(self); }
Tensor special_log_ndtr_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_log_ndtr">(out, self);
}

Tensor special_ndtri(const Tensor& self) { return call_boxed<"aten::special_ndtri">(self); }
Tensor special_ndtri_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_ndtri">(out, self);
}

Tensor igamma(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::igamma">(self, other);
}
Tensor igamma_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::igamma_">(self, other);
}
Tensor igamma_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::igamma">(out, self, other);
}

Tensor special_gammainc(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::special_gammainc">(self, other);
}
Tensor special_gammainc_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::special_gammainc">(out, self, other);
}

Tensor igammac(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::igammac">(self, other);
}
Tensor igammac_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::igammac_">(self, other);
}
Tensor igammac_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::igammac">(out, self, other);
}

Tensor special_gammaincc(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::special_gammaincc">(self, other);
}
Tensor special_gammaincc_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::special_gammaincc">(out, self, other);
}

Tensor mvlgamma(const Tensor& self, int64_t p) { return call_boxed<"aten::mvlgamma">(self, p); }
Tensor mvlgamma_(const Tensor& self, int64_t p) { return call_boxed<"aten::mvlgamma_">(self, p); }
Tensor mvlgamma_out(const Tensor& out, const Tensor& self, int64_t p) {
  return call_out<"aten::mvlgamma">(out, self, p);
}

Tensor special_multigammaln(const Tensor& self, int64_t p) {
  return call_boxed<"aten::special_multigammaln">(self, p);
}
Tensor special_multigammaln_out(const Tensor& out, const Tensor& self, int64_t p) {
  return call_out<"aten::special_multigammaln">(out, self, p);
}

Tensor polygamma_(const Tensor& self, int64_t n) { return call_boxed<"aten::polygamma_">(self, n); }

Tensor special_zeta(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::special_zeta">(self, other);
}
Tensor special_zeta_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::special_zeta">(out, self, other);
}

Tensor special_zeta(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::special_zeta.other_scalar">(self, other);
}
Tensor special_zeta_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::special_zeta.other_scalar">(out, self, other);
}

Tensor special_zeta(const Scalar& self, const Tensor& other) {
  return call_boxed<"aten::special_zeta.self_scalar">(self, other);
}
Tensor special_zeta_out(const Tensor& out, const Scalar& self, const Tensor& other) {
  return call_out<"aten::special_zeta.self_scalar">(out, self, other);
}

Tensor special_bessel_j0(const Tensor& self) { return call_boxed<"aten::special_bessel_j0">(self); }
Tensor special_bessel_j0_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_bessel_j0">(out, self);
}

Tensor special_bessel_j1(const Tensor& self) { return call_boxed<"aten::special_bessel_j1">(self); }
Tensor special_bessel_j1_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_bessel_j1">(out, self);
}

Tensor special_bessel_y0(const Tensor& self) { return call_boxed<"aten::special_bessel_y0">(self); }
Tensor special_bessel_y0_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_bessel_y0">(out, self);
}

Tensor special_bessel_y1(const Tensor& self) { return call_boxed<"aten::special_bessel_y1">(self); }
Tensor special_bessel_y1_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_bessel_y1">(out, self);
}

Tensor i0(const Tensor& self) { return call_boxed<"aten::i0">(self); }
Tensor i0_(const Tensor& self) { return call_boxed<"aten::i0_">(self); }
Tensor i0_out(const Tensor& out, const Tensor& self) { return call_out<"aten::i0">(out, self); }

Tensor special_i0(const Tensor& self) { return call_boxed<"aten::special_i0">(self); }
Tensor special_i0_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_i0">(out, self);
}

Tensor special_i1(const Tensor& self) { return call_boxed<"aten::special_i1">(self); }
Tensor special_i1_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_i1">(out, self);
}

Tensor special_modified_bessel_i0(const Tensor& self) {
  return call_boxed<"aten::special_modified_bessel_i0">(self);
}
Tensor special_modified_bessel_i0_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_modified_bessel_i0">(out, self);
}

Tensor special_modified_bessel_i1(const Tensor& self) {
  return call_boxed<"aten::special_modified_bessel_i1">(self);
}
Tensor special_modified_bessel_i1_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_modified_bessel_i1">(out, self);
}

Tensor special_i0e(const Tensor& self) { return call_boxed<"aten::special_i0e">(self); }
Tensor special_i0e_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_i0e">(out, self);
}

Tensor special_i1e(const Tensor& self) { return call_boxed<"aten::special_i1e">(self); }
Tensor special_i1e_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_i1e">(out, self);
}

Tensor special_modified_bessel_k0(const Tensor& self) {
  return call_boxed<"aten::special_modified_bessel_k0">(self);
}
Tensor special_modified_bessel_k0_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_modified_bessel_k0">(out, self);
}

Tensor special_modified_bessel_k1(const Tensor& self) {
  return call_boxed<"aten::special_modified_bessel_k1">(self);
}
Tensor special_modified_bessel_k1_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_modified_bessel_k1">(out, self);
}

Tensor special_scaled_modified_bessel_k0(const Tensor& x) {
  return call_boxed<"aten::special_scaled_modified_bessel_k0">(x);
}
Tensor special_scaled_modified_bessel_k0_out(const Tensor& out, const Tensor& x) {
  return call_out<"aten::special_scaled_modified_bessel_k0">(out, x);
}

Tensor special_scaled_modified_bessel_k1(const Tensor& x) {
  return call_boxed<"aten::special_scaled_modified_bessel_k1">(x);
}
Tensor special_scaled_modified_bessel_k1_out(const Tensor& out, const Tensor& x) {
  return call_out<"aten::special_scaled_modified_bessel_k1">(out, x);
}

Tensor special_spherical_bessel_j0(const Tensor& x) {
  return call_boxed<"aten::special_spherical_bessel_j0">(x);
}
Tensor special_spherical_bessel_j0_out(const Tensor& out, const Tensor& x) {
  return call_out<"aten::special_spherical_bessel_j0">(out, x);
}

Tensor special_airy_ai(const Tensor& x) { return call_boxed<"aten::special_airy_ai">(x); }
Tensor special_airy_ai_out(const Tensor& out, const Tensor& x) {
  return call_out<"aten::special_airy_ai">(out, x);
}

Tensor special_round(const Tensor& self, int64_t decimals) {
  return call_boxed<"aten::special_round">(self, decimals);
}
Tensor special_round_out(const Tensor& out, const Tensor& self, int64_t decimals) {
  return call_out<"aten::special_round">(out, self, decimals);
}

Tensor kaiser_window(int64_t window_length, bool periodic, double beta,
                     const TensorOptions& options) {
  return call_boxed<"aten::kaiser_window.beta">(window_length, periodic, beta, options);
}

Tensor kaiser_window(int64_t window_length, const TensorOptions& options) {
  return call_boxed<"aten::kaiser_window">(window_length, options);
}

Tensor gcd(const Tensor& self, const Tensor& other) { return call_boxed<"aten::gcd">(self, other); }
Tensor gcd_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::gcd_">(self, other);
}
Tensor gcd_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::gcd">(out, self, other);
}

Tensor lcm(const Tensor& self, const Tensor& other) { return call_boxed<"aten::lcm">(self, other); }
Tensor lcm_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::lcm_">(self, other);
}
Tensor lcm_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::lcm">(out, self, other);
}

Tensor nextafter(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::nextafter">(self, other);
}
Tensor nextafter_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::nextafter_">(self, other);
}
Tensor nextafter_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::nextafter">(out, self, other);
}

std::tuple<Tensor, Tensor> frexp(const Tensor& self) {
  return call_boxed<"aten::frexp.Tensor", std::tuple<Tensor, Tensor>>(self);
}

bool is_nonzero(const Tensor& self) { return call_boxed<"aten::is_nonzero", bool>(self); }

DType result_type(const Tensor& tensor, const Tensor& other) {
  return call_boxed<"aten::result_type.Tensor", DType>(tensor, other);
}

DType result_type(const Tensor& tensor, const Scalar& other) {
  return call_boxed<"aten::result_type.Scalar", DType>(tensor, other);
}

DType result_type(const Scalar& scalar, const Tensor& tensor) {
  return call_boxed<"aten::result_type.Scalar_Tensor", DType>(scalar, tensor);
}

DType result_type(const Scalar& scalar1, const Scalar& scalar2) {
  return call_boxed<"aten::result_type.Scalar_Scalar", DType>(scalar1, scalar2);
}

}  // namespace strata
