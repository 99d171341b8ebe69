#pragma once

#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace strata {

/// Replaces the file at `path` all at once, as the savers of tensors do. Throws IoError, and then
/// leaves the old contents.
void save_text(const std::string& path, std::string_view text);

}  // namespace strata

#pragma GCC visibility pop
