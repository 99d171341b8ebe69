#pragma once

#include <cstdint>
#include <optional>

#include "linalg/matrices.h"

// A loop for matrices so small that calling LAPACK would cost more than the arithmetic.
namespace strata::cpu::linalg {

/// The most rows and columns that it takes.
inline constexpr int64_t small_order = 12;

/// What a routine of LAPACK does, for matrices that are not empty.
struct SmallTask {
  /// `potrf` reads the lower triangle, and writes all of its result.
  enum class Routine : uint8_t { potrf, getrf, gesv, trsm };

  Routine routine;
  Matrices a;
  std::optional<Matrices> b = std::nullopt;
  Matrices result;
  // Both are contiguous.
  int* pivots = nullptr;
  int* info = nullptr;
  bool upper = false;
  bool unitriangular = false;
};

void run_small(DType dtype, int64_t count, const SmallTask& task);

}  // namespace strata::cpu::linalg
