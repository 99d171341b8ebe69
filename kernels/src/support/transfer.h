#pragma once

#include <strata/core/dtype.h>

#include <cstddef>
#include <cstdint>

// Moving and converting runs of elements on one thread. Source and destination must not overlap.
namespace strata::cpu {

/// Converts `count` adjacent elements as `convert_element` does.
void convert(void* to, DType to_dtype, const void* from, DType from_dtype, int64_t count);

/// A rectangle of elements, given by its corner and its strides in bytes.
struct Tile {
  std::byte* data;
  int64_t row_stride;
  int64_t column_stride;
};

struct Extent {
  int64_t rows;
  int64_t columns;
};

/// Copies elements of `element_bytes` each. Runs, repeats and transpositions go by whole vectors.
void copy_tile(const Tile& to, const Tile& from, Extent extent, int64_t element_bytes);

}  // namespace strata::cpu
