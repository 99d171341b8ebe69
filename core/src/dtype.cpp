#include <strata/core/dtype.h>
#include <strata/core/error.h>

#include <algorithm>

namespace strata {

void detail::throw_not_real(DType dtype) {
  throw TypeError("{} is not supported here; pass real numbers, such as real(z) or abs(z)", dtype);
}

std::string_view to_string(DType dtype) {
  return detail::dtype_table.at(static_cast<size_t>(dtype)).name;
}

std::optional<DType> parse_dtype(std::string_view name) {
  const auto* const found =
      std::ranges::find(all_dtypes, name, [](DType dtype) { return to_string(dtype); });
  return found != all_dtypes.end() ? std::optional(*found) : std::nullopt;
}

}  // namespace strata
