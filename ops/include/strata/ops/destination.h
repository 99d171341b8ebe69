#pragma once

#include <strata/core/tensor_spec.h>

#include <string_view>

#pragma GCC visibility push(default)

// Checks of an argument that an operator writes.
namespace strata {

/// Throws ShapeError if elements of the argument `name` share an address, as an expanded tensor's
/// do.
void check_writable(const TensorSpec& destination, std::string_view name);

/// Throws unless `result` can be written into the argument `name`, which keeps its shape and dtype.
void check_destination(const TensorSpec& destination, const TensorSpec& result,
                       std::string_view name);

}  // namespace strata

#pragma GCC visibility pop
