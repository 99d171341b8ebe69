#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <vector>

#pragma GCC visibility push(default)

// Indexing with tensors, as in NumPy. The entries of `indices` apply to the leading dimensions in
// turn, and each is one of these:
//
// - undefined, which keeps its dimension whole, as `:` does;
// - int64 or int32 positions, of which negative ones count from the end;
// - a bool or uint8 mask, which spans as many dimensions as it has, and stands for a vector of the
//   positions where it is true.
//
// The positions broadcast together. Their shape takes the place of the indexed dimensions if those
// are adjacent, and otherwise comes first. A position that is out of range throws IndexError.
namespace strata {

/// A contiguous copy of the elements that `indices` select.
///
///     index(x, {x > 0})          // x[x > 0]
///     index(x, {Tensor(), ids})  // x[:, ids]
[[nodiscard]] Tensor index(const Tensor& self, const std::vector<Tensor>& indices);

/// Writes `values`, broadcast, to the elements that `indices` select, or with `accumulate` adds
/// them. Without it, a position that is named twice takes the later value. `values` has the dtype
/// of `self`, unless it is one element to be written wherever one mask holds. The arguments may
/// overlap in any way, and a call that throws has written nothing.
Tensor index_put_(const Tensor& self, const std::vector<Tensor>& indices, const Tensor& values,
                  bool accumulate = false);

/// What `index_put_` would leave in `self`, as a new tensor.
[[nodiscard]] Tensor index_put(const Tensor& self, const std::vector<Tensor>& indices,
                               const Tensor& values, bool accumulate = false);

/// A vector of the elements where the bool tensor `mask` holds, in row-major order. The two
/// broadcast together.
[[nodiscard]] Tensor masked_select(const Tensor& self, const Tensor& mask);

/// One row of int64 coordinates for each element that is not zero, in row-major order.
[[nodiscard]] Tensor nonzero(const Tensor& self);

/// The same as a vector for each dimension, which suits `index`.
[[nodiscard]] std::vector<Tensor> nonzero_numpy(const Tensor& self);
[[nodiscard]] std::vector<Tensor> where(const Tensor& condition);

/// `nonzero`, cut off or padded with `fill_value` to `size` rows, so that no size depends on data.
[[nodiscard]] Tensor nonzero_static(const Tensor& self, SymInt size, int64_t fill_value = -1);

}  // namespace strata

#pragma GCC visibility pop
