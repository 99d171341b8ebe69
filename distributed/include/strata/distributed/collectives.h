#pragma once

#include <strata/core/tensor.h>

#include <cstdint>

#pragma GCC visibility push(default)

// Every rank must make the same calls in the same order, with tensors of one shape and dtype and
// with equal arguments. Otherwise each throws MismatchError. Results are new and contiguous.
//
// Gradients are those of the sum of all the ranks' losses. So backward communicates too, and every
// rank must run it through the same calls.
namespace strata::distributed {

enum class ReduceOp : uint8_t { sum, mean, product, min, max };

/// Combines the ranks' tensors element by element, and gives every rank the very same bits. The
/// dtype is kept, so integers wrap, and the sum of bools is whether any is set. Throws TypeError
/// for the mean of a dtype that is not floating.
[[nodiscard]] Tensor all_reduce(const Tensor& x, ReduceOp op = ReduceOp::sum);

/// The ranks' tensors stacked along a new first dimension, so that row `r` is that of rank `r`.
[[nodiscard]] Tensor all_gather(const Tensor& x);

/// Gives rank `r` the sum of row `r` of the ranks' tensors. Throws ShapeError unless `x` has a row
/// for each rank.
[[nodiscard]] Tensor reduce_scatter(const Tensor& x);

/// A copy of the tensor of rank `root`. On the others, `x` only gives the shape and dtype. Throws
/// ValueError if there is no such rank.
[[nodiscard]] Tensor broadcast(const Tensor& x, int64_t root = 0);

}  // namespace strata::distributed

#pragma GCC visibility pop
