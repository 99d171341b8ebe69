// Pointwise primitives that few programs spend their time in. Most work on one element at a time.
#include <cmath>

#include "pointwise/kernel.h"
#include "pointwise/special_math.h"
#include "special/boost_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pointwise/special_functions.cpp"
#include "simd/simd.h"
// These are compiled for each target.
#include "pointwise/block_loop-inl.h"
#include "simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

/// Works in float64, whatever the dtype. A lone input is passed twice.
void map_reals(Block block, double (*formula)(double, double)) {
  if (block.in[1] == nullptr) {
    block.in[1] = block.in[0];
    block.repeated |= 2U;
  }
  if (block.dtype == DType::float64) {
    map_pairs<double>(block, formula);
  } else {
    map_pairs<float>(block, formula);
  }
}

void erfc_loop(const Block& block) {
  map_reals(block, [](double x, double) { return std::erfc(x); });
}

void erfinv_loop(const Block& block) {
  map_reals(block, [](double y, double) { return cpu::math::erfinv(y); });
}

void lgamma_loop(const Block& block) {
  map_reals(block, [](double x, double) {
    int sign = 0;  // std::lgamma keeps this in a global.
    return lgamma_r(x, &sign);
  });
}

void polygamma_loop(const Block& block) { map_reals(block, cpu::polygamma); }

void hypot_loop(const Block& block) {
  map_reals(block, [](double a, double b) { return std::hypot(a, b); });
}

void copysign_loop(const Block& block) {
  map_floats<2>(block, [](auto a, auto b) HWY_ATTR { return hn::CopySign(a, b); });
}

void logaddexp_loop(const Block& block) {
  map_floats<2>(block, [](auto a, auto b) HWY_ATTR {
    const auto gap = hn::IfThenZeroElse(a == b, hn::Abs(a - b));  // Infinities too may be equal.
    return hn::IfThenElse(a < b, b, a) + vec::log1p(vec::exp(hn::Neg(gap)));
  });
}

// A count that is negative or too large shifts every bit out.
void left_shift_loop(const Block& block) {
  map_pairs<int64_t>(block, [](uint64_t bits, uint64_t count) {
    return static_cast<int64_t>(count < 64 ? bits << count : 0);
  });
}

void right_shift_loop(const Block& block) {
  map_pairs<int64_t>(
      block, [](int64_t bits, uint64_t count) { return bits >> (count < 64 ? count : 63); });
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

void cpu::register_special_function_loops(Library& lib) {
  register_loop(lib, "erfc", STRATA_LOOP(erfc_loop));
  register_loop(lib, "erfinv", STRATA_LOOP(erfinv_loop));
  register_loop(lib, "lgamma", STRATA_LOOP(lgamma_loop));
  register_loop(lib, "polygamma", STRATA_LOOP(polygamma_loop));
  register_loop(lib, "hypot", STRATA_LOOP(hypot_loop));
  register_loop(lib, "copysign", STRATA_LOOP(copysign_loop));
  register_loop(lib, "logaddexp", STRATA_LOOP(logaddexp_loop));
  register_loop(lib, "bitwise_left_shift", STRATA_LOOP(left_shift_loop));
  register_loop(lib, "bitwise_right_shift", STRATA_LOOP(right_shift_loop));
}

}  // namespace strata
#endif
