// Powers, roots, exponentials, logarithms and the error function.
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>

#include <cmath>
#include <numbers>

#include "families/pointwise.h"
#include "support/conjugate.h"
#include "support/precision.h"

namespace strata {
namespace {

DType pow_of_number_dtype(const PointwiseCall& call) {
  const auto& exponent = call.args[1].as<Scalar>();
  const bool is_allowed =
      !exponent.is_integer() || is_inexact(call.promoted) ||
      (exponent.is_symbolic() ? expect(exponent.to_sym_int() >= 0) : exponent.word() >= 0);
  if (!is_allowed) {
    throw ValueError("argument 'exponent' is {}, but {} has no negative powers; pass a float",
                     exponent, call.promoted);
  }
  call.require_room(1);
  return call.promoted;
}

// x^0 is flat even at 0, where the formula gives 0 * inf.
Tensor base_vjp(const Tensor& grad, const Tensor& base, const Tensor& exponent) {
  // The power would multiply the rounding of `power - 1` by the logarithm of the base.
  const Tensor power = to_double(to(exponent, grad.dtype()));
  return where(power == 0, 0, grad * (power * pow(to(base, power.dtype()), power - 1)));
}

Tensor base_of_number_vjp(const Tensor& grad, const Tensor& base, const Scalar& exponent) {
  return exponent.is(0)
             ? zeros_like(grad)
             : grad * (offset_by(0, exponent) * pow(widen(base), offset_by(-1, exponent)));
}

Tensor is_natural(const Tensor& exponent) {
  return is_complex(exponent.dtype()) ? (real(exponent) >= 0) & isreal(exponent) : exponent >= 0;
}

// 0^y is flat for y >= 0, where the formula gives 0 * -inf.
Tensor exponent_vjp(const Tensor& grad, const Result& result, const Tensor& base,
                    const Tensor& exponent) {
  return grad *
         where((base == 0) & is_natural(exponent), 0, result * log(widen(to(base, grad.dtype()))));
}

Tensor exponent_of_number_vjp(const Tensor& grad, const Result& result, const Scalar& base,
                              const Tensor& exponent) {
  const Tensor slope = widen(result) * (is_complex(result.dtype())
                                            ? Scalar(std::log(base.to<std::complex<double>>()))
                                            : Scalar(std::log(base.to<double>())));
  return grad * (base.is(0) ? where(is_natural(exponent), 0, slope) : slope);
}

void define_powers(Library& lib) {
  define_pointwise(lib, "pow.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor",
                   {.dtype = not_bool,
                    .complex = OnComplex::holomorphic,
                    .in_place = true,
                    .in_place_overload = "Tensor"})
      .tag(Tag::autocast_wide)
      .vjp(per_argument(base_vjp, exponent_vjp));
  define_pointwise(lib, "pow.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor",
                   {.dtype = pow_of_number_dtype,
                    .complex = OnComplex::holomorphic,
                    .in_place = true,
                    .in_place_overload = "Scalar"})
      .tag(Tag::autocast_wide)
      .vjp(base_of_number_vjp);
  define_pointwise(lib, "pow.Scalar(Scalar self, Tensor exponent) -> Tensor",
                   {.dtype = not_bool, .complex = OnComplex::holomorphic})
      .tag(Tag::autocast_wide)
      .vjp(exponent_of_number_vjp);

  lib.define("square(Tensor self) -> Tensor")
      .composite([](const Tensor& self) { return pow(self, 2); })
      .tag(Tag::pointwise);
  lib.define("square_(Tensor(a!) self) -> Tensor(a!)")
      .composite([](const Tensor& self) { return pow_(self, 2); })
      .tag(Tag::pointwise);
}

}  // namespace

void define_elementary_ops(Builtins& libs) {
  Library& lib = libs.aten;
  define_powers(lib);

  define_pointwise(lib, "reciprocal(Tensor self) -> Tensor", analytic_function)
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Result& y) { return -widen(grad) * y * y; });
  define_pointwise(lib, "sqrt(Tensor self) -> Tensor", analytic_function)
      .vjp([](const Tensor& grad, const Result& y) { return grad / (2 * y); });
  define_pointwise(lib, "rsqrt(Tensor self) -> Tensor", analytic_function)
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Result& y) { return -0.5 * widen(grad) * y * y * y; });
  define_pointwise(lib, "exp(Tensor self) -> Tensor", analytic_function)
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Result& y) { return grad * y; });
  define_pointwise(lib, "log(Tensor self) -> Tensor", analytic_function)
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad / x; });
  define_pointwise(lib, "expm1(Tensor self) -> Tensor", analytic_function)
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad * exp(widen(x)); });
  define_pointwise(lib, "log1p(Tensor self) -> Tensor", analytic_function)
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad / (widen(x) + 1); });
  define_pointwise(lib, "log2(Tensor self) -> Tensor", analytic_function)
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Tensor& x) { return widen(grad) / std::numbers::ln2 / x; });
  define_pointwise(lib, "log10(Tensor self) -> Tensor", analytic_function)
      .tag(Tag::autocast_wide)
      .vjp(
          [](const Tensor& grad, const Tensor& x) { return widen(grad) / std::numbers::ln10 / x; });
  define_pointwise(lib, "erf(Tensor self) -> Tensor", real_function)
      .vjp([](const Tensor& grad, const Tensor& x) {
        return 2 * std::numbers::inv_sqrtpi * exp(-square(widen(x))) * grad;
      });
}

}  // namespace strata
