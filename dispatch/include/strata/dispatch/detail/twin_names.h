#pragma once

#include <strata/dispatch/op.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace strata::detail {

/// Where functionalize defines *twins*: pure operators that run a writing one on copies.
inline constexpr std::array<std::string_view, 2> twin_namespaces{"functional",
                                                                 "functional_aliased"};

[[nodiscard]] inline bool is_twin(const Op& op) {
  const std::string_view name = op.name();
  return std::ranges::count(twin_namespaces, name.substr(0, name.find("::"))) > 0;
}

}  // namespace strata::detail
