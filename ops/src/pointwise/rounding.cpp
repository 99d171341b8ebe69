// Rounding to whole numbers and to decimal places.
#include <cmath>

#include "families/pointwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pointwise/rounding.cpp"
#include "cpu/simd.h"
// These are compiled for each target.
#include "cpu/block_loop-inl.h"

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
namespace {

void define_rounding(Library& lib, std::string_view schema, cpu::BlockFunction loop,
                     SourceLocation where = {}) {
  define_pointwise(lib, schema, {.loop = loop, .dtype = not_bool, .in_place = true}, where)
      .vjp(zero_gradient, where);
}

}  // namespace

void define_rounding_ops(Builtins& libs) {
  Library& lib = libs.aten;
  define_rounding(lib, "ceil(Tensor self) -> Tensor", STRATA_LOOP(ceil_loop));
  define_rounding(lib, "floor(Tensor self) -> Tensor", STRATA_LOOP(floor_loop));
  define_rounding(lib, "trunc(Tensor self) -> Tensor", STRATA_LOOP(trunc_loop));
  define_rounding(lib, "round(Tensor self) -> Tensor", STRATA_LOOP(round_loop));
  define_pointwise(lib, "round.decimals(Tensor self, *, int decimals) -> Tensor",
                   {.loop = STRATA_LOOP(round_decimals_loop),
                    .dtype = only_floating,
                    .operands = 1,
                    .exact = 1,
                    .in_place = true})
      .vjp(zero_gradient);
}

}  // namespace strata
#endif
