// Quotients and remainders.
#include <cmath>
#include <limits>

#include "pointwise/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pointwise/division.cpp"
#include "simd/simd.h"
// These are compiled for each target.
#include "pointwise/block_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

struct Division {
  int64_t quotient;
  int64_t remainder;
};

/// Every division of integers comes here, since two cases would trap.
Division divide(int64_t a, int64_t b, bool floors) {
  if (b == 0) {
    throw ValueError("argument 'other' holds a zero, which integers cannot be divided by");
  }
  if (b == -1) {  // The lowest int64 wraps to itself.
    return {static_cast<int64_t>(0 - static_cast<uint64_t>(a)), 0};
  }
  const bool overshoots = floors && a % b != 0 && (a < 0) != (b < 0);
  return {(a / b) - (overshoots ? 1 : 0), (a % b) + (overshoots ? b : 0)};
}

/// `std::fmod`, which is exact.
template <class V>
HWY_INLINE V truncated_remainder(V a, V b) {
#if HWY_NATIVE_FMA
  // While the quotient is a small integer, rounding makes it at most one too large, and a fused
  // product leaves nothing to round.
  constexpr auto small = 1 / std::numeric_limits<vec::Lane<V>>::epsilon();
  const V x = hn::Abs(a);
  const V y = hn::Abs(b);
  const V quotient = hn::Trunc(x / y);
  if (hn::AllFalse(hn::DFromV<V>(), quotient >= vec::splat(a, small))) {
    const V rest = hn::IfThenElse(x < y, x, hn::NegMulAdd(quotient, y, x));
    return hn::CopySign(hn::IfThenElse(rest < vec::splat(a, 0), rest + y, rest), a);
  }
#endif
  for (size_t i = 0; i != hn::MaxLanes(hn::DFromV<V>()); ++i) {
    a = hn::InsertLane(a, i, std::fmod(hn::ExtractLane(a, i), hn::ExtractLane(b, i)));
  }
  return a;
}

/// Where the truncated quotient that left `rest` is one more than the floored one.
template <class V>
HWY_INLINE auto overshoots(V rest, V b) {
  const V zero = vec::splat(b, 0);
  return hn::Or(hn::And(rest<zero, b> zero), hn::And(rest > zero, b < zero));
}

// Not `floor(a / b)`, whose rounding can cross an integer: 1 / 0.1 floors to 9.
template <class V>
HWY_INLINE V floored_quotient(V a, V b) {
  const V zero = vec::splat(a, 0);
  const V one = vec::splat(a, 1);
  const V rest = truncated_remainder(a, b);
  const V nearly_whole = ((a - rest) / b) - hn::IfThenElseZero(overshoots(rest, b), one);
  const V below = hn::Floor(nearly_whole);
  const V whole = hn::IfThenElse(nearly_whole - below > vec::splat(a, 0.5), below + one, below);
  return hn::IfThenElse(b == zero, a / b, hn::CopySign(whole, a / b));
}

void div_loop(const Block& block) {
  const bool floors = block.option == "floor";
  if (block.option.empty()) {
    map_floats<2>(block, [](auto a, auto b) HWY_ATTR { return a / b; });
  } else if (!is_floating(block.dtype)) {
    map_pairs<int64_t>(block, [=](int64_t a, int64_t b) { return divide(a, b, floors).quotient; });
  } else if (floors) {
    map_floats<2>(block, [](auto a, auto b) HWY_ATTR { return floored_quotient(a, b); });
  } else {
    map_floats<2>(block, [](auto a, auto b) HWY_ATTR { return hn::Trunc(a / b); });
  }
}

void map_remainders(const Block& block, bool floors) {
  if (is_floating(block.dtype)) {
    map_floats<2>(block, [=](auto a, auto b) HWY_ATTR {
      const auto rest = truncated_remainder(a, b);
      return floors ? hn::IfThenElse(overshoots(rest, b), rest + b, rest) : rest;
    });
  } else {
    map_pairs<int64_t>(block, [=](int64_t a, int64_t b) { return divide(a, b, floors).remainder; });
  }
}

void remainder_loop(const Block& block) { map_remainders(block, true); }
void fmod_loop(const Block& block) { map_remainders(block, false); }

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

void cpu::register_division_loops(Library& lib) {
  register_loop(lib, "div", STRATA_LOOP(div_loop), Throws::on_integers);
  register_loop(lib, "remainder", STRATA_LOOP(remainder_loop), Throws::on_integers);
  register_loop(lib, "fmod", STRATA_LOOP(fmod_loop), Throws::on_integers);
}

}  // namespace strata
#endif
