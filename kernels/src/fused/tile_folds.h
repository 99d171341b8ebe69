#pragma once

#include <strata/core/dtype.h>
#include <strata/ops/combine.h>

#include <cstdint>

// The reductions of a fused loop, on float, double and int64.
namespace strata::cpu {

/// Runs of `length` adjacent elements.
struct FoldBlock {
  const void* data;
  int64_t lines;
  /// In elements.
  int64_t line_stride;
  int64_t length;
  /// Adjacent elements too.
  void* out;
  /// For a sum that replaces `out`.
  double divisor;
};

using FoldFunction = void (*)(const FoldBlock&);

struct FoldKind {
  Combine combine;
  DType dtype;
  /// A result for each position in a line, rather than one for each line.
  bool is_across;
  /// Whether `out` holds the totals so far, in `total_dtype()`.
  bool accumulates;

  [[nodiscard]] DType total_dtype() const {
    return combine == Combine::add && dtype == DType::float32 ? DType::float64 : dtype;
  }
};

[[nodiscard]] FoldFunction fold_function(const FoldKind& kind);

}  // namespace strata::cpu
