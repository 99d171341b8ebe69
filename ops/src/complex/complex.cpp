// Making complex numbers, and taking them apart.
#include <strata/kernels/complex.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include <numbers>

#include "families/derived.h"
#include "families/pointwise.h"
#include "functions/boxed_call.h"
#include "support/checks.h"
#include "support/conjugate.h"

namespace strata {
namespace {

void check_parts(NamedSpec a, NamedSpec b) {
  require_wide_floating(a);
  require_same_dtype(a, b);
}

DType from_parts_dtype(const PointwiseCall& call) {
  check_parts({"real", call.args[0].as<Tensor>().spec()},
              {"imag", call.args[1].as<Tensor>().spec()});
  return to_complex(call.promoted);
}

DType only_complex(const PointwiseCall& call) {
  if (!is_complex(call.promoted)) {
    call.refuse(0, "complex");
  }
  return call.promoted;
}

Tensor polar_composite(const Tensor& abs, const Tensor& angle) {
  check_parts({"abs", abs.spec()}, {"angle", angle.spec()});
  return complex(abs * cos(angle), abs * sin(angle));
}

Tensor conj_composite(const Tensor& self) {
  return is_complex(self.dtype()) ? call<"aten::_conj_physical">(self) : alias(self);
}

Tensor adjoint_composite(const Tensor& self) { return conjugated(self.mT()); }

Tensor angle_composite(const Tensor& self) {
  if (is_complex(self.dtype())) {
    return atan2(imag(self), real(self));
  }
  // A NaN stays, and the gradient is 0.
  const Tensor x = is_floating(self.dtype()) ? self : to(self, default_dtype);
  return where(isnan(x), trunc(x), to(x < 0, x.dtype()) * std::numbers::pi);
}

Tensor sgn_composite(const Tensor& self) {
  if (!is_complex(self.dtype())) {
    return sign(self);
  }
  const Tensor is_zero = self == 0;
  const Tensor apart = where(is_zero, 1, self);
  return where(is_zero, 0, apart / abs(apart));
}

Tensor isreal_composite(const Tensor& self) {
  return is_complex(self.dtype()) ? imag(self) == 0 : ones_like(self, DType::boolean);
}

void define_parts(Library& lib) {
  lib.define("real(Tensor(a) self) -> Tensor(a)").composite([](const Tensor& self) {
    return is_complex(self.dtype()) ? select(view_as_real(self), -1, 0) : alias(self);
  });
  lib.define("imag(Tensor(a) self) -> Tensor(a)").composite([](const Tensor& self) {
    return select(view_as_real(self), -1, 1);
  });
  define_pointwise(lib, "complex(Tensor real, Tensor imag) -> Tensor",
                   {.dtype = from_parts_dtype, .complex = OnComplex::takes})
      .vjp(per_argument([](const Tensor& grad) { return real(grad); },
                        [](const Tensor& grad) { return imag(grad); }));
  lib.define("polar(Tensor abs, Tensor angle) -> Tensor")
      .composite(polar_composite)
      .tag(Tag::pointwise);
  lib.define("angle(Tensor self) -> Tensor").composite(angle_composite).tag(Tag::pointwise);
  define_assigning_form(
      lib, lib.define("sgn(Tensor self) -> Tensor").composite(sgn_composite).tag(Tag::pointwise));
  lib.define("isreal(Tensor self) -> Tensor")
      .composite(isreal_composite)
      .tag(Tag::pointwise)
      .tag(Tag::non_differentiable);
}

// PyTorch puts a conjugation off, and marks the view. Here it is done at once.
void define_conjugates(Library& lib) {
  define_pointwise(lib, "_conj_physical(Tensor self) -> Tensor",
                   {.dtype = only_complex, .complex = OnComplex::takes})
      .vjp([](const Tensor& grad) { return conj(grad); });
  lib.define("conj(Tensor(a) self) -> Tensor(a)").composite(conj_composite);
  define_synonym(lib, "_conj", "conj");
  define_assigning_form(lib,
                        lib.define("conj_physical(Tensor self) -> Tensor").composite(conjugated));
  define_synonym(lib, "resolve_conj", "alias");
  define_synonym(lib, "resolve_neg", "alias");

  lib.define("mH(Tensor(a) self) -> Tensor(a)").composite(adjoint_composite);
  define_synonym(lib, "adjoint", "mH");
  lib.define("matrix_H(Tensor(a) self) -> Tensor(a)").composite([](const Tensor& self) {
    if (self.dim() != 0) {
      require_rank({"self", self.spec()}, 2);
    }
    return adjoint_composite(self);
  });
  lib.define("vdot(Tensor self, Tensor other) -> Tensor")
      .composite(
          [](const Tensor& self, const Tensor& other) { return dot(conjugated(self), other); });
}

}  // namespace

void define_complex_ops(Builtins& libs) {
  define_parts(libs.aten);
  define_conjugates(libs.aten);
}

Tensor complex(const Tensor& real, const Tensor& imag) { return call<"aten::complex">(real, imag); }
Tensor complex_out(const Tensor& out, const Tensor& real, const Tensor& imag) {
  return call_out<"aten::complex">(out, real, imag);
}
Tensor polar(const Tensor& abs, const Tensor& angle) { return call<"aten::polar">(abs, angle); }
Tensor polar_out(const Tensor& out, const Tensor& abs, const Tensor& angle) {
  return call_out<"aten::polar">(out, abs, angle);
}
Tensor real(const Tensor& self) { return call_boxed<"aten::real">(self); }
Tensor imag(const Tensor& self) { return call_boxed<"aten::imag">(self); }
Tensor conj(const Tensor& self) { return call_boxed<"aten::conj">(self); }
Tensor conj_physical(const Tensor& self) { return call_boxed<"aten::conj_physical">(self); }
Tensor conj_physical_(const Tensor& self) { return call_boxed<"aten::conj_physical_">(self); }
Tensor resolve_conj(const Tensor& self) { return call_boxed<"aten::resolve_conj">(self); }
Tensor resolve_neg(const Tensor& self) { return call_boxed<"aten::resolve_neg">(self); }
Tensor adjoint(const Tensor& self) { return call_boxed<"aten::adjoint">(self); }
Tensor mH(const Tensor& self) { return call_boxed<"aten::mH">(self); }
Tensor matrix_H(const Tensor& self) { return call_boxed<"aten::matrix_H">(self); }
Tensor angle(const Tensor& self) { return call_boxed<"aten::angle">(self); }
Tensor sgn(const Tensor& self) { return call_boxed<"aten::sgn">(self); }
Tensor sgn_(const Tensor& self) { return call_boxed<"aten::sgn_">(self); }
Tensor isreal(const Tensor& self) { return call_boxed<"aten::isreal">(self); }
Tensor angle_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::angle">(out, self);
}
Tensor sgn_out(const Tensor& out, const Tensor& self) { return call_out<"aten::sgn">(out, self); }
Tensor isreal_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::isreal">(out, self);
}
Tensor vdot(const Tensor& self, const Tensor& other) { return call<"aten::vdot">(self, other); }

Tensor Tensor::real() const { return strata::real(*this); }
Tensor Tensor::imag() const { return strata::imag(*this); }
Tensor Tensor::conj() const { return strata::conj(*this); }
Tensor Tensor::angle() const { return strata::angle(*this); }
Tensor Tensor::mH() const { return strata::mH(*this); }

}  // namespace strata
