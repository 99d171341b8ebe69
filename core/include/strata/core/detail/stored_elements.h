#pragma once

#include <strata/core/scalar.h>

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)

// Elements in memory, including those of the float8 dtypes, which have no C++ type.
namespace strata::detail {

/// Exact. `dtype` is a storage dtype.
void decode_float8(float* to, const std::byte* from, DType dtype, int64_t count);

/// Rounds and overflows as PyTorch does. `dtype` is a storage dtype.
void encode_float8(std::byte* to, DType dtype, const float* from, int64_t count);

/// Whether `number` is NaN or lies within the range of the storage dtype `dtype`.
[[nodiscard]] bool fits_float8(double number, DType dtype);

// One element of any dtype.
[[nodiscard]] Scalar load_element(const std::byte* from, DType dtype);
void store_element(std::byte* to, DType dtype, const Scalar& value);

}  // namespace strata::detail

#pragma GCC visibility pop
