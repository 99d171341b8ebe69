#pragma once

#include <strata/modes/vmap.h>

#include <span>
#include <vector>

// For code that looks at several gradients at once, after the `vmap`s of forward have ended.
namespace strata::detail {

/// What a tensor is to the tape or the `grad` that differentiates it.
struct AllExamples {
  Tensor tensor;
  /// One for each `vmap` that the thread was in, outermost first.
  std::vector<BatchDim> dims;
};

[[nodiscard]] AllExamples all_examples(const Tensor& tensor);

/// Shows `f` one example of `tensors`, which lie as their `dims` say, and may be undefined. It
/// returns replacements for the first ones, which come back lying as those do.
[[nodiscard]] std::vector<Tensor> replace_per_example(const FlatFunction& f,
                                                      std::span<const Tensor> tensors,
                                                      std::span<const std::vector<BatchDim>> dims);

}  // namespace strata::detail
