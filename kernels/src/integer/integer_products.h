#pragma once

#include <strata/core/dtype.h>
#include <strata/ops/detail/int4_blocks.h>

#include <cstddef>
#include <cstdint>

namespace strata {
class Library;
}

namespace strata::cpu {

/// `c = a @ b` for [m, k] and [k, n], none of which is 0. `b` is int8, and `c` is contiguous.
struct ByteProduct {
  int64_t m;
  int64_t n;
  int64_t k;
  bool is_a_signed;
  /// The elements of a row are adjacent, and rows start `a_stride` apart.
  const std::byte* a;
  int64_t a_stride;
  /// Likewise, or else for its columns.
  const int8_t* b;
  int64_t b_stride;
  bool has_b_columns;
  int32_t* c;
};

/// Needs `has_b_columns`.
void multiply_bytes(const ByteProduct& task);

/// Whether oneDNN's product is exact here. Without VNNI, it saturates its sums of two terms.
[[nodiscard]] bool has_exact_onednn_bytes();
void multiply_bytes_on_onednn(const ByteProduct& task);

/// `c = a @ weight.t()` for [m, k] and [n, k]. All are contiguous.
struct Int4Product {
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t group_size;
  const float* a;
  const uint8_t* packed;
  detail::Int4Blocks blocks;
  /// [k / group_size, n, 2] of `scales_dtype`.
  const std::byte* scales;
  DType scales_dtype;
  float* c;
};

void multiply_int4(const Int4Product& task);

void register_integer_product_kernels(Library& lib);

}  // namespace strata::cpu
