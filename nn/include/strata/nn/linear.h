#pragma once

#include <strata/nn/module.h>

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)

namespace strata::nn {

struct LinearOptions {
  bool bias = true;
  DType dtype = default_dtype;
};

/// [..., in_features] gives [..., out_features].
class Linear : public Module<Linear> {
 public:
  Linear(int64_t in_features, int64_t out_features, LinearOptions options = {});

  [[nodiscard]] Tensor forward(const Tensor& input) const;

  /// [out_features, in_features]
  Tensor& weight;
  Tensor& bias;
};

struct EmbeddingOptions {
  /// A row that starts as zeros and gets no gradient. A negative one counts from the end.
  std::optional<int64_t> padding_idx = std::nullopt;
  bool scale_grad_by_freq = false;
  DType dtype = default_dtype;
};

/// Indices of any shape give their rows of `weight`, along a new last dimension.
class Embedding : public Module<Embedding> {
 public:
  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options = {});

  [[nodiscard]] Tensor forward(const Tensor& indices) const;

  /// [num_embeddings, embedding_dim]
  Tensor& weight;

 private:
  int64_t padding_row_;
  bool scale_grad_by_freq_;
};

}  // namespace strata::nn

#pragma GCC visibility pop
