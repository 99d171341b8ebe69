#pragma once

#include <string_view>

// Dotted paths of modules and their tensors. The root's is empty.
namespace strata::detail {

/// Whether `path` lies strictly beneath `ancestor`. "ab" does not lie beneath "a".
[[nodiscard]] inline bool is_beneath(std::string_view path, std::string_view ancestor) {
  return path.size() > ancestor.size() && path.starts_with(ancestor) &&
         (ancestor.empty() || path[ancestor.size()] == '.');
}

/// The way from `ancestor` to a `path` beneath it.
[[nodiscard]] inline std::string_view relative_to(std::string_view ancestor,
                                                  std::string_view path) {
  return path.substr(ancestor.empty() ? 0 : ancestor.size() + 1);
}

[[nodiscard]] inline std::string_view parent_of(std::string_view path) {
  const size_t dot = path.rfind('.');
  return path.substr(0, dot == std::string_view::npos ? 0 : dot);
}

[[nodiscard]] inline std::string_view last_name_of(std::string_view path) {
  return relative_to(parent_of(path), path);
}

}  // namespace strata::detail
