#include <strata/core/dtype.h>
#include <strata/core/error.h>

#include <algorithm>

namespace strata {

void detail::throw_not_real(DType dtype) {
  if (is_storage_dtype(dtype)) {
    throw TypeError("{} only stores numbers; convert the tensor first, with to(DType::float32)",
                    dtype);
  }
  throw TypeError("{} is not supported here; pass real numbers, such as real(z) or abs(z)", dtype);
}

std::string_view to_string(DType dtype) {
  return detail::dtype_table.at(static_cast<size_t>(dtype)).name;
}

std::optional<DType> parse_dtype(std::string_view name) {
  const auto* const found = std::ranges::find(detail::dtype_table, name, &DTypeTraits::name);
  return found != detail::dtype_table.end()
             ? std::optional(static_cast<DType>(found - detail::dtype_table.begin()))
             : std::nullopt;
}

}  // namespace strata
