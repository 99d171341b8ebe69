// Pointwise functions that are short formulas in others.
#include <strata/core/promotion.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/special.h>
#include <strata/kernels/views.h>

#include <cmath>
#include <numbers>

#include "builtin.h"
#include "families/derived.h"
#include "support/checks.h"
#include "support/precision.h"

namespace strata {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

/// The dtype of a function whose operands promote to `promoted`, and whose values are not whole.
DType inexact_dtype(DType promoted) { return is_inexact(promoted) ? promoted : default_dtype; }

/// `formula` is given no integers and no half types.
OpBuilder<Op> define_formula(Library& lib, std::string_view name,
                             Tensor (*formula)(const Tensor&)) {
  return lib.define(fmt::format("{}(Tensor self) -> Tensor", name))
      .tag(Tag::pointwise)
      .composite([formula](const Tensor& self) {
        const DType dtype = inexact_dtype(self.dtype());
        return to(formula(widen(to(self, dtype))), dtype);
      });
}

/// Defines a product with a constant. `mul` rounds once, so half types need no cast.
OpBuilder<Op> define_scaling(Library& lib, std::string_view name, double factor) {
  return lib.define(fmt::format("{}(Tensor self) -> Tensor", name))
      .tag(Tag::pointwise)
      .composite([factor](const Tensor& self) {
        require_real(self.dtype(), "self");
        return self * factor;
      });
}

/// Near 0 the derivative of the quotient is a difference of two terms that each grow as `1 / x`, so
/// the Taylor series stands in for it there.
Tensor sinc_formula(const Tensor& x) {
  const Tensor is_near = abs(x) < 0.25;
  const Tensor squared = square(where(is_near, x, 0) * pi);
  const int terms = to_real(x.dtype()) == DType::float64 ? 9 : 5;
  const auto coefficient = [](int k) { return (k % 2 == 0 ? 1 : -1) / std::tgamma((2 * k) + 2); };
  Tensor series = squared * coefficient(terms);
  for (int k = terms - 1; k > 0; --k) {
    series = squared * (series + coefficient(k));
  }
  // Whole periods come off exactly, which they would not after a product with pi.
  const Tensor far = where(is_near, 1, x);
  const Tensor reduced =
      is_complex(x.dtype()) ? complex(fmod(real(far), 2), imag(far)) : fmod(far, 2);
  return where(is_near, series + 1, sin(reduced * pi) / pi / far);
}

Tensor entropy_formula(const Tensor& x) { return where(x < 0, -INFINITY, -xlogy(x, x)); }

Tensor logit_composite(const Tensor& self, std::optional<double> eps) {
  require_real(self.dtype(), "self");
  const DType dtype = inexact_dtype(self.dtype());
  Tensor p = widen(to(self, dtype));
  if (eps && *eps >= 0) {
    p = where(p < *eps, *eps, clamp_max(p, 1 - *eps));
  }
  return to(log(p / (1 - p)), dtype);
}

/// `self * logarithm(other)`, where `root` is the number whose logarithm is 0.
Tensor times_logarithm(const Tensor& self, const Tensor& other, double root) {
  const DType dtype = inexact_dtype(promoted_dtype(self.spec(), other.spec()));
  const Tensor x = widen(to(self, dtype));
  // The logarithm of a number would be float32, whatever its dtype. That of a copy is not.
  const Tensor y = widen(other.dim() == 0 ? to_copy(other, dtype) : to(other, dtype));
  const Tensor harmless = where((x == 0) & ((y <= root - 1) | isinf(y)), root, y);
  return to(x * (root == 1 ? log(harmless) : log1p(harmless)), dtype);
}

Tensor xlogy_composite(const Tensor& self, const Tensor& other) {
  return times_logarithm(self, other, 1);
}

Tensor xlog1py_composite(const Tensor& self, const Tensor& other) {
  return times_logarithm(self, other, 0);
}

Tensor logaddexp2_composite(const Tensor& self, const Tensor& other) {
  const DType dtype = promoted_dtype(self.spec(), other.spec());
  require_floating(dtype, "self");
  return to(logaddexp(widen(to(self, dtype)) * ln2, widen(to(other, dtype)) * ln2) / ln2, dtype);
}

Tensor ldexp_composite(const Tensor& self, const Tensor& other) {
  const DType dtype = inexact_dtype(promoted_dtype(self.spec(), other.spec()));
  // In float64 and in two steps, so that a power that alone would overflow has room.
  const Tensor exponent = to_copy(other, promote_types(other.dtype(), DType::float64));
  const Tensor first = clamp(trunc(real(detach(exponent)) / 2), -1000, 1000);
  return to(to_double(self) * pow(2, first) * pow(2, exponent - first), dtype);
}

Tensor float_power_composite(const Tensor& self, const Tensor& exponent) {
  const DType dtype = promote_types(promote_types(self.dtype(), exponent.dtype()), DType::float64);
  return pow(to_copy(self, dtype), to_copy(exponent, dtype));
}

Tensor frac_composite(const Tensor& self) {
  require_floating(self.dtype(), "self");
  return self - trunc(self);
}

Tensor signbit_composite(const Tensor& self) {
  return call<"aten::copysign.Tensor">(ones_like(self), detach(self)) < 0;
}

Tensor isposinf_composite(const Tensor& self) { return isinf(self) & (self > 0); }
Tensor isneginf_composite(const Tensor& self) { return isinf(self) & (self < 0); }

// Unlike `maximum` and `minimum`, these pass over a NaN.
Tensor fmax_composite(const Tensor& self, const Tensor& other) {
  return where(isnan(other), self, where(isnan(self), other, maximum(self, other)));
}
Tensor fmin_composite(const Tensor& self, const Tensor& other) {
  return where(isnan(other), self, where(isnan(self), other, minimum(self, other)));
}

Tensor heaviside_composite(const Tensor& self, const Tensor& values) {
  require_same_dtype({"self", self.spec()}, {"values", values.spec()});
  return where(self == 0, values, self > 0);
}

Tensor isclose_composite(const Tensor& self, const Tensor& other, double rtol, double atol,
                         bool equal_nan) {
  require_same_dtype({"self", self.spec()}, {"other", other.spec()});
  if (rtol < 0 || atol < 0) {
    throw ValueError("arguments 'rtol' and 'atol' are {} and {}, but may not be negative", rtol,
                     atol);
  }
  const Tensor wanted = to(other, inexact_dtype(other.dtype()));
  const Tensor error = abs(to(self, wanted.dtype()) - wanted);
  Tensor is_close = self == other;
  if (rtol != 0 || atol != 0) {
    is_close = is_close | (isfinite(error) & (error <= atol + abs(wanted * rtol)));
  }
  return equal_nan ? is_close | (isnan(self) & isnan(other)) : is_close;
}

void define_logarithms(Library& lib) {
  define_assigning_form(lib, lib.define("logit(Tensor self, float? eps=None) -> Tensor")
                                 .composite(logit_composite)
                                 .tag(Tag::pointwise));
  define_assigning_form(lib, lib.define("xlogy.Tensor(Tensor self, Tensor other) -> Tensor")
                                 .composite(xlogy_composite)
                                 .tag(Tag::pointwise));
  define_forwarder(lib, "xlogy.Scalar_Self(Scalar self, Tensor other) -> Tensor", "xlogy.Tensor");
  define_forwarder(lib, "xlogy.Scalar_Other(Tensor self, Scalar other) -> Tensor", "xlogy.Tensor");
  define_forwarder(lib, "xlogy_.Scalar_Other(Tensor(a!) self, Scalar other) -> Tensor(a!)",
                   "xlogy_.Tensor");
  lib.define("special_xlog1py(Tensor self, Tensor other) -> Tensor")
      .composite(xlog1py_composite)
      .tag(Tag::pointwise);
  define_forwarder(lib, "special_xlog1py.self_scalar(Scalar self, Tensor other) -> Tensor",
                   "special_xlog1py");
  define_forwarder(lib, "special_xlog1py.other_scalar(Tensor self, Scalar other) -> Tensor",
                   "special_xlog1py");
  lib.define("logaddexp2(Tensor self, Tensor other) -> Tensor")
      .composite(logaddexp2_composite)
      .tag(Tag::pointwise);
  define_formula(lib, "special_entr", entropy_formula);
}

void define_tests(Library& lib) {
  for (const OpBuilder<Op>& test :
       {lib.define("signbit(Tensor self) -> Tensor").composite(signbit_composite),
        lib.define("isposinf(Tensor self) -> Tensor").composite(isposinf_composite),
        lib.define("isneginf(Tensor self) -> Tensor").composite(isneginf_composite),
        lib.define("isclose(Tensor self, Tensor other, float rtol=1e-05, float atol=1e-08, bool "
                   "equal_nan=False) -> Tensor")
            .composite(isclose_composite)}) {
    test.tag(Tag::pointwise).tag(Tag::non_differentiable);
  }
}

}  // namespace

