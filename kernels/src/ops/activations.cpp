// Activation functions, each with the primitive that gives its gradient in one pass.
#include <strata/kernels/activations.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>

#include <numbers>

#include "families/pointwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/activations.cpp"
#include "cpu/simd.h"
// These are compiled for each target.
#include "cpu/block_loop-inl.h"
#include "cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

/// The standard normal density at 0.
constexpr double normal_peak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

// The tanh form of GELU is x * sigmoid(gelu_linear * x + gelu_cubic * x^3).
constexpr double gelu_linear = 4 * normal_peak;
constexpr double gelu_cubic = 0.044715 * gelu_linear;

void relu_loop(const Block& block) {
  map_numbers<1>(block, [](auto x) HWY_ATTR { return vec::no_less_than(x, vec::splat(x, 0)); });
}

void threshold_backward_loop(const Block& block) {
  map_numbers<3>(block, [](auto grad, auto x, auto threshold) HWY_ATTR {
    return hn::IfThenZeroElse(vec::at_most(x, threshold), grad);
  });
}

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
    map_floats<2>(block, [](auto grad, auto x) HWY_ATTR {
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

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {
namespace {

using HWY_NAMESPACE::gelu_cubic;
using HWY_NAMESPACE::gelu_linear;
using HWY_NAMESPACE::normal_peak;

void define_relu(Library& lib) {
  define_pointwise(lib, "relu(Tensor self) -> Tensor",
                   {.loop = STRATA_LOOP(relu_loop), .dtype = not_bool, .in_place = true})
      .vjp([](const Tensor& grad, const Result& y) { return threshold_backward(grad, y, 0); });

  define_pointwise(
      lib, "threshold_backward(Tensor grad_output, Tensor self, Scalar threshold) -> Tensor",
      {.loop = STRATA_LOOP(threshold_backward_loop), .dtype = not_bool, .operands = 2, .exact = 2})
      .vjp(per_argument(
          [](const Tensor& grad, Unused, const Tensor& x, const Scalar& threshold) {
            return threshold_backward(grad, x, threshold);
          },
          [](const Tensor& grad) { return zeros_like(grad); }));
}

void define_tanh(Library& lib) {
  define_pointwise(
      lib, "tanh(Tensor self) -> Tensor",
      {.loop = STRATA_LOOP(tanh_loop), .dtype = to_floating, .in_place = true, .out = true})
      .vjp([](const Tensor& grad, const Result& y) { return tanh_backward(grad, y); });

  define_pointwise(lib, "tanh_backward(Tensor grad_output, Tensor output) -> Tensor",
                   {.loop = STRATA_LOOP(tanh_backward_loop), .dtype = only_floating})
      .vjp(per_argument(
          [](const Tensor& grad, Unused, const Tensor& y) { return tanh_backward(grad, y); },
          [](const Tensor& grad, const Tensor& outer, const Tensor& y) {
            return grad * outer * (-2 * y);
          }));
}

void define_sigmoid(Library& lib) {
  define_pointwise(
      lib, "sigmoid(Tensor self) -> Tensor",
      {.loop = STRATA_LOOP(sigmoid_loop), .dtype = to_floating, .in_place = true, .out = true})
      .vjp([](const Tensor& grad, const Result& y) { return sigmoid_backward(grad, y); });

  define_pointwise(lib, "sigmoid_backward(Tensor grad_output, Tensor output) -> Tensor",
                   {.loop = STRATA_LOOP(sigmoid_backward_loop), .dtype = only_floating})
      .vjp(per_argument(
          [](const Tensor& grad, Unused, const Tensor& y) { return sigmoid_backward(grad, y); },
          [](const Tensor& grad, const Tensor& outer, const Tensor& y) {
            return grad * outer * rsub(y, 1, 2);
          }));
}

Tensor silu_backward(const Tensor& grad_output, const Tensor& self) {
  return call<"aten::silu_backward">(grad_output, self);
}

void define_silu(Library& lib) {
  define_pointwise(lib, "silu(Tensor self) -> Tensor",
                   {.loop = STRATA_LOOP(silu_loop), .dtype = only_floating, .in_place = true})
      .vjp(silu_backward);

  define_pointwise(lib, "silu_backward(Tensor grad_output, Tensor self) -> Tensor",
                   {.loop = STRATA_LOOP(silu_backward_loop), .dtype = only_floating})
      .vjp(per_argument(
          [](const Tensor& grad, Unused, const Tensor& x) { return silu_backward(grad, x); },
          [](const Tensor& grad, const Tensor& outer, const Tensor& x) {
            const Tensor gate = sigmoid(x);
            return sigmoid_backward(grad * outer, gate) * (2 + x * rsub(gate, 1, 2));
          }));
}

DType gelu_dtype(const PointwiseCall& call) {
  if (const auto& form = call.args.back().as<std::string>(); form != "none" && form != "tanh") {
    throw ValueError("argument 'approximate' is '{}', but must be 'none' or 'tanh'", form);
  }
  return only_floating(call);
}

Tensor gelu_second_derivative(const Tensor& x, const std::string& approximate) {
  const Tensor squared = x * x;
  if (approximate == "none") {
    return normal_peak * exp(-0.5 * squared) * (2 - squared);
  }
  const Tensor gate = sigmoid(x * (gelu_linear + gelu_cubic * squared));
  const Tensor inner_slope = gelu_linear + 3 * gelu_cubic * squared;
  return sigmoid_backward(
      2 * inner_slope + 6 * gelu_cubic * squared + x * inner_slope * inner_slope * rsub(gate, 1, 2),
      gate);
}

void define_gelu(Library& lib) {
  define_pointwise(lib, R"(gelu(Tensor self, *, str approximate="none") -> Tensor)",
                   {.loop = STRATA_LOOP(gelu_loop), .dtype = gelu_dtype, .in_place = true})
      .vjp([](const Tensor& grad, const Tensor& x, const std::string& approximate) {
        return gelu_backward(grad, x, approximate);
      });

  define_pointwise(
      lib, R"(gelu_backward(Tensor grad_output, Tensor self, *, str approximate="none") -> Tensor)",
      {.loop = STRATA_LOOP(gelu_backward_loop), .dtype = gelu_dtype})
      .vjp(per_argument(
          [](const Tensor& grad, Unused, const Tensor& x, const std::string& approximate) {
            return gelu_backward(grad, x, approximate);
          },
          [](const Tensor& grad, const Tensor& outer, const Tensor& x,
             const std::string& approximate) {
            return grad * outer * gelu_second_derivative(x, approximate);
          }));
}

}  // namespace

void define_activation_ops(Builtins& libs) {
  define_relu(libs.aten);
  define_tanh(libs.aten);
  define_sigmoid(libs.aten);
  define_silu(libs.aten);
  define_gelu(libs.aten);
}

}  // namespace strata
#endif
