#pragma once

#include <strata/core/tensor.h>
#include <strata/io/detail/byte_source.h>

#include <cstddef>
#include <span>

#pragma GCC visibility push(default)

// Between the bytes of a file and the elements of a tensor. No mode sees any of it.
namespace strata::detail {

/// How a file spells an element.
struct StoredType {
  /// For an unsigned type that Strata lacks, the signed one of the same width.
  DType dtype = default_dtype;
  bool is_unsigned = false;
  bool is_big_endian = false;

  /// The narrowest dtype that holds the values. For uint64, it holds those below 2^63.
  [[nodiscard]] DType loaded() const;

  friend bool operator==(const StoredType&, const StoredType&) = default;
};

/// The bytes that a dense tensor of this shape takes. Throws if the rank or the size is too large.
[[nodiscard]] int64_t stored_bytes(const Shape& shape, StoredType type);

/// Turns bytes of `type` into elements of `type.loaded()`, in place unless those are wider. Any
/// bool byte but 0 becomes true. Throws IoError for a uint64 that int64 cannot hold.
[[nodiscard]] Storage decode_elements(Storage bytes, StoredType type);

/// Decodes the next `bytes` bytes of `source`. Those that need no decoding may be mapped.
[[nodiscard]] Storage read_elements(ByteSource& source, int64_t bytes, StoredType type,
                                    std::string_view what);

/// The elements of `tensor` as one row-major block in host memory, which is a copy only if it has
/// to be. Throws if the tensor is undefined or has no data.
[[nodiscard]] Tensor row_major_on_host(const Tensor& tensor);

/// The bytes of a tensor that `row_major_on_host` gave.
[[nodiscard]] std::span<const std::byte> bytes_of(const Tensor& row_major);

}  // namespace strata::detail

#pragma GCC visibility pop
