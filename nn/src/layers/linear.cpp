#include <strata/kernels/embedding.h>
#include <strata/kernels/matmul.h>
#include <strata/nn/linear.h>

#include "arguments.h"
#include "layers/default_init.h"

namespace strata::nn {
namespace {

Tensor linear_weight(int64_t in_features, int64_t out_features, DType dtype) {
  const Checks checks{"Linear"};
  return default_weights(
      {checks.size("out_features", out_features), checks.size("in_features", in_features)},
      in_features, checks.inexact("dtype", dtype));
}

Tensor embedding_weight(int64_t num_embeddings, int64_t embedding_dim, DType dtype) {
  const Checks checks{"Embedding"};
  return randn(
      {checks.size("num_embeddings", num_embeddings), checks.size("embedding_dim", embedding_dim)},
      checks.inexact("dtype", dtype));
}

/// -1 for none.
int64_t padding_row(std::optional<int64_t> padding_idx, int64_t rows) {
  if (!padding_idx) {
    return -1;
  }
  Checks{"Embedding"}.require(*padding_idx >= -rows && *padding_idx < rows, "padding_idx",
                              *padding_idx, fmt::format("name one of the {} rows", rows));
  return (*padding_idx + rows) % rows;
}

}  // namespace

Linear::Linear(int64_t in_features, int64_t out_features, LinearOptions options)
    : weight(add_parameter("weight", linear_weight(in_features, out_features, options.dtype))),
      bias(add_parameter("bias", options.bias
                                     ? default_weights({out_features}, in_features, options.dtype)
                                     : Tensor())) {}

Tensor Linear::forward(const Tensor& input) const { return linear(input, weight, bias); }

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options)
    : weight(
          add_parameter("weight", embedding_weight(num_embeddings, embedding_dim, options.dtype))),
      padding_row_(padding_row(options.padding_idx, num_embeddings)),
      scale_grad_by_freq_(options.scale_grad_by_freq) {
  if (padding_row_ >= 0) {
    weight.detach()[padding_row_].zero_();
  }
}

Tensor Embedding::forward(const Tensor& indices) const {
  return embedding(weight, indices, padding_row_, scale_grad_by_freq_);
}

}  // namespace strata::nn
