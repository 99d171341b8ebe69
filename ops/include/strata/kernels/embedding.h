#pragma once

#include <strata/core/tensor.h>

#include <cstdint>

#pragma GCC visibility push(default)

// Looking up rows of the matrix `weight`. Indices are int64 or int32, and one that is negative or
// out of range throws IndexError. Gradients are always dense, whatever a schema's `sparse` says.
namespace strata {

/// The row for each element of `indices`, along a new last dimension. Row `padding_idx` gets no
/// gradient, and a negative one names no row. With `scale_grad_by_freq`, each row's gradient is
/// divided by the number of times that it was looked up.
[[nodiscard]] Tensor embedding(const Tensor& weight, const Tensor& indices, SymInt padding_idx = -1,
                               bool scale_grad_by_freq = false);

/// The gradient that `embedding` gives to a `weight` of `num_weights` rows.
[[nodiscard]] Tensor embedding_dense_backward(const Tensor& grad_output, const Tensor& indices,
                                              SymInt num_weights, SymInt padding_idx,
                                              bool scale_grad_by_freq);

/// Scales down each row that `indices` names whose norm of order `norm_type` is above `max_norm`.
Tensor embedding_renorm_(const Tensor& self, const Tensor& indices, double max_norm,
                         double norm_type);

enum class BagMode : uint8_t { sum, mean, max };

struct EmbeddingBagOptions {
  /// As for `embedding`. It has no effect on a maximum.
  bool scale_grad_by_freq = false;
  BagMode mode = BagMode::sum;
  /// A factor for each index, for sums only.
  Tensor per_sample_weights = {};
  /// Whether `offsets` has one more element, which says where the last bag ends.
  bool include_last_offset = false;
  /// A row that is left out of every bag, unless it is negative.
  int64_t padding_idx = -1;
};

/// One row for each bag, which combines the rows that it names. The bags follow each other in the
/// vector `indices`, and start at `offsets`, which rise from 0. An empty bag gives zeros.
///
///     embedding_bag(w, tensor({4, 1, 2}), tensor({0, 2}))  // [w[4] + w[1], w[2]]
[[nodiscard]] Tensor embedding_bag(const Tensor& weight, const Tensor& indices,
                                   const Tensor& offsets, const EmbeddingBagOptions& options = {});

/// int64 zeros along a new last dimension, with a one at the position that each element of the
/// int64 tensor `self` holds. -1 classes stands for one more than the largest, which reads the
/// data.
[[nodiscard]] Tensor one_hot(const Tensor& self, int64_t num_classes = -1);

}  // namespace strata

#pragma GCC visibility pop
