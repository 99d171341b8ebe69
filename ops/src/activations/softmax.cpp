#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/softmax.h>

#include "builtin.h"
#include "support/checks.h"
#include "support/precision.h"

namespace strata {
namespace {

TensorSpec softmax_shape(const TensorSpec& self, int64_t dim, bool half_to_float) {
  (void)wrap_dim(dim, self.dim());
  require_floating(self.dtype, "self");
  if (half_to_float && self.dtype != DType::float16) {
    throw TypeError("argument 'half_to_float' is true, but 'self' has dtype {} rather than float16",
                    self.dtype);
  }
  return {self.shape, half_to_float ? DType::float32 : self.dtype};
}

TensorSpec softmax_to_float_shape(const TensorSpec& self, int64_t dim) {
  return {softmax_shape(self, dim, false).shape, accumulation_dtype(self.dtype)};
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

/// Defines `NAME.int` and the fused primitives beneath it, and gives the backward one.
OpBuilder<Op> define_variant(Builtins& libs, std::string_view name,
                             decltype(&softmax_backward) backward) {
  Library& aten = libs.aten;
  const auto vjp = [backward](const Tensor& grad, const Result& y, const TensorSpec& self,
                              int64_t dim) { return backward(grad, y, dim, self.dtype); };
  const TypedOp<Tensor(const Tensor&, int64_t, bool)> fused =
      aten.define<Tensor(const Tensor&, int64_t, bool)>(
              fmt::format("_{}(Tensor self, int dim, bool half_to_float) -> Tensor", name))
          .shape(softmax_shape)
          .tag(Tag::autocast_wide)
          .vjp(vjp)
          .jvp(from_vjp)
          .batch(batch_along("dim"));

  // Its result has the accumulation dtype. ATen's `half_to_float` would refuse bfloat16, and also
  // the float32 that `Autocast` or a converted program brings.
  const TypedOp<Tensor(const Tensor&, int64_t)> to_float =
      libs.strata
          .define<Tensor(const Tensor&, int64_t)>(
              fmt::format("{}_to_float(Tensor self, int dim) -> Tensor", name))
          .shape(softmax_to_float_shape)
          .default_kernel(
              [fused](const Tensor& self, int64_t dim) { return fused(widen(self), dim, false); })
          .vjp(vjp)
          .jvp(from_vjp)
          .batch(batch_along("dim"));

  aten.define(fmt::format("{}.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor", name))
      .composite([fused, to_float](const Tensor& self, int64_t dim, std::optional<DType> dtype) {
        if (dtype) {
          require_floating(*dtype, "dtype");
        }
        if (is_half_precision(self.dtype()) && dtype == accumulation_dtype(self.dtype())) {
          return to_float(self, dim);
        }
        return fused(dtype ? to(self, *dtype) : self, dim, false);
      });

  return aten
      .define(fmt::format("_{}_backward_data(Tensor grad_output, Tensor output, int dim, "
                          "ScalarType input_dtype) -> Tensor",
                          name))
      .shape(softmax_backward_shape)
      .jvp(from_vjp)
      .batch(batch_along("dim"));
}

}  // namespace

Tensor softmax(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  return call<"aten::softmax.int">(self, dim, dtype);
}
Tensor log_softmax(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  return call<"aten::log_softmax.int">(self, dim, dtype);
}

void define_softmax_ops(Builtins& libs) {
  define_variant(libs, "softmax", softmax_backward).vjp(softmax_backward_vjp());
  define_variant(libs, "log_softmax", log_softmax_backward).vjp(log_softmax_backward_vjp());
}

}  // namespace strata
