#include "cpu/softmax.h"

#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/softmax.h>

#include "builtin.h"
#include "support/checks.h"

namespace strata {
namespace {

using cpu::SoftmaxKind;

TensorSpec softmax_shape(const TensorSpec& self, int64_t dim, bool half_to_float) {
  (void)wrap_dim(dim, self.dim());
  require_floating(self.dtype, "self");
  if (half_to_float && self.dtype != DType::float16) {
    throw TypeError("argument 'half_to_float' is true, but 'self' has dtype {} rather than float16",
                    self.dtype);
  }
  return {self.shape, half_to_float ? DType::float32 : self.dtype};
}

TensorSpec softmax_backward_shape(const TensorSpec& grad_output, const TensorSpec& output,
                                  int64_t dim, DType input_dtype) {
  (void)wrap_dim(dim, output.dim());
  require_floating(output.dtype, "output");
  require_floating(input_dtype, "input_dtype");
  require_same_dtype({"output", output}, {"grad_output", grad_output});
  require_shape({"grad_output", grad_output}, output.shape);
  return {output.shape, input_dtype};
}

Tensor softmax_backward(const Tensor& grad, const Tensor& y, int64_t dim, DType input_dtype) {
  return call<"aten::_softmax_backward_data">(grad, y, dim, input_dtype);
}

Tensor log_softmax_backward(const Tensor& grad, const Tensor& y, int64_t dim, DType input_dtype) {
  return call<"aten::_log_softmax_backward_data">(grad, y, dim, input_dtype);
}

// The derivatives of the two backward operators. `g` is their `grad_output` and `y` their `output`.

/// Of `y * (g - sum(g * y))`, which is linear in `g` with a symmetric matrix.
auto softmax_backward_vjp() {
  return per_argument(
      [](const Tensor& grad, Unused, const Tensor& y, int64_t dim) {
        return softmax_backward(to(grad, y.dtype()), y, dim, y.dtype());
      },
      [](const Tensor& grad, const Tensor& g, const Tensor& y, int64_t dim) {
        return (grad * (g - sum(g * y, dim, true))) - (g * sum(grad * y, dim, true));
      });
}

/// Of `g - exp(y) * sum(g)`.
auto log_softmax_backward_vjp() {
  return per_argument([](const Tensor& grad, Unused, const Tensor& y,
                         int64_t dim) { return grad - sum(grad * exp(y), dim, true); },
                      [](const Tensor& grad, const Tensor& g, const Tensor& y, int64_t dim) {
                        return -(grad * exp(y) * sum(g, dim, true));
                      });
}

/// Defines `NAME.int` and the two fused primitives beneath it, and gives the backward one.
OpBuilder<Op> define_variant(Library& aten, std::string_view name, SoftmaxKind kind,
                             decltype(&softmax_backward) backward) {
  const TypedOp<Tensor(const Tensor&, int64_t, bool)> fused =
      aten.define<Tensor(const Tensor&, int64_t, bool)>(
              fmt::format("_{}(Tensor self, int dim, bool half_to_float) -> Tensor", name))
          .shape(softmax_shape)
          .tag(Tag::autocast_wide)
          .kernel(Key::cpu, [kind](const Tensor& self, int64_t dim, bool /*half_to_float*/,
                                   Tensor& out) { cpu::softmax(kind, self, dim, out); })
          .vjp([backward](const Tensor& grad, const Result& y, const TensorSpec& self,
                          int64_t dim) { return backward(grad, y, dim, self.dtype); })
          .jvp(from_vjp)
          .batch(batch_along("dim"));

  aten.define(fmt::format("{}.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor", name))
      .composite([fused](const Tensor& self, int64_t dim, std::optional<DType> dtype) {
        if (dtype) {
          require_floating(*dtype, "dtype");
        }
        return fused(dtype ? to(self, *dtype) : self, dim, false);
      });

  return aten
      .define(fmt::format("_{}_backward_data(Tensor grad_output, Tensor output, int dim, "
                          "ScalarType input_dtype) -> Tensor",
                          name))
      .shape(softmax_backward_shape)
      .jvp(from_vjp)
      .batch(batch_along("dim"))
      .kernel(Key::cpu,
              [kind](const Tensor& grad, const Tensor& y, int64_t dim, DType /*input_dtype*/,
                     Tensor& out) { cpu::softmax_backward(kind, grad, y, dim, out); });
}

}  // namespace

Tensor softmax(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  return call<"aten::softmax.int">(self, dim, dtype);
}
Tensor log_softmax(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  return call<"aten::log_softmax.int">(self, dim, dtype);
}

void define_softmax_ops(Builtins& libs) {
  define_variant(libs.aten, "softmax", SoftmaxKind::plain, softmax_backward)
      .vjp(softmax_backward_vjp());
  define_variant(libs.aten, "log_softmax", SoftmaxKind::log, log_softmax_backward)
      .vjp(log_softmax_backward_vjp());
}

}  // namespace strata
