#pragma once

#include <strata/nn/attention.h>
#include <strata/nn/basic.h>
#include <strata/nn/normalization.h>

#include <concepts>
#include <cstdint>
#include <functional>
#include <string>
#include <tuple>
#include <utility>

#pragma GCC visibility push(default)

// The blocks of a transformer. Sequences and masks are those of `MultiheadAttention`: a bool mask
// is true where attention is *not* allowed, and an `is_causal` needs no mask.
//
//     nn::TransformerEncoderLayer layer(64, 4, {.activation = "gelu", .batch_first = true});
//     Tensor y = layer(x, {.src_key_padding_mask = is_padding, .is_causal = true});
namespace strata::nn {

/// "relu", "gelu" or a function.
struct TransformerActivation {
  // NOLINTBEGIN(google-explicit-constructor): options name it plainly.
  TransformerActivation(const char* known) : name(known) {}
  TransformerActivation(std::string known) : name(std::move(known)) {}
  template <std::invocable<const Tensor&> F>
  TransformerActivation(F own) : function(std::move(own)) {}
  // NOLINTEND(google-explicit-constructor)

  std::string name;
  std::function<Tensor(const Tensor&)> function;
};

struct TransformerLayerOptions {
  int64_t dim_feedforward = 2048;
  /// Of the attention weights, the activations and each block's result, in training mode.
  double dropout = 0.1;
  TransformerActivation activation = "relu";
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  /// Whether each norm is of a block's input, rather than of the sum of that and its result.
  bool norm_first = false;
  bool bias = true;
};

struct EncoderMasks {
  Tensor src_mask = {};
  Tensor src_key_padding_mask = {};
  bool is_causal = false;

  static constexpr std::tuple tree_fields{
      Field{"src_mask", &EncoderMasks::src_mask},
      Field{"src_key_padding_mask", &EncoderMasks::src_key_padding_mask},
      Field{"is_causal", &EncoderMasks::is_causal}};
};

/// Those of `tgt` are for the attention to itself, and those of `memory` for its attention to that.
struct DecoderMasks {
  Tensor tgt_mask = {};
  Tensor memory_mask = {};
  Tensor tgt_key_padding_mask = {};
  Tensor memory_key_padding_mask = {};
  bool tgt_is_causal = false;
  bool memory_is_causal = false;

  static constexpr std::tuple tree_fields{
      Field{"tgt_mask", &DecoderMasks::tgt_mask},
      Field{"memory_mask", &DecoderMasks::memory_mask},
      Field{"tgt_key_padding_mask", &DecoderMasks::tgt_key_padding_mask},
      Field{"memory_key_padding_mask", &DecoderMasks::memory_key_padding_mask},
      Field{"tgt_is_causal", &DecoderMasks::tgt_is_causal},
      Field{"memory_is_causal", &DecoderMasks::memory_is_causal}};
};

/// Self-attention and then a feed-forward network, each added to its input.
class TransformerEncoderLayer : public Module<TransformerEncoderLayer> {
 public:
  TransformerEncoderLayer(int64_t d_model, int64_t nhead,
                          const TransformerLayerOptions& options = {});

  [[nodiscard]] Tensor forward(const Tensor& src, const EncoderMasks& masks = {}) const;

  using Module::operator();
  /// So that the masks can be written in braces.
  Tensor operator()(const Tensor& src, const EncoderMasks& masks) const;

  /// One with the same options and mode, and copies of the parameters. It has no hooks.
  [[nodiscard]] TransformerEncoderLayer clone() const;

  MultiheadAttention& self_attn;
  Linear& linear1;
  Dropout& dropout;
  Linear& linear2;
  LayerNorm& norm1;
  LayerNorm& norm2;
  Dropout& dropout1;
  Dropout& dropout2;

 private:
  int64_t d_model_;
  int64_t nhead_;
  TransformerLayerOptions options_;
};

/// Self-attention, attention to an encoder's result and then a feed-forward network, each added to
/// its input.
class TransformerDecoderLayer : public Module<TransformerDecoderLayer> {
 public:
  TransformerDecoderLayer(int64_t d_model, int64_t nhead,
                          const TransformerLayerOptions& options = {});

  [[nodiscard]] Tensor forward(const Tensor& tgt, const Tensor& memory,
                               const DecoderMasks& masks = {}) const;

  using Module::operator();
  /// So that the masks can be written in braces.
  Tensor operator()(const Tensor& tgt, const Tensor& memory, const DecoderMasks& masks) const;

  /// One with the same options and mode, and copies of the parameters. It has no hooks.
  [[nodiscard]] TransformerDecoderLayer clone() const;

  MultiheadAttention& self_attn;
  MultiheadAttention& multihead_attn;
  Linear& linear1;
  Dropout& dropout;
  Linear& linear2;
  LayerNorm& norm1;
  LayerNorm& norm2;
  LayerNorm& norm3;
  Dropout& dropout1;
  Dropout& dropout2;
  Dropout& dropout3;

 private:
  int64_t d_model_;
  int64_t nhead_;
  TransformerLayerOptions options_;
};

}  // namespace strata::nn

#pragma GCC visibility pop
