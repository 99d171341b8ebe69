#pragma once

#include <strata/core/tensor.h>

#pragma GCC visibility push(default)

// Matrices in fewer bits, and the products that read them as they are. `quantize_weights` puts them
// into a whole model.
namespace strata {

enum class WeightFormat : uint8_t {
  bfloat16,
  /// With a scale for each row.
  int8,
  /// With a scale for each 32 elements of a row, which makes 4.5 bits.
  int4,
};

/// A matrix [rows, columns].
///
///     format     codes                          scales
///     bfloat16   bfloat16 [rows, columns]       undefined
///     int8       int8 [rows, columns]           float32 [rows, 1]
///     int4       uint8 [rows, 16 * groups]      bfloat16 [rows, groups]
struct NarrowMatrix {
  Tensor codes;
  Tensor scales;
  int64_t columns = 0;
};

/// Rounds a floating matrix. Throws ValueError for an element that the format cannot hold.
[[nodiscard]] NarrowMatrix quantize_matrix(const Tensor& matrix, WeightFormat format);

/// The numbers that it stands for.
[[nodiscard]] Tensor narrow_matrix(const NarrowMatrix& weight, DType dtype = default_dtype);

/// `self @ weight`, or `self @ weight.t()` if `transposed`, in the dtype of `self`. Unless it is
/// `exact`, a product with int8 or int4 may round each row of `self` to 65,535 even steps.
[[nodiscard]] Tensor narrow_mm(const Tensor& self, const NarrowMatrix& weight, bool transposed,
                               bool exact = false);

/// `narrow_mm` for an input of any rank, plus `bias`. By default it is `linear`.
[[nodiscard]] Tensor narrow_linear(const Tensor& input, const NarrowMatrix& weight,
                                   const Tensor& bias = {}, bool transposed = true);

/// `embedding`. It widens only the rows that it gives.
[[nodiscard]] Tensor narrow_embedding(const NarrowMatrix& weight, const Tensor& indices,
                                      DType dtype = default_dtype);

/// `self @ (mat2 * scales[:, None]).t()` for an int8 `mat2`: PyTorch's `_weight_int8pack_mm`.
[[nodiscard]] Tensor weight_int8pack_mm(const Tensor& self, const Tensor& mat2,
                                        const Tensor& scales);

}  // namespace strata

#pragma GCC visibility pop
