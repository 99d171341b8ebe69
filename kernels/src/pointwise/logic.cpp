// Comparisons, logic on truth values and on bits, and choosing between values.
#include "pointwise/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pointwise/logic.cpp"
#include "simd/simd.h"
// These are compiled for each target.
#include "pointwise/block_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

template <class V>
HWY_INLINE auto is_zero(V x) {
  return x == vec::splat(x, 0);
}

template <class V>
HWY_INLINE auto is_finite(V x) {
  return is_zero(x - x);  // NOLINT(misc-redundant-expression): infinities and NaN give NaN.
}

void eq_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return a == b; });
}

void ne_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return vec::differs(a, b); });
}

void lt_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return a < b; });
}

void le_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return vec::at_most(a, b); });
}

void gt_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return a > b; });
}

void ge_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return vec::at_most(b, a); });
}

void isnan_loop(const Block& block) {
  map_numbers<1>(block, [](auto x) HWY_ATTR { return vec::differs(x, x); });
}

void isinf_loop(const Block& block) {
  map_numbers<1>(block,
                 [](auto x) HWY_ATTR { return hn::Not(hn::Or(is_finite(x), vec::differs(x, x))); });
}

void isfinite_loop(const Block& block) {
  map_numbers<1>(block, [](auto x) HWY_ATTR { return is_finite(x); });
}

void logical_not_loop(const Block& block) {
  map_numbers<1>(block, [](auto x) HWY_ATTR { return is_zero(x); });
}

void logical_and_loop(const Block& block) {
  map_numbers<2>(block,
                 [](auto a, auto b) HWY_ATTR { return hn::Not(hn::Or(is_zero(a), is_zero(b))); });
}

void logical_or_loop(const Block& block) {
  map_numbers<2>(block,
                 [](auto a, auto b) HWY_ATTR { return hn::Not(hn::And(is_zero(a), is_zero(b))); });
}

void logical_xor_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return hn::Xor(is_zero(a), is_zero(b)); });
}

void bitwise_not_loop(const Block& block) {
  if (block.dtype == DType::boolean) {
    logical_not_loop(block);
  } else {
    map_integers<1>(block, [](auto x) HWY_ATTR { return hn::Not(x); });
  }
}

void bitwise_and_loop(const Block& block) {
  map_integers<2>(block, [](auto a, auto b) HWY_ATTR { return a & b; });
}

void bitwise_or_loop(const Block& block) {
  map_integers<2>(block, [](auto a, auto b) HWY_ATTR { return a | b; });
}

void bitwise_xor_loop(const Block& block) {
  map_integers<2>(block, [](auto a, auto b) HWY_ATTR { return a ^ b; });
}

void where_loop(const Block& block) {
  map_numbers<3>(block, [](auto condition, auto a, auto b)
                            HWY_ATTR { return hn::IfThenElse(is_zero(condition), b, a); });
}

void masked_fill_loop(const Block& block) {
  map_numbers<3>(block, [](auto x, auto mask, auto value)
                            HWY_ATTR { return hn::IfThenElse(is_zero(mask), x, value); });
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

void cpu::register_logic_loops(Library& lib) {
  register_loop(lib, "eq", STRATA_LOOP(eq_loop));
  register_loop(lib, "ne", STRATA_LOOP(ne_loop));
  register_loop(lib, "lt", STRATA_LOOP(lt_loop));
  register_loop(lib, "le", STRATA_LOOP(le_loop));
  register_loop(lib, "gt", STRATA_LOOP(gt_loop));
  register_loop(lib, "ge", STRATA_LOOP(ge_loop));
  register_loop(lib, "isnan", STRATA_LOOP(isnan_loop));
  register_loop(lib, "isinf", STRATA_LOOP(isinf_loop));
  register_loop(lib, "isfinite", STRATA_LOOP(isfinite_loop));
  register_loop(lib, "logical_not", STRATA_LOOP(logical_not_loop));
  register_loop(lib, "logical_and", STRATA_LOOP(logical_and_loop));
  register_loop(lib, "logical_or", STRATA_LOOP(logical_or_loop));
  register_loop(lib, "logical_xor", STRATA_LOOP(logical_xor_loop));
  register_loop(lib, "bitwise_not", STRATA_LOOP(bitwise_not_loop));
  register_loop(lib, "bitwise_and", STRATA_LOOP(bitwise_and_loop));
  register_loop(lib, "bitwise_or", STRATA_LOOP(bitwise_or_loop));
  register_loop(lib, "bitwise_xor", STRATA_LOOP(bitwise_xor_loop));
  register_loop(lib, "where", STRATA_LOOP(where_loop));
  register_loop(lib, "masked_fill", STRATA_LOOP(masked_fill_loop));
}

}  // namespace strata
#endif
