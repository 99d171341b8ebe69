#pragma once

#include <string_view>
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

/// Has a loaded library use its own definition of each function or object that `is_private`, as
/// linking it with `-Bsymbolic` would have. The loader gives it the first of that name in the
/// process.
void bind_to_itself(void* handle, bool (*is_private)(std::string_view name));

}  // namespace strata::bridge
