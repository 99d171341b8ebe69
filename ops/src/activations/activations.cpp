// Smooth activation functions, each with the primitive that gives its gradient in one pass.
#include <strata/kernels/activations.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>
#include <strata/ops/detail/gelu.h>

#include "families/pointwise.h"
#include "support/checks.h"
#include "support/precision.h"

namespace strata {
namespace {

using detail::gelu_cubic;
using detail::gelu_linear;
using detail::gelu_reach;
using detail::normal_peak;

void define_tanh(Library& lib) {
  define_pointwise(lib, "tanh(Tensor self) -> Tensor", analytic_function)
      .vjp([](const Tensor& grad, const Result& y) {
        return is_complex(y.dtype()) ? grad * (1 - square(y)) : tanh_backward(grad, y);
      });

  define_pointwise(lib, "tanh_backward(Tensor grad_output, Tensor output) -> Tensor",
                   {.dtype = only_floating})
      .vjp(per_argument(
          [](const Tensor& grad, Unused, const Tensor& y) { return tanh_backward(grad, y); },
          [](const Tensor& grad, const Tensor& outer, const Tensor& y) {
            return widen(grad) * outer * y * -2;
          }));
}

void define_sigmoid(Library& lib) {
  define_pointwise(lib, "sigmoid(Tensor self) -> Tensor", analytic_function)
      .vjp([](const Tensor& grad, const Result& y) {
        return is_complex(y.dtype()) ? grad * y * (1 - y) : sigmoid_backward(grad, y);
      });

  define_pointwise(lib, "sigmoid_backward(Tensor grad_output, Tensor output) -> Tensor",
                   {.dtype = only_floating})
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
                   {.dtype = only_floating, .complex = OnComplex::holomorphic, .in_place = true})
      .vjp([](const Tensor& grad, const Tensor& x) {
        return is_complex(x.dtype()) ? grad * sigmoid(x) * (1 + x * sigmoid(-x))
                                     : silu_backward(grad, x);
      });

  define_pointwise(lib, "silu_backward(Tensor grad_output, Tensor self) -> Tensor",
                   {.dtype = only_floating})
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
                   {.dtype = gelu_dtype, .in_place = true})
      .vjp([](const Tensor& grad, const Tensor& x, const std::string& approximate) {
        return gelu_backward(grad, x, approximate);
      });

  define_pointwise(
      lib, R"(gelu_backward(Tensor grad_output, Tensor self, *, str approximate="none") -> Tensor)",
      {.dtype = gelu_dtype})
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
      {.dtype = only_floating, .operands = 1, .exact = 1, .in_place = true})
      .vjp(elu_vjp);

  define_pointwise(
      libs.strata,
      "elu_backward(Tensor grad_output, Tensor self, Scalar slope, Scalar input_scale) -> Tensor",
      {.dtype = only_floating, .operands = 2, .exact = 2})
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
  define_pointwise(lib, "softplus(Tensor self, Scalar beta=1, Scalar threshold=20) -> Tensor",
                   {.dtype = only_floating, .operands = 1, .exact = 1})
      .tag(Tag::autocast_wide)
      .vjp(softplus_backward);

  define_pointwise(
      lib,
      "softplus_backward(Tensor grad_output, Tensor self, Scalar beta, Scalar threshold) -> Tensor",
      {.dtype = only_floating, .operands = 2, .exact = 2})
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
