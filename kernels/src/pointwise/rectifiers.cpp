// Activation functions made of straight pieces, and the primitives that give their gradients.
#include "pointwise/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pointwise/rectifiers.cpp"
#include "simd/simd.h"
// These are compiled for each target.
#include "pointwise/block_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

void relu_loop(const Block& block) {
  map_numbers<1>(block, [](auto x) HWY_ATTR { return vec::no_less_than(x, vec::splat(x, 0)); });
}

void threshold_backward_loop(const Block& block) {
  map_numbers<3>(block, [](auto grad, auto x, auto threshold) HWY_ATTR {
    return hn::IfThenZeroElse(vec::at_most(x, threshold), grad);
  });
}

void leaky_relu_loop(const Block& block) {
  map_floats<2>(block, [](auto x, auto slope)
                           HWY_ATTR { return hn::IfThenElse(x > vec::splat(x, 0), x, x * slope); });
}

void leaky_relu_backward_loop(const Block& block) {
  map_floats<3>(block, [](auto grad, auto x, auto slope) HWY_ATTR {
    return hn::IfThenElse(x > vec::splat(x, 0), grad, grad * slope);
  });
}

void hardtanh_loop(const Block& block) {
  map_numbers<3>(block, [](auto x, auto low, auto high)
                            HWY_ATTR { return vec::minimum(vec::maximum(x, low), high); });
}

void hardtanh_backward_loop(const Block& block) {
  map_floats<4>(block, [](auto grad, auto x, auto low, auto high) HWY_ATTR {
    return hn::IfThenZeroElse(hn::Or(x <= low, x >= high), grad);
  });
}

template <class V>
HWY_INLINE V hard_gate(V x) {
  const V six = vec::splat(x, 6);
  return vec::no_more_than(vec::no_less_than(x + vec::splat(x, 3), vec::splat(x, 0)), six) / six;
}

void hardsigmoid_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return hard_gate(x); });
}

void hardswish_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return x * hard_gate(x); });
}

void hardswish_backward_loop(const Block& block) {
  map_floats<2>(block, [](auto grad, auto x) HWY_ATTR {
    const auto three = vec::splat(x, 3);
    const auto between = grad * ((x / three) + vec::splat(x, 0.5));
    return hn::IfThenZeroElse(x <= hn::Neg(three), hn::IfThenElse(x < three, between, grad));
  });
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

void cpu::register_rectifier_loops(Library& lib) {
  register_loop(lib, "relu", STRATA_LOOP(relu_loop));
  register_loop(lib, "threshold_backward", STRATA_LOOP(threshold_backward_loop));
  register_loop(lib, "leaky_relu", STRATA_LOOP(leaky_relu_loop));
  register_loop(lib, "leaky_relu_backward", STRATA_LOOP(leaky_relu_backward_loop));
  register_loop(lib, "hardtanh", STRATA_LOOP(hardtanh_loop));
  register_loop(lib, "hardtanh_backward", STRATA_LOOP(hardtanh_backward_loop));
  register_loop(lib, "hardsigmoid", STRATA_LOOP(hardsigmoid_loop));
  register_loop(lib, "hardswish", STRATA_LOOP(hardswish_loop));
  register_loop(lib, "hardswish_backward", STRATA_LOOP(hardswish_backward_loop));
}

}  // namespace strata
#endif
