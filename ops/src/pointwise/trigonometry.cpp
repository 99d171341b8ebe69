// The circular and hyperbolic functions and their inverses. `tanh` is among the activations.
#include <strata/kernels/pointwise.h>

#include <numbers>

#include "families/pointwise.h"
#include "support/precision.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pointwise/trigonometry.cpp"
#include "cpu/simd.h"
// These are compiled for each target.
#include "cpu/block_loop-inl.h"
#include "cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

void sin_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return vec::sin(x); });
}

void cos_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return vec::cos(x); });
}

void tan_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return vec::tan(x); });
}

void asin_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return vec::asin(x); });
}

void acos_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return vec::acos(x); });
}

void atan_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return vec::atan(x); });
}

void atan2_loop(const Block& block) {
  map_floats<2>(block, [](auto y, auto x) HWY_ATTR { return vec::atan2(y, x); });
}

// SLEEF's hyperbolic functions overflow before their results do, so these are our own.

/// `usual`, but e^x / 2 where e^-x is lost in that. It stays finite for longer than e^x does.
template <class V>
HWY_INLINE V or_half_exp(V usual, V x) {
  const auto is_large = x > vec::splat(x, 40);
  if (hn::AllFalse(hn::DFromV<V>(), is_large)) {
    return usual;
  }
  const V half = vec::splat(x, 0.5);
  const V root = vec::exp(half * x);
  return hn::IfThenElse(is_large, half * root * root, usual);
}

void sinh_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR {
    const auto grown = vec::expm1(hn::Abs(x));
    const auto usual = vec::splat(x, 0.5) * (grown + (grown / (grown + vec::splat(x, 1))));
    return hn::CopySign(or_half_exp(usual, hn::Abs(x)), x);
  });
}

void cosh_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR {
    const auto half = vec::splat(x, 0.5);
    const auto grown = vec::exp(hn::Abs(x));
    return or_half_exp(hn::MulAdd(half, grown, half / grown), hn::Abs(x));
  });
}

/// `log1p(excess)`, where `1 + excess` tends to `2 * x` but overflows on the way there.
template <class V>
HWY_INLINE V log_towards_twice(V x, V excess) {
  const auto is_huge = x > vec::splat(x, 0x1p60);
  return vec::log1p(hn::IfThenElse(is_huge, x, excess)) +
         hn::IfThenElseZero(is_huge, vec::splat(x, std::numbers::ln2));
}

void asinh_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR {
    const auto one = vec::splat(x, 1);
    const auto excess = hn::Abs(x) + (x * x / (one + hn::Sqrt(hn::MulAdd(x, x, one))));
    return hn::CopySign(log_towards_twice(hn::Abs(x), excess), x);
  });
}

void acosh_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR {
    const auto one = vec::splat(x, 1);
    const auto excess = (x - one) + hn::Sqrt((x - one) * (x + one));
    return hn::IfThenElse(x < one, hn::NaN(hn::DFromV<decltype(x)>()),
                          log_towards_twice(x, excess));
  });
}

void atanh_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR {
    const auto size = hn::Abs(x);
    const auto twice = vec::log1p((size + size) / (vec::splat(x, 1) - size));
    return hn::CopySign(vec::splat(x, 0.5) * twice, x);
  });
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {
namespace {

// Slopes are worked out in float32 for the half types, whose squares soon overflow or cancel.
Tensor squared(const Tensor& x) { return square(widen(x)); }

/// `1 - x^2`, without cancelling near 1.
Tensor one_less_square(const Tensor& x) {
  const Tensor wide = widen(x);
  return (1 - wide) * (1 + wide);
}

/// The root of a sum of squares, which need not fit the dtype themselves.
Tensor radius(const Tensor& x, const Tensor& y) { return call<"aten::hypot">(x, y); }

/// `grad` times the derivative of an angle by one coordinate, given the other. It is 0 at the
/// origin.
Tensor turning_gradient(const Tensor& grad, const Tensor& moved, const Tensor& lever) {
  const auto wide = [&](const Tensor& x) { return widen(to(x, grad.dtype())); };
  const Tensor arm = wide(lever);
  const Tensor length = radius(wide(moved), arm);
  return where(length == 0, 0, grad * (arm / length) / length);
}

Tensor acosh_vjp(const Tensor& grad, const Tensor& x) {
  // Both roots are taken of `|x|`, so that the slope is that of `1 / sqrt(x^2 - 1)` everywhere.
  const Tensor size = abs(widen(x));
  return grad * rsqrt(size - 1) * rsqrt(size + 1);
}

void define_circular(Library& lib) {
  define_pointwise(lib, "sin(Tensor self) -> Tensor", real_function(STRATA_LOOP(sin_loop)))
      .vjp([](const Tensor& grad, const Tensor& x) { return grad * cos(x); });
  define_pointwise(lib, "cos(Tensor self) -> Tensor", real_function(STRATA_LOOP(cos_loop)))
      .vjp([](const Tensor& grad, const Tensor& x) { return grad * -sin(x); });
  define_pointwise(lib, "tan(Tensor self) -> Tensor", real_function(STRATA_LOOP(tan_loop)))
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Result& y) { return grad * (1 + squared(y)); });

  define_pointwise(lib, "asin(Tensor self) -> Tensor", real_function(STRATA_LOOP(asin_loop)))
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad * rsqrt(one_less_square(x)); });
  define_pointwise(lib, "acos(Tensor self) -> Tensor", real_function(STRATA_LOOP(acos_loop)))
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad * -rsqrt(one_less_square(x)); });
  define_pointwise(lib, "atan(Tensor self) -> Tensor", real_function(STRATA_LOOP(atan_loop)))
      .vjp([](const Tensor& grad, const Tensor& x) { return grad / (1 + squared(x)); });
  define_pointwise(lib, "atan2(Tensor self, Tensor other) -> Tensor",
                   real_function(STRATA_LOOP(atan2_loop)))
      .vjp(per_argument([](const Tensor& grad, const Tensor& y,
                           const Tensor& x) { return turning_gradient(grad, y, x); },
                        [](const Tensor& grad, const Tensor& y, const Tensor& x) {
                          return -turning_gradient(grad, x, y);
                        }));
}

void define_hyperbolic(Library& lib) {
  define_pointwise(lib, "sinh(Tensor self) -> Tensor", real_function(STRATA_LOOP(sinh_loop)))
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad * cosh(widen(x)); });
  define_pointwise(lib, "cosh(Tensor self) -> Tensor", real_function(STRATA_LOOP(cosh_loop)))
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad * sinh(widen(x)); });

  define_pointwise(lib, "asinh(Tensor self) -> Tensor", real_function(STRATA_LOOP(asinh_loop)))
      .vjp([](const Tensor& grad, const Tensor& x) {
        return grad / radius(widen(x), new_ones(x, {}));
      });
  define_pointwise(lib, "acosh(Tensor self) -> Tensor", real_function(STRATA_LOOP(acosh_loop)))
      .vjp(acosh_vjp);
  define_pointwise(lib, "atanh(Tensor self) -> Tensor", real_function(STRATA_LOOP(atanh_loop)))
      .vjp([](const Tensor& grad, const Tensor& x) { return grad / one_less_square(x); });
}

}  // namespace

void define_trigonometric_ops(Builtins& libs) {
  define_circular(libs.aten);
  define_hyperbolic(libs.aten);
}

}  // namespace strata
#endif
