#pragma once

#include <strata/core/tensor.h>
#include <strata/kernels/detail/task.h>

// Products and attention, for a caller that has chosen where their results go.
namespace strata::detail {

/// `result = a @ b + addend` for a batch of float32 or float64 matrices. No size is 0.
struct ProductShape {
  DType dtype;
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
  /// Three for each. The rows of the addend are contiguous, and it has no strides if it is absent.
  Dims a_strides;
  Dims b_strides;
  Dims addend_strides;
};

/// Its operands are the result, which is contiguous, `a`, `b` and the addend.
[[nodiscard]] TaskPtr make_product(const ProductShape& shape);

/// What a query gets that the mask lets see no key.
enum class BlindQueries : uint8_t { get_zeros, get_nan };

/// Fills the results of `strata::attention`, for float32 or float64 operands that have one batch.
void attend(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
            double scale, BlindQueries blind, std::span<const Tensor> results);

}  // namespace strata::detail
