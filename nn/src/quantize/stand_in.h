#pragma once

#include <strata/kernels/narrow.h>

#include <string>
#include <utility>
#include <vector>

// A module's code reads its weights through plain references. So a quantised one leaves a wrapper
// tensor there, which turns each call on it into one on the codes.
namespace strata::detail {

[[nodiscard]] Tensor make_narrow_weight(const NarrowMatrix& matrix, DType dtype);

/// The places of its codes and scales, each with the suffix of its name. Export and
/// `functional_call` can put other tensors there. Empty for any other tensor.
[[nodiscard]] std::vector<std::pair<std::string, Tensor*>> narrow_parts(const Tensor& tensor);

[[nodiscard]] bool is_narrow_weight(const Tensor& tensor);

}  // namespace strata::detail
