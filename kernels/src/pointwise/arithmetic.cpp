// Sums, products and signs.
#include "pointwise/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pointwise/arithmetic.cpp"
#include "simd/simd.h"
// These are compiled for each target.
#include "pointwise/block_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

void add_loop(const Block& block) {
  map_numbers<3>(block,
                 [](auto a, auto b, auto alpha) HWY_ATTR { return vec::mul_add(alpha, b, a); });
}

void sub_loop(const Block& block) {
  map_numbers<3>(block, [](auto a, auto b, auto alpha)
                            HWY_ATTR { return vec::mul_add(hn::Neg(alpha), b, a); });
}

void rsub_loop(const Block& block) {
  map_numbers<3>(block, [](auto a, auto b, auto alpha)
                            HWY_ATTR { return vec::mul_add(hn::Neg(alpha), a, b); });
}

void mul_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return a * b; });
}

void lerp_loop(const Block& block) {
  map_floats<3>(block, [](auto start, auto end, auto weight) HWY_ATTR {
    // Measuring from the nearer end makes both ends exact.
    const auto near_start = hn::Abs(weight) < vec::splat(weight, 0.5);
    return hn::MulAdd(hn::IfThenElse(near_start, weight, weight - vec::splat(weight, 1)),
                      end - start, hn::IfThenElse(near_start, start, end));
  });
}

void addcmul_loop(const Block& block) {
  map_numbers<4>(block, [](auto self, auto a, auto b, auto value)
                            HWY_ATTR { return vec::mul_add(value * a, b, self); });
}

void addcdiv_loop(const Block& block) {
  map_floats<4>(
      block, [](auto self, auto a, auto b, auto value) HWY_ATTR { return self + (value * a / b); });
}

void neg_loop(const Block& block) {
  map_numbers<1>(block, [](auto x) HWY_ATTR { return hn::Neg(x); });
}

void abs_loop(const Block& block) {
  map_numbers<1>(block, [](auto x) HWY_ATTR { return hn::Abs(x); });
}

void sign_loop(const Block& block) {
  map_numbers<1>(block, [](auto x) HWY_ATTR {
    const auto zero = vec::splat(x, 0);
    return hn::IfThenElse(x < zero, vec::splat(x, -1),
                          hn::IfThenElseZero(x > zero, vec::splat(x, 1)));
  });
}

void masked_scale_loop(const Block& block) {
  map_floats<3>(block, [](auto x, auto mask, auto scale) HWY_ATTR { return x * (mask * scale); });
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

void cpu::register_arithmetic_loops(Library& lib) {
  register_loop(lib, "add", STRATA_LOOP(add_loop));
  register_loop(lib, "sub", STRATA_LOOP(sub_loop));
  register_loop(lib, "rsub", STRATA_LOOP(rsub_loop));
  register_loop(lib, "mul", STRATA_LOOP(mul_loop));
  register_loop(lib, "lerp", STRATA_LOOP(lerp_loop));
  register_loop(lib, "addcmul", STRATA_LOOP(addcmul_loop));
  register_loop(lib, "addcdiv", STRATA_LOOP(addcdiv_loop));
  register_loop(lib, "neg", STRATA_LOOP(neg_loop));
  register_loop(lib, "abs", STRATA_LOOP(abs_loop));
  register_loop(lib, "sign", STRATA_LOOP(sign_loop));
  register_loop(lib, "native_dropout_backward", STRATA_LOOP(masked_scale_loop));
}

}  // namespace strata
#endif
