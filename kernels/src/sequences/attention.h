#pragma once

#include <strata/core/tensor.h>

// The loops of `strata::attention` and its backward operator; see ops/src/sequences/attention.cpp.
// Beside their results they need only a few tiles of memory for each thread.
namespace strata::cpu {

/// The arguments that the two operators share.
struct Attention {
  const Tensor& query;
  const Tensor& key;
  const Tensor& value;
  const Tensor& mask;
  bool is_causal;
  double scale;
  /// The total of a query that sees no key. With 0 it gets NaN, as a plain softmax gives.
  double blind_total = 1;
  /// A power of two that scales the weights and their total. At 1 / keys, no sum of values
  /// overflows.
  double damping = 1;
};

/// Where the keys that a row of a bool mask shows end, rounded up to a tile: at least `least`,
/// which is such an end, and at most `count`. Attention reads no keys or values after that.
[[nodiscard]] int64_t end_of_shown(const std::byte* row, int64_t least, int64_t count);

/// The rows of `out` are contiguous, as are the other results.
void attention(const Attention& call, const Tensor& out, const Tensor& shift, const Tensor& total);

/// The results are contiguous.
void attention_backward(const Attention& call, const Tensor& grad, const Tensor& baseline,
                        const Tensor& shift, const Tensor& of_query, const Tensor& of_key,
                        const Tensor& of_value);

}  // namespace strata::cpu
