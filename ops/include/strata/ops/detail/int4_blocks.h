#pragma once

#include <strata/kernels/quantized_matmul.h>

#include <cstdint>

namespace strata::detail {

/// How the codes of a weight of [n, k] are packed. Its rows go in blocks of `rows`, and the last
/// block may be short. A block is k runs of bytes, each with the codes of one column.
struct Int4Blocks {
  explicit Int4Blocks(Int4Layout layout)
      : rows(layout == Int4Layout::avx512 ? 64 : 32), is_split(layout != Int4Layout::portable) {}

  int64_t rows;
  /// Whether the low halves of a run are the first half of a whole block's rows, and the high ones
  /// the rest. Otherwise, and always in a short block, a byte holds two adjacent rows.
  bool is_split;
};

/// The uint8 [..., n, k] codes that `packed`, of [..., n, k / 2], holds.
[[nodiscard]] Tensor unpack_int4(const Tensor& packed, Int4Layout layout);

}  // namespace strata::detail
