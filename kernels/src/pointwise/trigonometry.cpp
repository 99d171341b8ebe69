// The circular and hyperbolic functions and their inverses. `tanh` is among the activations.
#include <numbers>

#include "pointwise/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pointwise/trigonometry.cpp"
#include "simd/simd.h"
// These are compiled for each target.
#include "pointwise/block_loop-inl.h"
#include "simd/vector_math-inl.h"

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

void cpu::register_trigonometric_loops(Library& lib) {
  register_loop(lib, "sin", STRATA_LOOP(sin_loop));
  register_loop(lib, "cos", STRATA_LOOP(cos_loop));
  register_loop(lib, "tan", STRATA_LOOP(tan_loop));
  register_loop(lib, "asin", STRATA_LOOP(asin_loop));
  register_loop(lib, "acos", STRATA_LOOP(acos_loop));
  register_loop(lib, "atan", STRATA_LOOP(atan_loop));
  register_loop(lib, "atan2", STRATA_LOOP(atan2_loop));
  register_loop(lib, "sinh", STRATA_LOOP(sinh_loop));
  register_loop(lib, "cosh", STRATA_LOOP(cosh_loop));
  register_loop(lib, "asinh", STRATA_LOOP(asinh_loop));
  register_loop(lib, "acosh", STRATA_LOOP(acosh_loop));
  register_loop(lib, "atanh", STRATA_LOOP(atanh_loop));
}

}  // namespace strata
#endif
