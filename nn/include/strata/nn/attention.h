#pragma once

#include <strata/nn/linear.h>

#include <cstdint>
#include <optional>
#include <tuple>

#pragma GCC visibility push(default)

namespace strata::nn {

struct MultiheadAttentionOptions {
  /// Of the attention weights, in training mode.
  double dropout = 0;
  bool bias = true;
  /// The features of the keys and of the values, if they differ from the queries'.
  std::optional<int64_t> kdim = std::nullopt;
  std::optional<int64_t> vdim = std::nullopt;
  /// Whether sequences are [batch, length, features] rather than [length, batch, features].
  bool batch_first = false;
};

/// For L queries and S keys. A bool mask is true where attention is *not* allowed, which is the
/// opposite of `scaled_dot_product_attention`; a floating one is added to the scores.
struct AttentionOptions {
  /// [batch, S], or [S] without a batch.
  Tensor key_padding_mask = {};
  /// Turning this off is faster, and takes memory linear in L and S.
  bool need_weights = true;
  /// [L, S] or [batch * num_heads, L, S].
  Tensor attn_mask = {};
  /// Whether the weights are [batch, L, S] rather than [batch, num_heads, L, S].
  bool average_attn_weights = true;
  /// Hides the keys after `i` from query `i`. It needs no mask, and adds to any that are given.
  bool is_causal = false;

  static constexpr std::tuple tree_fields{
      Field{"key_padding_mask", &AttentionOptions::key_padding_mask},
      Field{"need_weights", &AttentionOptions::need_weights},
      Field{"attn_mask", &AttentionOptions::attn_mask},
      Field{"average_attn_weights", &AttentionOptions::average_attn_weights},
      Field{"is_causal", &AttentionOptions::is_causal}};
};

/// Gives the output, in the shape of `query`, and the attention weights or an undefined tensor. The
/// batch dimension may be left out. A query that may attend to no key has weights of zero.
///
///     auto [y, weights] = attention(x, x, x, {.need_weights = false, .is_causal = true});
class MultiheadAttention : public Module<MultiheadAttention> {
 public:
  MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                     const MultiheadAttentionOptions& options = {});

  [[nodiscard]] std::tuple<Tensor, Tensor> forward(const Tensor& query, const Tensor& key,
                                                   const Tensor& value,
                                                   const AttentionOptions& options = {}) const;

  using Module::operator();
  /// So that the options can be written in braces.
  std::tuple<Tensor, Tensor> operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                        const AttentionOptions& options) const;

  /// The three projections, stacked. If `kdim` or `vdim` differs, the next three stand in for it.
  Tensor& in_proj_weight = add_parameter("in_proj_weight", {});
  Tensor& q_proj_weight = add_parameter("q_proj_weight", {});
  Tensor& k_proj_weight = add_parameter("k_proj_weight", {});
  Tensor& v_proj_weight = add_parameter("v_proj_weight", {});
  Tensor& in_proj_bias = add_parameter("in_proj_bias", {});
  Linear& out_proj;

 private:
  void check_inputs(const Tensor& query, const Tensor& key, const Tensor& value) const;
  [[nodiscard]] std::vector<Tensor> project(const Tensor& query, const Tensor& key,
                                            const Tensor& value) const;

  int64_t embed_dim_;
  int64_t num_heads_;
  MultiheadAttentionOptions options_;
};

}  // namespace strata::nn

#pragma GCC visibility pop
