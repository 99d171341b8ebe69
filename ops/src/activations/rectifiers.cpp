// Activation functions made of straight pieces, and the primitives that give their gradients.
#include <strata/kernels/activations.h>
#include <strata/kernels/pointwise.h>

#include "families/pointwise.h"

namespace strata {
namespace {

void define_relu(Library& lib) {
  define_pointwise(lib, "relu(Tensor self) -> Tensor", {.dtype = not_bool, .in_place = true})
      .vjp([](const Tensor& grad, const Result& y) { return threshold_backward(grad, y, 0); });

  define_pointwise(
      lib, "threshold_backward(Tensor grad_output, Tensor self, Scalar threshold) -> Tensor",
      {.dtype = not_bool, .operands = 2, .exact = 2})
      .vjp(per_argument(
          [](const Tensor& grad, Unused, const Tensor& x, const Scalar& threshold) {
            return threshold_backward(grad, x, threshold);
          },
          zero_gradient));
}

Tensor leaky_relu_backward(const Tensor& grad_output, const Tensor& self,
                           const Scalar& negative_slope) {
  return call<"aten::leaky_relu_backward">(grad_output, self, negative_slope, false);
}

DType leaky_relu_backward_dtype(const PointwiseCall& call) {
  if (const auto slope = call.args[2].as<Scalar>();
      call.args[3].as<bool>() && slope.to<double>() < 0) {
    throw ValueError(
        "argument 'negative_slope' is {}, so the result does not tell the sign of the input; pass "
        "that as 'self'",
        slope);
  }
  return only_floating(call);
}

void define_leaky_relu(Library& lib) {
  define_pointwise(lib, "leaky_relu(Tensor self, Scalar negative_slope=0.01) -> Tensor",
                   {.dtype = only_floating, .operands = 1, .exact = 1, .in_place = true})
      .vjp(leaky_relu_backward);

  define_pointwise(lib,
                   "leaky_relu_backward(Tensor grad_output, Tensor self, Scalar negative_slope, "
                   "bool self_is_result) -> Tensor",
                   {.dtype = leaky_relu_backward_dtype, .operands = 2, .exact = 2})
      .vjp(per_argument([](const Tensor& grad, Unused, const Tensor& x,
                           const Scalar& slope) { return leaky_relu_backward(grad, x, slope); },
                        zero_gradient));
}

DType hardtanh_dtype(const PointwiseCall& call) {
  const DType dtype = not_bool(call);
  for (const size_t bound : {1, 2}) {
    call.require_room(bound);
    if (const auto value = call.args[bound].as<Scalar>();
        dtype == DType::uint8 && value.to<double>() < 0) {
      throw ValueError("argument '{}' is {}, but 'self' is uint8, which has no negative values",
                       call.name_of(bound), value);
    }
  }
  return dtype;
}

Tensor hardtanh_backward(const Tensor& grad_output, const Tensor& self, const Scalar& min_val,
                         const Scalar& max_val) {
  return call<"aten::hardtanh_backward">(grad_output, self, min_val, max_val);
}

void define_hardtanh(Library& lib) {
  define_pointwise(lib, "hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1) -> Tensor",
                   {.dtype = hardtanh_dtype, .operands = 1, .in_place = true})
      .vjp(hardtanh_backward);

  define_pointwise(lib,
                   "hardtanh_backward(Tensor grad_output, Tensor self, Scalar min_val, Scalar "
                   "max_val) -> Tensor",
                   {.dtype = only_floating, .operands = 2, .exact = 2})
      .vjp(per_argument([](const Tensor& grad, Unused, const Tensor& x, const Scalar& low,
                           const Scalar& high) { return hardtanh_backward(grad, x, low, high); },
                        zero_gradient));

  lib.define("relu6(Tensor self) -> Tensor")
      .composite([](const Tensor& self) { return hardtanh(self, 0, 6); })
      .tag(Tag::pointwise);
  lib.define("relu6_(Tensor(a!) self) -> Tensor(a!)")
      .composite([](const Tensor& self) { return hardtanh_(self, 0, 6); })
      .tag(Tag::pointwise);
}

Tensor hardswish_backward(const Tensor& grad_output, const Tensor& self) {
  return call<"aten::hardswish_backward">(grad_output, self);
}

void define_hard_gates(Library& lib) {
  define_pointwise(lib, "hardsigmoid(Tensor self) -> Tensor",
                   {.dtype = only_floating, .in_place = true})
      .vjp([](const Tensor& grad, const Tensor& x) {
        // As in ATen, the slope is the float32 nearest to a sixth, for doubles too.
        return hardtanh_backward(grad, x, -3, 3) * (1.0F / 6);
      });

  define_pointwise(lib, "hardswish(Tensor self) -> Tensor",
                   {.dtype = only_floating, .in_place = true})
      .vjp(hardswish_backward);
  define_pointwise(lib, "hardswish_backward(Tensor grad_output, Tensor self) -> Tensor",
                   {.dtype = only_floating})
      .vjp(per_argument(
          [](const Tensor& grad, Unused, const Tensor& x) { return hardswish_backward(grad, x); },
          [](const Tensor& grad, const Tensor& outer, const Tensor& x) {
            return hardtanh_backward(grad * outer, x, -3, 3) / 3;
          }));
}

}  // namespace

void define_rectifier_ops(Builtins& libs) {
  define_relu(libs.aten);
  define_leaky_relu(libs.aten);
  define_hardtanh(libs.aten);
  define_hard_gates(libs.aten);
}

}  // namespace strata
