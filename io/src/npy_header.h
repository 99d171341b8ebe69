#pragma once

#include <strata/io/detail/byte_source.h>
#include <strata/io/detail/elements.h>

#include <optional>
#include <string>
#include <string_view>

// A .npy file is a signature, a version, the length of a header, the header, and the elements. The
// header is a Python dict, such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
namespace strata::detail {

inline constexpr std::string_view npy_signature = "\x93NUMPY";

struct NpyHeader {
  /// The dtype, such as "<f4".
  std::string descr;
  Shape shape;
  bool is_column_major = false;
};

[[nodiscard]] std::optional<StoredType> find_npy_type(std::string_view descr);

/// The same, but throws IoError for a dtype that Strata lacks.
[[nodiscard]] StoredType npy_type(std::string_view descr);

/// NumPy's word for a dtype that Strata lacks, such as "str" or "object".
[[nodiscard]] std::string_view name_of_missing_type(std::string_view descr);

/// How an array or a scalar that is left out is listed.
[[nodiscard]] std::string numpy_type_name(std::string_view dtype, bool is_scalar);

/// Reads up to the first element.
[[nodiscard]] NpyHeader read_npy_header(ByteSource& file);

/// All that comes before the row-major elements of `tensor`. Throws IoError for bfloat16.
[[nodiscard]] std::string npy_header_for(const Tensor& tensor);

}  // namespace strata::detail
