// Smooth activation functions, each with the primitive that gives its gradient in one pass.
#include <strata/kernels/activations.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include <numbers>

#include "families/pointwise.h"
#include "support/checks.h"
#include "support/precision.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "activations/activations.cpp"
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
/// Further from 0 than this, both forms are straight to the last bit, and powers of x only
/// overflow.
constexpr double gelu_reach = 40;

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
namespace {

using HWY_NAMESPACE::gelu_cubic;
using HWY_NAMESPACE::gelu_linear;
using HWY_NAMESPACE::gelu_reach;
using HWY_NAMESPACE::normal_peak;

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
            return widen(grad) * outer * y * -2;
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
            return widen(grad) * outer * rsub(widen(y), 1, 2);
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
            const Tensor gate = sigmoid(widen(x));
            return sigmoid_backward(widen(grad) * outer, gate) * (2 + x * rsub(gate, 1, 2));
          }));
}

DType gelu_dtype(const PointwiseCall& call) {
  if (const auto& form = call.args.back().as<std::string>(); form != "none" && form != "tanh") {
    throw ValueError("argument 'approximate' is '{}', but must be 'none' or 'tanh'", form);
  }
  return only_floating(call);
}

Tensor gelu_second_derivative(const Tensor& input, const std::string& approximate) {
  const Tensor x = clamp(widen(input), -gelu_reach, gelu_reach);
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
            return grad * (outer * gelu_second_derivative(x, approximate));
          }));
}

/// ATen's has more arguments than a loop can take. This one leaves out `scale`, and `slope` is the
/// one just below zero.
Tensor elu_backward(const Tensor& grad_output, const Tensor& self, const Scalar& slope,
                    const Scalar& input_scale) {
  return call<"strata::elu_backward">(grad_output, self, slope, input_scale);
}

Tensor elu_vjp(const Tensor& grad, const Tensor& x, const Scalar& alpha, const Scalar& scale,
               const Scalar& input_scale) {
  const Tensor unscaled =
      elu_backward(grad, x, alpha.to<double>() * input_scale.to<double>(), input_scale);
  return scale.is(1) ? unscaled : unscaled * scale;
}

void define_elu(Builtins& libs) {
  define_pointwise(
      libs.aten, "elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1) -> Tensor",
      {.loop = STRATA_LOOP(elu_loop),
       .dtype = only_floating,
       .operands = 1,
       .exact = 1,
       .in_place = true})
      .vjp(elu_vjp);

  define_pointwise(
      libs.strata,
      "elu_backward(Tensor grad_output, Tensor self, Scalar slope, Scalar input_scale) -> Tensor",
      {.loop = STRATA_LOOP(elu_backward_loop), .dtype = only_floating, .operands = 2, .exact = 2})
      .vjp(per_argument(
          [](const Tensor& grad, Unused, const Tensor& x, const Scalar& slope,
             const Scalar& input_scale) { return elu_backward(grad, x, slope, input_scale); },
          [](const Tensor& grad, const Tensor& outer, const Tensor& x, const Scalar& slope,
             const Scalar& input_scale) {
            return where(x > 0, 0,
                         elu_backward(widen(grad) * outer * input_scale, x, slope, input_scale));
          }));
}

Tensor softplus_backward(const Tensor& grad_output, const Tensor& self, const Scalar& beta,
                         const Scalar& threshold) {
  return call<"aten::softplus_backward">(grad_output, self, beta, threshold);
}

void define_softplus(Library& lib) {
  define_pointwise(
      lib, "softplus(Tensor self, Scalar beta=1, Scalar threshold=20) -> Tensor",
      {.loop = STRATA_LOOP(softplus_loop), .dtype = only_floating, .operands = 1, .exact = 1})
      .tag(Tag::autocast_wide)
      .vjp(softplus_backward);

  define_pointwise(
      lib,
      "softplus_backward(Tensor grad_output, Tensor self, Scalar beta, Scalar threshold) -> Tensor",
      {.loop = STRATA_LOOP(softplus_backward_loop),
       .dtype = only_floating,
       .operands = 2,
       .exact = 2})
      .vjp(per_argument(
          [](const Tensor& grad, Unused, const Tensor& x, const Scalar& beta,
             const Scalar& threshold) { return softplus_backward(grad, x, beta, threshold); },
          [](const Tensor& grad, const Tensor& outer, const Tensor& x, const Scalar& beta,
             const Scalar& threshold) {
            const Tensor z = widen(x) * beta;
            return where(z > threshold, 0,
                         sigmoid_backward(widen(grad) * outer * beta, sigmoid(z)));
          }));
}

Tensor glu_composite(const Tensor& self, int64_t dim) {
  require_floating(self.dtype(), "self");
  if (self.dim() == 0 || !expect(self.sym_size(wrap_dim(dim, self.dim(), "dim")) % 2 == 0)) {
    throw ShapeError("argument 'self' has shape {}, but must have an even size along dim {}",
                     self.sym_sizes(), dim);
  }
  const SymInt half = self.sym_size(dim) / 2;
  const std::vector<Tensor> halves = split_with_sizes(widen(self), {half, half}, dim);
  return to(halves[0] * sigmoid(halves[1]), self.dtype());
}

}  // namespace

void define_activation_ops(Builtins& libs) {
  define_tanh(libs.aten);
  define_sigmoid(libs.aten);
  define_silu(libs.aten);
  define_gelu(libs.aten);
  define_elu(libs);
  define_softplus(libs.aten);
  libs.aten.define("glu(Tensor self, int dim=-1) -> Tensor").composite(glu_composite);
}

}  // namespace strata
#endif
