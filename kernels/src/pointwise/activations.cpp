// Smooth activation functions, each with the primitive that gives its gradient in one pass.
#include <strata/ops/detail/gelu.h>

#include "pointwise/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pointwise/activations.cpp"
#include "simd/simd.h"
// These are compiled for each target.
#include "pointwise/block_loop-inl.h"
#include "simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

using detail::gelu_cubic;
using detail::gelu_linear;
using detail::gelu_reach;
using detail::normal_peak;

void tanh_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return vec::tanh(x); });
}

void tanh_backward_loop(const Block& block) {
  map_floats<2>(block, [](auto grad, auto y)
                           HWY_ATTR { return grad * hn::NegMulAdd(y, y, vec::splat(y, 1)); });
}

void sigmoid_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return vec::sigmoid(x); });
}

void sigmoid_backward_loop(const Block& block) {
  map_floats<2>(block,
                [](auto grad, auto y) HWY_ATTR { return grad * (vec::splat(y, 1) - y) * y; });
}

void silu_loop(const Block& block) {
  map_floats<1>(block, [](auto x) HWY_ATTR { return x * vec::sigmoid(x); });
}

/// The derivative of `x * sigmoid(u)`, given that sigmoid and the derivative of `u`.
template <class V>
HWY_INLINE V gated_slope(V x, V gate, V inner_slope) {
  return hn::MulAdd(x * gate * (vec::splat(x, 1) - gate), inner_slope, gate);
}

void silu_backward_loop(const Block& block) {
  map_floats<2>(block, [](auto grad, auto x) HWY_ATTR {
    return grad * gated_slope(x, vec::sigmoid(x), vec::splat(x, 1));
  });
}

template <class V>
HWY_INLINE V gelu_gate(V x) {
  return vec::sigmoid(x * hn::MulAdd(x * x, vec::splat(x, gelu_cubic), vec::splat(x, gelu_linear)));
}

void gelu_loop(const Block& block) {
  if (block.option == "tanh") {
    map_floats<1>(block, [](auto x) HWY_ATTR { return x * gelu_gate(x); });
  } else {
    map_floats<1>(block, [](auto x) HWY_ATTR { return x * vec::normal_cdf(x); });
  }
}

void gelu_backward_loop(const Block& block) {
  if (block.option == "tanh") {
    map_floats<2>(block, [](auto grad, auto input) HWY_ATTR {
      const auto reach = vec::splat(input, gelu_reach);
      const auto x = vec::no_more_than(vec::no_less_than(input, hn::Neg(reach)), reach);
      const auto inner_slope =
          hn::MulAdd(x * x, vec::splat(x, 3 * gelu_cubic), vec::splat(x, gelu_linear));
      return grad * gated_slope(x, gelu_gate(x), inner_slope);
    });
  } else {
    map_floats<2>(block, [](auto grad, auto x) HWY_ATTR {
      const auto density = vec::splat(x, normal_peak) * vec::exp(vec::splat(x, -0.5) * x * x);
      return grad * hn::MulAdd(x, density, vec::normal_cdf(x));
    });
  }
}

void elu_loop(const Block& block) {
  map_floats<4>(block, [](auto x, auto alpha, auto scale, auto input_scale) HWY_ATTR {
    const auto is_positive = x > vec::splat(x, 0);
    const auto curve = alpha * vec::expm1(hn::IfThenZeroElse(is_positive, x * input_scale));
    return scale * hn::IfThenElse(is_positive, x, curve);
  });
}

void elu_backward_loop(const Block& block) {
  map_floats<4>(block, [](auto grad, auto x, auto slope, auto input_scale) HWY_ATTR {
    return hn::IfThenElse(x <= vec::splat(x, 0), grad * slope * vec::exp(x * input_scale), grad);
  });
}

void softplus_loop(const Block& block) {
  map_floats<3>(block, [](auto x, auto beta, auto threshold) HWY_ATTR {
    const auto z = x * beta;
    // Written so that the exponential cannot overflow, whatever the threshold.
    const auto bend = vec::log1p(vec::exp(hn::Neg(hn::Abs(z))));
    return hn::IfThenElse(z > threshold, x, (vec::no_less_than(z, vec::splat(z, 0)) + bend) / beta);
  });
}

void softplus_backward_loop(const Block& block) {
  map_floats<4>(block, [](auto grad, auto x, auto beta, auto threshold) HWY_ATTR {
    return hn::IfThenElse(x * beta > threshold, grad, grad * vec::sigmoid(x * beta));
  });
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

void cpu::register_activation_loops(Library& lib) {
  register_loop(lib, "tanh", STRATA_LOOP(tanh_loop));
  register_loop(lib, "tanh_backward", STRATA_LOOP(tanh_backward_loop));
  register_loop(lib, "sigmoid", STRATA_LOOP(sigmoid_loop));
  register_loop(lib, "sigmoid_backward", STRATA_LOOP(sigmoid_backward_loop));
  register_loop(lib, "silu", STRATA_LOOP(silu_loop));
  register_loop(lib, "silu_backward", STRATA_LOOP(silu_backward_loop));
  register_loop(lib, "gelu", STRATA_LOOP(gelu_loop));
  register_loop(lib, "gelu_backward", STRATA_LOOP(gelu_backward_loop));
  register_loop(lib, "elu", STRATA_LOOP(elu_loop));
  register_loop(lib, "strata::elu_backward", STRATA_LOOP(elu_backward_loop));
  register_loop(lib, "softplus", STRATA_LOOP(softplus_loop));
  register_loop(lib, "softplus_backward", STRATA_LOOP(softplus_backward_loop));
}

}  // namespace strata
#endif
