// Rounding to whole numbers and to decimal places.
#include <cmath>

#include "pointwise/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pointwise/rounding.cpp"
#include "simd/simd.h"
// These are compiled for each target.
#include "pointwise/block_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

/// Integers are whole already.
template <class F>
HWY_INLINE void map_to_whole(const Block& block, F formula) {
  if (is_floating(block.dtype)) {
    // On the baseline, Highway loses the sign of a zero.
    map_floats<1>(block, [=](auto x) HWY_ATTR { return hn::CopySign(formula(x), x); });
  } else {
    map_integers<1>(block, [](auto x) HWY_ATTR { return x; });
  }
}

void ceil_loop(const Block& block) {
  map_to_whole(block, [](auto x) HWY_ATTR { return hn::Ceil(x); });
}

void floor_loop(const Block& block) {
  map_to_whole(block, [](auto x) HWY_ATTR { return hn::Floor(x); });
}

void trunc_loop(const Block& block) {
  map_to_whole(block, [](auto x) HWY_ATTR { return hn::Trunc(x); });
}

void round_loop(const Block& block) {
  map_to_whole(block, [](auto x) HWY_ATTR { return hn::Round(x); });
}

void round_decimals_loop(const Block& block) {
  const double decimals = number_at(block, 1);
  const double power = std::pow(10, std::abs(decimals));
  map_floats<1>(block, [=](auto x) HWY_ATTR {
    // Powers of ten are exact, and their reciprocals are not.
    const auto scale = vec::splat(x, power);
    const auto whole = hn::Round(decimals < 0 ? x / scale : x * scale);
    const auto rounded = hn::IfThenElse(whole == vec::splat(x, 0), whole,
                                        decimals < 0 ? whole * scale : whole / scale);
    // What overflows when scaled has no digits that far down.
    return hn::IfThenElse(hn::Abs(whole) < vec::splat(x, INFINITY), rounded, x);
  });
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

void cpu::register_rounding_loops(Library& lib) {
  register_loop(lib, "ceil", STRATA_LOOP(ceil_loop));
  register_loop(lib, "floor", STRATA_LOOP(floor_loop));
  register_loop(lib, "trunc", STRATA_LOOP(trunc_loop));
  register_loop(lib, "round.default", STRATA_LOOP(round_loop));
  register_loop(lib, "round.decimals", STRATA_LOOP(round_decimals_loop));
}

}  // namespace strata
#endif
