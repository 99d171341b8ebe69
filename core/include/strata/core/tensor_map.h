#pragma once

#include <strata/core/tensor.h>

#include <map>
#include <string>

#pragma GCC visibility push(default)

namespace strata {

/// Tensors by name, as in a module's state or a file of weights. It is a tree, so transforms take
/// it.
using TensorMap = std::map<std::string, Tensor>;

}  // namespace strata

#pragma GCC visibility pop
