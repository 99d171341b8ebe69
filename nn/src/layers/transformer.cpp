#include <strata/kernels/factories.h>
#include <strata/kernels/rearranging.h>
#include <strata/nn/init.h>
#include <strata/nn/transformer.h>

#include <limits>

#include "arguments.h"

namespace strata::nn {
namespace {

template <class Layer>
ModuleList<Layer> layer_clones(const Checks& checks, const Layer& layer, int64_t count) {
  return {checks.size("num_layers", count), [&] { return layer.clone(); }};
}

Tensor with_final_norm(const AnyModule& stack, const Tensor& x) {
  return stack.find_child("norm") ? Tensor(stack.child("norm")(x)) : x;
}

template <class Stack, class Layer>
Stack standard_stack(const TransformerOptions& options, std::string_view count_name,
                     int64_t count) {
  const Layer layer(options.d_model, options.nhead,
                    {.dim_feedforward = options.dim_feedforward,
                     .dropout = options.dropout,
                     .activation = options.activation,
                     .layer_norm_eps = options.layer_norm_eps,
                     .batch_first = options.batch_first,
                     .norm_first = options.norm_first,
                     .bias = options.bias});
  return {layer, Checks{"Transformer"}.size(count_name, count),
          LayerNorm(options.d_model, {.eps = options.layer_norm_eps, .bias = options.bias})};
}

}  // namespace

TransformerEncoder::TransformerEncoder(const TransformerEncoderLayer& layer, int64_t num_layers)
    : layers(add_module("layers", layer_clones({"TransformerEncoder"}, layer, num_layers))) {}

Tensor TransformerEncoder::forward(const Tensor& src, const EncoderMasks& masks) const {
  Tensor x = src;
  for (const TransformerEncoderLayer& layer : layers) {
    x = layer(x, masks);
  }
  return with_final_norm(*this, x);
}

Tensor TransformerEncoder::operator()(const Tensor& src, const EncoderMasks& masks) const {
  return Module::operator()(src, masks);
}

TransformerDecoder::TransformerDecoder(const TransformerDecoderLayer& layer, int64_t num_layers)
    : layers(add_module("layers", layer_clones({"TransformerDecoder"}, layer, num_layers))) {}

Tensor TransformerDecoder::forward(const Tensor& tgt, const Tensor& memory,
                                   const DecoderMasks& masks) const {
  Tensor x = tgt;
  for (const TransformerDecoderLayer& layer : layers) {
    x = layer(x, memory, masks);
  }
  return with_final_norm(*this, x);
}

Tensor TransformerDecoder::operator()(const Tensor& tgt, const Tensor& memory,
                                      const DecoderMasks& masks) const {
  return Module::operator()(tgt, memory, masks);
}

// The braces make the encoder first, so that a seed gives the same weights with any compiler.
Transformer::Transformer(const TransformerOptions& options)
    : Transformer{standard_stack<TransformerEncoder, TransformerEncoderLayer>(
                      options, "num_encoder_layers", options.num_encoder_layers),
                  standard_stack<TransformerDecoder, TransformerDecoderLayer>(
                      options, "num_decoder_layers", options.num_decoder_layers)} {}

Transformer::Transformer(TransformerEncoder custom_encoder, TransformerDecoder custom_decoder)
    : encoder(add_module("encoder", std::move(custom_encoder))),
      decoder(add_module("decoder", std::move(custom_decoder))) {
  for (const Tensor& parameter : parameters()) {
    if (parameter.dim() > 1) {
      init::xavier_uniform_(parameter);
    }
  }
}

Tensor Transformer::forward(const Tensor& src, const Tensor& tgt,
                            const TransformerMasks& masks) const {
  const Tensor memory =
      encoder(src, {masks.src_mask, masks.src_key_padding_mask, masks.src_is_causal});
  return decoder(tgt, memory,
                 {masks.tgt_mask, masks.memory_mask, masks.tgt_key_padding_mask,
                  masks.memory_key_padding_mask, masks.tgt_is_causal, masks.memory_is_causal});
}

Tensor Transformer::operator()(const Tensor& src, const Tensor& tgt,
                               const TransformerMasks& masks) const {
  return Module::operator()(src, tgt, masks);
}

Tensor Transformer::generate_square_subsequent_mask(SymInt size, const TensorOptions& options) {
  return triu(full({size, size}, -std::numeric_limits<double>::infinity(), options), 1);
}

}  // namespace strata::nn
