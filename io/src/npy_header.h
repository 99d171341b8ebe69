#pragma once

#include <strata/io/detail/byte_source.h>
#include <strata/io/detail/elements.h>

#include <string>
#include <string_view>

// A .npy file is a signature, a version, the length of a header, the header, and the elements. The
// header is a Python dict, such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
namespace strata::detail {

inline constexpr std::string_view npy_signature = "\x93NUMPY";

struct NpyHeader {
  StoredType type;
  Shape shape;
  bool is_column_major = false;
};

/// Reads up to the first element.
[[nodiscard]] NpyHeader read_npy_header(ByteSource& file);

/// All that comes before the row-major elements of `tensor`. Throws IoError for bfloat16.
[[nodiscard]] std::string npy_header_for(const Tensor& tensor);

}  // namespace strata::detail
