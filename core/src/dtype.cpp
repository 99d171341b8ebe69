#include <strata/core/dtype.h>

#include "names.h"

namespace strata {
namespace {

constexpr std::array<std::string_view, all_dtypes.size()> dtype_names = {
    "bool",  "uint8",   "int8",     "int16",   "int32",
    "int64", "float16", "bfloat16", "float32", "float64"};

}  // namespace

std::string_view to_string(DType dtype) { return dtype_names.at(static_cast<size_t>(dtype)); }

std::optional<DType> parse_dtype(std::string_view name) {
  return find_enumerator<DType>(dtype_names, name);
}

}  // namespace strata
