#pragma once

#include <functional>
#include <string>

#include "torch/pickle.h"

namespace strata::detail::pickle {

/// Calls `visit` with each number, tensor and storage below `root`, and the keys and positions that
/// lead to it, joined with dots. Before the first call it throws IoError if the containers are
/// cyclic, too deep, or shared so often that they would unfold beyond the limits.
void flatten(const Value& root, int64_t max_values,
             const std::function<void(const std::string&, const Value&)>& visit);

}  // namespace strata::detail::pickle
