// Powers, roots, exponentials, logarithms and the error function.
#include "pointwise/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pointwise/elementary.cpp"
#include "simd/simd.h"
// These are compiled for each target.
#include "pointwise/block_loop-inl.h"
#include "simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

void reciprocal_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return vec::splat(x, 1) / x; });
}

void sqrt_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return hn::Sqrt(x); });
}

void rsqrt_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return vec::splat(x, 1) / hn::Sqrt(x); });
}

void exp_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return vec::exp(x); });
}

void log_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return vec::log(x); });
}

void expm1_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return vec::expm1(x); });
}

void log1p_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return vec::log1p(x); });
}

void log2_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return vec::log2(x); });
}

void log10_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return vec::log10(x); });
}

void erf_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return vec::erf(x); });
}

int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0) {  // A fraction, which truncates to 0, but for two bases.
    if (base != 1 && base != -1) {
      return 0;
    }
    exponent &= 1;
  }
  uint64_t result = 1;
  for (auto square = static_cast<uint64_t>(base); exponent != 0; exponent /= 2, square *= square) {
    result *= exponent % 2 == 1 ? square : 1;
  }
  return static_cast<int64_t>(result);
}

void pow_loop(const Block& block) {
  if (is_floating(block.dtype)) {
    map_floats<2>(block,
                  [](auto base, auto exponent) HWY_ATTR { return vec::pow(base, exponent); });
  } else {
    map_pairs<int64_t>(block, integer_power);
  }
}

// The usual exponents are many times cheaper than the general case.
void pow_of_number_loop(const Block& block) {
  const double exponent = number_at(block, 1);
  if (exponent == 1) {
    map_numbers<1>(block, [](auto x) HWY_ATTR { return x; });
  } else if (exponent == 2) {
    map_numbers<1>(block, [](auto x) HWY_ATTR { return x * x; });
  } else if (exponent == 3) {
    map_numbers<1>(block, [](auto x) HWY_ATTR { return x * x * x; });
  } else if (exponent == 0.5) {
    sqrt_loop(block);
  } else if (exponent == -0.5) {
    rsqrt_loop(block);
  } else if (exponent == -1 && is_floating(block.dtype)) {
    reciprocal_loop(block);
  } else {
    pow_loop(block);
  }
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

void cpu::register_elementary_loops(Library& lib) {
  register_loop(lib, "pow.Tensor_Tensor", STRATA_LOOP(pow_loop));
  register_loop(lib, "pow.Scalar", STRATA_LOOP(pow_loop));
  register_loop(lib, "pow.Tensor_Scalar", STRATA_LOOP(pow_of_number_loop));
  register_loop(lib, "reciprocal", STRATA_LOOP(reciprocal_loop));
  register_loop(lib, "sqrt", STRATA_LOOP(sqrt_loop));
  register_loop(lib, "rsqrt", STRATA_LOOP(rsqrt_loop));
  register_loop(lib, "exp", STRATA_LOOP(exp_loop));
  register_loop(lib, "log", STRATA_LOOP(log_loop));
  register_loop(lib, "expm1", STRATA_LOOP(expm1_loop));
  register_loop(lib, "log1p", STRATA_LOOP(log1p_loop));
  register_loop(lib, "log2", STRATA_LOOP(log2_loop));
  register_loop(lib, "log10", STRATA_LOOP(log10_loop));
  register_loop(lib, "erf", STRATA_LOOP(erf_loop));
}

}  // namespace strata
#endif
