#pragma once

#include <strata/core/tensor.h>

#include <optional>

#pragma GCC visibility push(default)

// The shape rules of copies and fills, for a backend's kernels to call without boxing. The
// dispatcher runs a shape rule only for a kernel that fills new results.
namespace strata {

/// The result of `clone` and of `_to_copy`.
[[nodiscard]] TensorSpec copy_spec(const TensorSpec& self, std::optional<DType> dtype,
                                   std::optional<MemoryFormat> format);

/// Throws unless `copy_` accepts these arguments.
void check_copy_into(const TensorSpec& self, const TensorSpec& src);

/// Throws unless `fill_` accepts these arguments.
void check_fill(const Tensor& self, const Scalar& value);
void check_fill(const Tensor& self, const Tensor& value);

}  // namespace strata

#pragma GCC visibility pop