void define_formula_ops(Builtins& libs) {
  Library& lib = libs.aten;
  for (const Op& op : {
           define_formula(lib, "exp2", [](const Tensor& x) { return pow(2, x); }),
           define_scaling(lib, "deg2rad", pi / 180),
           define_scaling(lib, "rad2deg", 180 / pi),
           define_formula(lib, "sinc", sinc_formula),
           lib.define("frac(Tensor self) -> Tensor").composite(frac_composite).tag(Tag::pointwise),
           lib.define("heaviside(Tensor self, Tensor values) -> Tensor")
               .composite(heaviside_composite)
               .tag(Tag::pointwise),
       }) {
    define_assigning_form(lib, op);
  }
  define_formula(lib, "special_ndtr",
                 [](const Tensor& x) { return erfc(x / -std::numbers::sqrt2) / 2; });
  lib.define("fmax(Tensor self, Tensor other) -> Tensor")
      .composite(fmax_composite)
      .tag(Tag::pointwise);
  lib.define("fmin(Tensor self, Tensor other) -> Tensor")
      .composite(fmin_composite)
      .tag(Tag::pointwise);
  lib.define("ldexp.Tensor(Tensor self, Tensor other) -> Tensor")
      .composite(ldexp_composite)
      .tag(Tag::pointwise);
  lib.define("float_power.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor")
      .composite(float_power_composite)
      .tag(Tag::pointwise);
  define_forwarder(lib, "float_power.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor",
                   "float_power.Tensor_Tensor");
  define_forwarder(lib, "float_power.Scalar(Scalar self, Tensor exponent) -> Tensor",
                   "float_power.Tensor_Tensor");
  define_logarithms(lib);
  define_tests(lib);
}

Tensor logit(const Tensor& self, std::optional<double> eps) {
  return call<"aten::logit">(self, eps);
}
Tensor xlogy(const Tensor& self, const Tensor& other) {
  return call<"aten::xlogy.Tensor">(self, other);
}

}  // namespace strata
