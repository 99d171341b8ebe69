#pragma once

#include <strata/dispatch/op.h>

#include <optional>
#include <string_view>

#pragma GCC visibility push(default)

namespace strata {

/// A call's arguments by name, since the overloads of one operator have them in different places.
struct NamedArguments {
  /// False if the argument is absent, or the overload has none of that name.
  [[nodiscard]] bool has(std::string_view name) const {
    const std::optional<size_t> index = op.schema().find_argument(name);
    return index && !args[*index].is_none();
  }

  /// The argument, or `otherwise` if it is absent or the overload has none of that name.
  template <class T>
  [[nodiscard]] T get(std::string_view name, const T& otherwise = {}) const {
    const std::optional<size_t> index = op.schema().find_argument(name);
    return index && !args[*index].is_none() ? T(args[*index].as<T>()) : otherwise;
  }

  const Op& op;
  Arguments args;
};

}  // namespace strata

#pragma GCC visibility pop
