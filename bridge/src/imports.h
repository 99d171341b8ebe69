#pragma once

#include <vector>

namespace strata::bridge {

/// A symbol that a library leaves for the loader to find.
struct Import {
  const char* name;
  /// Null if any will do.
  const char* version;
};

/// Of a loaded library, given by its handle from `dlopen`.
[[nodiscard]] std::vector<Import> imports_of(void* handle);

}  // namespace strata::bridge
