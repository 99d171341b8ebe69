#pragma once

#include <strata/core/tensor.h>

#include <string_view>
#include <unordered_set>
#include <vector>

// What all optimisers do with their parameters.
namespace strata::nn {

/// Tensors by identity.
using ParameterSet = std::unordered_set<const void*>;

/// Gives the identities of a group's `parameters`. Throws ValueError for one that is undefined, is
/// no leaf, comes twice or is among the earlier groups' `members`.
ParameterSet check_new_group(std::string_view owner, size_t group,
                             const std::vector<Tensor>& parameters, const ParameterSet& members);

/// The parameter's dtype, or float32 for a half type. The squares of ordinary gradients vanish in
/// float16, and small changes do in either half type.
[[nodiscard]] DType buffer_dtype(const Tensor& parameter);

/// Zeros in that dtype.
[[nodiscard]] Tensor new_buffer(const Tensor& parameter);

/// `view_as_real` of a complex tensor, and any other itself, even if it is undefined.
[[nodiscard]] Tensor real_numbers_of(const Tensor& tensor);

}  // namespace strata::nn
