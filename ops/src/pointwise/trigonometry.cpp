// The circular and hyperbolic functions and their inverses. `tanh` is among the activations.
#include <strata/kernels/pointwise.h>

#include <numbers>

#include "families/pointwise.h"
#include "support/precision.h"

namespace strata {
namespace {

// Slopes are worked out in float32 for the half types, whose squares soon overflow or cancel.
Tensor wide_square(const Tensor& x) { return square(widen(x)); }

/// `1 - x^2`, without cancelling near 1.
Tensor one_less_square(const Tensor& x) {
  const Tensor wide = widen(x);
  return (1 - wide) * (1 + wide);
}

/// The root of a sum of squares, which need not fit the dtype themselves.
Tensor safe_radius(const Tensor& x, const Tensor& y) { return call<"aten::hypot">(x, y); }

/// `grad` times the derivative of an angle by one coordinate, given the other. It is 0 at the
/// origin.
Tensor turning_gradient(const Tensor& grad, const Tensor& moved, const Tensor& lever) {
  const auto wide = [&](const Tensor& x) { return widen(to(x, grad.dtype())); };
  const Tensor arm = wide(lever);
  const Tensor length = safe_radius(wide(moved), arm);
  return where(length == 0, 0, grad * (arm / length) / length);
}

Tensor acosh_vjp(const Tensor& grad, const Tensor& x) {
  // Real roots are taken of `|x|`, so that the slope is that of `1 / sqrt(x^2 - 1)` everywhere.
  const Tensor size = is_complex(x.dtype()) ? x : abs(widen(x));
  return grad * rsqrt(size - 1) * rsqrt(size + 1);
}

void define_circular(Library& lib) {
  define_pointwise(lib, "sin(Tensor self) -> Tensor", analytic_function)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad * cos(x); });
  define_pointwise(lib, "cos(Tensor self) -> Tensor", analytic_function)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad * -sin(x); });
  define_pointwise(lib, "tan(Tensor self) -> Tensor", analytic_function)
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Result& y) { return grad * (1 + wide_square(y)); });

  define_pointwise(lib, "asin(Tensor self) -> Tensor", analytic_function)
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad * rsqrt(one_less_square(x)); });
  define_pointwise(lib, "acos(Tensor self) -> Tensor", analytic_function)
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad * -rsqrt(one_less_square(x)); });
  define_pointwise(lib, "atan(Tensor self) -> Tensor", analytic_function)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad / (1 + wide_square(x)); });
  define_pointwise(lib, "atan2(Tensor self, Tensor other) -> Tensor", real_function)
      .vjp(per_argument([](const Tensor& grad, const Tensor& y,
                           const Tensor& x) { return turning_gradient(grad, y, x); },
                        [](const Tensor& grad, const Tensor& y, const Tensor& x) {
                          return -turning_gradient(grad, x, y);
                        }));
}

void define_hyperbolic(Library& lib) {
  define_pointwise(lib, "sinh(Tensor self) -> Tensor", analytic_function)
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad * cosh(widen(x)); });
  define_pointwise(lib, "cosh(Tensor self) -> Tensor", analytic_function)
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad * sinh(widen(x)); });

  define_pointwise(lib, "asinh(Tensor self) -> Tensor", analytic_function)
      .vjp([](const Tensor& grad, const Tensor& x) {
        return is_complex(x.dtype()) ? grad * rsqrt(1 + square(x))
                                     : grad / safe_radius(widen(x), new_ones(x, {}));
      });
  define_pointwise(lib, "acosh(Tensor self) -> Tensor", analytic_function).vjp(acosh_vjp);
  define_pointwise(lib, "atanh(Tensor self) -> Tensor", analytic_function)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad / one_less_square(x); });
}

}  // namespace

void define_trigonometric_ops(Builtins& libs) {
  define_circular(libs.aten);
  define_hyperbolic(libs.aten);
}

}  // namespace strata
