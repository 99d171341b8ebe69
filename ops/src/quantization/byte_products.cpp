// Products of two matrices of 8-bit elements.
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/quantized_matmul.h>
#include <strata/kernels/views.h>

#include "quantization/quantization.h"
#include "support/checks.h"

namespace strata::quantization {
namespace {

void require_matrices_fit(const TensorSpec& self, const TensorSpec& mat2) {
  require_rank({"self", self}, 2);
  require_rank({"mat2", mat2}, 2);
  if (!expect(self.shape[1] == mat2.shape[0])) {
    throw ShapeError(
        "argument 'mat2' has shape {}, but 'self' has shape {}; dimension 0 of 'mat2' must have "
        "size {}",
        mat2.shape, self.shape, self.shape[1]);
  }
}

TensorSpec int_mm_shape(const TensorSpec& self, const TensorSpec& mat2) {
  require_matrices_fit(self, mat2);
  if ((self.dtype != DType::int8 && self.dtype != DType::uint8) || mat2.dtype != DType::int8) {
    throw TypeError(
        "arguments 'self' and 'mat2' are {} and {}, but 'self' must be int8 or uint8, and 'mat2' "
        "int8",
        self.dtype, mat2.dtype);
  }
  return {{self.shape[0], mat2.shape[1]}, DType::int32};
}

BatchResult int_mm_batch(const BatchCall& call) {
  const Shape& shape = example_result(call).shape;
  if (!call.dim_of(1)) {
    const Tensor rows = int_mm(flatten(batch_first(call, 0), 0, 1), call.args[1].as<Tensor>());
    return {{view(rows, with_batch(call.batch_size, shape))}};
  }
  if (!call.dim_of(0)) {
    const Tensor columns = flatten(transpose(batch_first(call, 1), 0, 1), 1, 2);
    return {
        {view(int_mm(call.args[0].as<Tensor>(), columns), {shape[0], call.batch_size, shape[1]})},
        {1}};
  }
  return {{bmm(to(batch_first(call, 0), DType::int32), to(batch_first(call, 1), DType::int32))}};
}

/// `each` is the shape that `scale` has unless it is one number.
Tensor scaled_matrix(const Tensor& x, std::string_view name, const Tensor& scale,
                     std::string_view scale_name, const Shape& each) {
  if (!is_storage_dtype(x.dtype())) {
    throw TypeError("argument '{}' is {}, but must be of a float8 dtype", name, x.dtype());
  }
  if (scale.dtype() != DType::float32) {
    throw TypeError("argument '{}' is {}, but must be float32", scale_name, scale.dtype());
  }
  const bool is_one_number = is_known(scale.spec().numel() == 1);
  if (!is_one_number) {
    require_shape({scale_name, scale.spec()}, each);
  }
  return to(x, DType::float32) * (is_one_number ? reshape(scale, Shape()) : scale);
}

Tensor scaled_mm_composite(const Tensor& self, const Tensor& mat2, const Tensor& scale_a,
                           const Tensor& scale_b, const Tensor& bias, const Tensor& scale_result,
                           std::optional<DType> out_dtype, bool /*use_fast_accum*/) {
  require_matrices_fit(self.spec(), mat2.spec());
  const DType dtype = out_dtype.value_or(self.dtype());
  const Tensor left = scaled_matrix(self, "self", scale_a, "scale_a", {self.sym_size(0), 1});
  Tensor result = mm(left, scaled_matrix(mat2, "mat2", scale_b, "scale_b", {1, mat2.sym_size(1)}));
  if (bias.defined()) {
    result = result + to(along_axis(bias, "bias", result, 1), DType::float32);
  }
  if (scale_result.defined() && out_dtype && is_storage_dtype(dtype)) {
    result = result * reciprocal(only_element(scale_result, "scale_result", DType::float32));
  }
  return to(result, dtype);
}

}  // namespace
}  // namespace strata::quantization

void strata::define_byte_product_ops(Library& aten) {
  using namespace quantization;
  aten.define("_int_mm(Tensor self, Tensor mat2) -> Tensor")
      .shape(int_mm_shape)
      .batch(int_mm_batch)
      .flops([](const TensorSpec& a, const TensorSpec& b) { return 2 * a.numel() * b.shape[1]; })
      .tag(Tag::non_differentiable);
  aten.define(
          "_scaled_mm(Tensor self, Tensor mat2, Tensor scale_a, Tensor scale_b, Tensor? bias=None, "
          "Tensor? scale_result=None, ScalarType? out_dtype=None, bool use_fast_accum=False) -> "
          "Tensor")
      .composite(scaled_mm_composite);
}
