#pragma once

#include <functional>
#include <string>

#include "torch/pickled_value.h"

namespace strata::detail::pickle {

struct FlatVisitor {
  /// For a tensor, a storage, a NumPy value or a number.
  std::function<void(const std::string& name, const Value& leaf)> load;
  std::function<void(const std::string& name, std::string_view type)> leave_out;
};

/// Visits all below `root`, naming each value by the keys, positions and attributes that lead to
/// it, joined with dots. Of an object of an unknown class only the tensors and arrays are loaded.
///
/// Before the first visit it throws IoError if a tensor would get no name, or if the containers are
/// cyclic, too deep, or shared so often that they would unfold beyond the limits.
void flatten(const Value& root, Heap& heap, const FlatVisitor& visitor);

}  // namespace strata::detail::pickle
