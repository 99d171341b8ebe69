#pragma once

#include <strata/nn/containers.h>
#include <strata/nn/transformer_layers.h>

#include <concepts>
#include <cstdint>
#include <tuple>
#include <utility>

#pragma GCC visibility push(default)

// Stacks of the layers of <strata/nn/transformer_layers.h>, each of which gets the same masks.
//
//     nn::TransformerEncoder encoder(nn::TransformerEncoderLayer(64, 4), 6, nn::LayerNorm(64));
namespace strata::nn {

class TransformerEncoder : public Module<TransformerEncoder> {
 public:
  /// Holds clones of `layer`, so all start with the same weights.
  TransformerEncoder(const TransformerEncoderLayer& layer, int64_t num_layers);
  /// `norm` is a module, as `add_module` takes it, for the last layer's result.
  template <detail::ModuleArgument<AnyModule> Norm>
  TransformerEncoder(const TransformerEncoderLayer& layer, int64_t num_layers, Norm&& norm)
      : TransformerEncoder(layer, num_layers) {
    add_module("norm", std::forward<Norm>(norm));
  }

  [[nodiscard]] Tensor forward(const Tensor& src, const EncoderMasks& masks = {}) const;

  using Module::operator();
  /// So that the masks can be written in braces.
  Tensor operator()(const Tensor& src, const EncoderMasks& masks) const;

  ModuleList<TransformerEncoderLayer>& layers;
};

class TransformerDecoder : public Module<TransformerDecoder> {
 public:
  /// The arguments are as for `TransformerEncoder`.
  TransformerDecoder(const TransformerDecoderLayer& layer, int64_t num_layers);
  template <detail::ModuleArgument<AnyModule> Norm>
  TransformerDecoder(const TransformerDecoderLayer& layer, int64_t num_layers, Norm&& norm)
      : TransformerDecoder(layer, num_layers) {
    add_module("norm", std::forward<Norm>(norm));
  }

  [[nodiscard]] Tensor forward(const Tensor& tgt, const Tensor& memory,
                               const DecoderMasks& masks = {}) const;

  using Module::operator();
  /// So that the masks can be written in braces.
  Tensor operator()(const Tensor& tgt, const Tensor& memory, const DecoderMasks& masks) const;

  ModuleList<TransformerDecoderLayer>& layers;
};

/// From `dim_feedforward` on, these are the options of each layer.
struct TransformerOptions {
  int64_t d_model = 512;
  int64_t nhead = 8;
  int64_t num_encoder_layers = 6;
  int64_t num_decoder_layers = 6;
  int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  TransformerActivation activation = "relu";
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  bool norm_first = false;
  bool bias = true;
};

/// Those of `src` go to the encoder, and the others to the decoder.
struct TransformerMasks {
  Tensor src_mask = {};
  Tensor tgt_mask = {};
  Tensor memory_mask = {};
  Tensor src_key_padding_mask = {};
  Tensor tgt_key_padding_mask = {};
  Tensor memory_key_padding_mask = {};
  bool src_is_causal = false;
  bool tgt_is_causal = false;
  bool memory_is_causal = false;

  static constexpr std::tuple tree_fields{
      Field{"src_mask", &TransformerMasks::src_mask},
      Field{"tgt_mask", &TransformerMasks::tgt_mask},
      Field{"memory_mask", &TransformerMasks::memory_mask},
      Field{"src_key_padding_mask", &TransformerMasks::src_key_padding_mask},
      Field{"tgt_key_padding_mask", &TransformerMasks::tgt_key_padding_mask},
      Field{"memory_key_padding_mask", &TransformerMasks::memory_key_padding_mask},
      Field{"src_is_causal", &TransformerMasks::src_is_causal},
      Field{"tgt_is_causal", &TransformerMasks::tgt_is_causal},
      Field{"memory_is_causal", &TransformerMasks::memory_is_causal}};
};

/// Encodes `src`, and decodes `tgt` with that as its memory. Both constructors draw every matrix
/// anew, by `init::xavier_uniform_`.
class Transformer : public Module<Transformer> {
 public:
  /// Each stack ends in a `LayerNorm`.
  explicit Transformer(const TransformerOptions& options = {});
  Transformer(TransformerEncoder custom_encoder, TransformerDecoder custom_decoder);

  [[nodiscard]] Tensor forward(const Tensor& src, const Tensor& tgt,
                               const TransformerMasks& masks = {}) const;

  using Module::operator();
  /// So that the masks can be written in braces.
  Tensor operator()(const Tensor& src, const Tensor& tgt, const TransformerMasks& masks) const;

  /// A causal mask to add to the scores: minus infinity above the diagonal, and 0 elsewhere.
  [[nodiscard]] static Tensor generate_square_subsequent_mask(SymInt size,
                                                              const TensorOptions& options = {});

  TransformerEncoder& encoder;
  TransformerDecoder& decoder;
};

}  // namespace strata::nn

#pragma GCC visibility pop
