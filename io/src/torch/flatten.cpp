#include "torch/flatten.h"

#include <strata/core/error.h>
#include <strata/io/detail/limits.h>

#include <algorithm>

#include "readers.h"

namespace strata::detail::pickle {
namespace {

using Path = std::vector<Value>;

bool is_leaf(const Value& value) {
  if (const auto* const object = std::get_if<Object>(&value)) {
    return object->kind == Object::Kind::tensor || object->kind == Object::Kind::storage;
  }
  return std::holds_alternative<bool>(value) || std::holds_alternative<int64_t>(value) ||
         std::holds_alternative<double>(value) || std::holds_alternative<ComplexNumber>(value);
}

/// Calls `visit` with `value` and all below it, once for each path that leads to it.
template <class Visit>
void walk(const Value& value, Path& path, const Visit& visit) {
  visit(path, value);
  if (!std::holds_alternative<Container*>(value)) {
    return;
  }
  if (path.size() == limits::pickle_nesting) {
    throw IoError("its containers hold themselves, or nest deeper than the limit of {}",
                  limits::pickle_nesting);
  }
  const auto& [is_dict, items] = *std::get<Container*>(value);
  for (size_t i = 0; i < items.size(); ++i) {
    path.push_back(is_dict ? items[i++] : Value(static_cast<int64_t>(i)));
    walk(items[i], path, visit);
    path.pop_back();
  }
}

/// A dry run, which allocates nothing.
void check_limits(const Value& root, int64_t max_values) {
  const int64_t max_leaves = std::min(max_values, limits::pickle_leaves);
  const auto max_name_bytes = static_cast<size_t>(max_values * limits::pickle_name_bytes_per_step);
  constexpr size_t longest_number = 24;
  int64_t values = 0;
  int64_t leaves = 0;
  size_t name_bytes = 0;
  Path start;
  walk(root, start, [&](const Path& path, const Value& value) {
    if (is_leaf(value)) {
      ++leaves;
      for (const Value& key : path) {
        const auto* const text = std::get_if<std::string_view>(&key);
        name_bytes += 1 + (text != nullptr ? text->size() : longest_number);
      }
    }
    if (++values > max_values || leaves > max_leaves || name_bytes > max_name_bytes) {
      throw IoError(
          "its containers unfold beyond the limits of {} values, {} tensors and numbers, or {} "
          "bytes of names",
          max_values, max_leaves, max_name_bytes);
    }
  });
}

std::string name_of(const Path& path) {
  if (path.empty()) {
    return sole_tensor_name;
  }
  std::string name;
  for (const Value& key : path) {
    std::visit(
        [&]<class Key>(const Key& plain) {
          if constexpr (std::is_same_v<Key, bool>) {
            name += plain ? "True." : "False.";
          } else if constexpr (std::is_arithmetic_v<Key> || std::is_same_v<Key, std::string_view>) {
            name += fmt::format("{}.", plain);
          } else {
            throw IoError("a key of the dict at {} is neither a string nor a number",
                          in_quotes(name));
          }
        },
        key);
  }
  name.pop_back();
  return name;
}

}  // namespace

void flatten(const Value& root, int64_t max_values,
             const std::function<void(const std::string&, const Value&)>& visit) {
  check_limits(root, max_values);
  Path start;
  walk(root, start, [&](const Path& path, const Value& value) {
    if (is_leaf(value)) {
      visit(name_of(path), value);
    }
  });
}

}  // namespace strata::detail::pickle
