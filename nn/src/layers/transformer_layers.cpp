#include <strata/kernels/activations.h>
#include <strata/kernels/pointwise.h>
#include <strata/nn/transformer_layers.h>

#include <unordered_map>

#include "arguments.h"

namespace strata::nn {
namespace {

constexpr std::string_view encoder_layer_name = "TransformerEncoderLayer";
constexpr std::string_view decoder_layer_name = "TransformerDecoderLayer";

/// It is the first part of a layer, so it checks all the layer's arguments.
MultiheadAttention layer_attention(std::string_view owner, int64_t d_model, int64_t nhead,
                                   const TransformerLayerOptions& options) {
  const Checks checks{std::string(owner)};
  checks.divides("nhead", nhead, "d_model", checks.size("d_model", d_model, 1));
  checks.size("dim_feedforward", options.dim_feedforward);
  checks.fraction("dropout", options.dropout);
  checks.non_negative("layer_norm_eps", options.layer_norm_eps);
  const auto& [name, function] = options.activation;
  checks.require(function != nullptr || name == "relu" || name == "gelu", "activation",
                 name.empty() ? "empty" : fmt::format("{:?}", name),
                 R"(be "relu", "gelu" or a function)");
  return {d_model,
          nhead,
          {.dropout = options.dropout, .bias = options.bias, .batch_first = options.batch_first}};
}

LayerNorm block_norm(int64_t d_model, const TransformerLayerOptions& options) {
  return LayerNorm(d_model, {.eps = options.layer_norm_eps, .bias = options.bias});
}

void check_sequence(std::string_view owner, std::string_view name, const Tensor& x, int64_t d_model,
                    const TransformerLayerOptions& options) {
  if ((x.dim() != 2 && x.dim() != 3) || !expect(x.sym_size(-1) == d_model)) {
    throw ShapeError("{0}: argument '{1}' has shape {2}, but must be [{3}, {4}] or [length, {4}]",
                     owner, name, x.sym_sizes(),
                     options.batch_first ? "batch, length" : "length, batch", d_model);
  }
}

Tensor attend(const MultiheadAttention& attention, const Tensor& queries, const Tensor& keys,
              const Tensor& mask, const Tensor& padding_mask, bool is_causal) {
  return std::get<0>(attention(queries, keys, keys,
                               {.key_padding_mask = padding_mask,
                                .need_weights = false,
                                .attn_mask = mask,
                                .is_causal = is_causal}));
}

Tensor activate(const TransformerActivation& activation, const Tensor& x) {
  if (activation.function != nullptr) {
    return activation.function(x);
  }
  return activation.name == "gelu" ? gelu(x) : relu(x);
}

/// `x` plus the result of `block`, with the norm before the block or after the sum.
template <class Block>
Tensor add_block(const Tensor& x, const LayerNorm& norm, bool norm_first, const Block& block) {
  return norm_first ? x + block(norm(x)) : norm(x + block(x));
}

/// Makes `copy`, which has the structure of `original`, like it in all else.
void take_parameters_and_modes(AnyModule& copy, const AnyModule& original) {
  std::unordered_map<const void*, Tensor> clones;  // So that ties stay.
  for (const Slot& slot : copy.slots()) {
    const Tensor& tensor = original.state(slot.path);
    Tensor& clone = clones[tensor.impl_or_null()];
    if (tensor.defined() && !clone.defined()) {
      clone = tensor.detach().clone().requires_grad_(tensor.requires_grad());
    }
    *slot.tensor = clone;
  }
  const auto take_mode = [&](AnyModule& module, std::string_view path) {
    if (const bool mode = original.child(path).is_training(); mode != module.is_training()) {
      module.train(mode);
    }
  };
  take_mode(copy, "");
  for (const auto& [path, module] : copy.descendants()) {
    take_mode(*module, path);
  }
}

}  // namespace

TransformerEncoderLayer::TransformerEncoderLayer(int64_t d_model, int64_t nhead,
                                                 const TransformerLayerOptions& options)
    : self_attn(
          add_module("self_attn", layer_attention(encoder_layer_name, d_model, nhead, options))),
      linear1(add_module("linear1", Linear(d_model, options.dim_feedforward, {options.bias}))),
      dropout(add_module("dropout", Dropout(options.dropout))),
      linear2(add_module("linear2", Linear(options.dim_feedforward, d_model, {options.bias}))),
      norm1(add_module("norm1", block_norm(d_model, options))),
      norm2(add_module("norm2", block_norm(d_model, options))),
      dropout1(add_module("dropout1", Dropout(options.dropout))),
      dropout2(add_module("dropout2", Dropout(options.dropout))),
      d_model_(d_model),
      nhead_(nhead),
      options_(options) {}

Tensor TransformerEncoderLayer::forward(const Tensor& src, const EncoderMasks& masks) const {
  check_sequence(encoder_layer_name, "src", src, d_model_, options_);
  const Tensor mixed = add_block(src, norm1, options_.norm_first, [&](const Tensor& x) {
    return dropout1(
        attend(self_attn, x, x, masks.src_mask, masks.src_key_padding_mask, masks.is_causal));
  });
  return add_block(mixed, norm2, options_.norm_first, [&](const Tensor& x) {
    return dropout2(linear2(dropout(activate(options_.activation, linear1(x)))));
  });
}

Tensor TransformerEncoderLayer::operator()(const Tensor& src, const EncoderMasks& masks) const {
  return Module::operator()(src, masks);
}

TransformerEncoderLayer TransformerEncoderLayer::clone() const {
  TransformerEncoderLayer copy(d_model_, nhead_, options_);
  take_parameters_and_modes(copy, *this);
  return copy;
}

TransformerDecoderLayer::TransformerDecoderLayer(int64_t d_model, int64_t nhead,
                                                 const TransformerLayerOptions& options)
    : self_attn(
          add_module("self_attn", layer_attention(decoder_layer_name, d_model, nhead, options))),
      multihead_attn(add_module("multihead_attn",
                                layer_attention(decoder_layer_name, d_model, nhead, options))),
      linear1(add_module("linear1", Linear(d_model, options.dim_feedforward, {options.bias}))),
      dropout(add_module("dropout", Dropout(options.dropout))),
      linear2(add_module("linear2", Linear(options.dim_feedforward, d_model, {options.bias}))),
      norm1(add_module("norm1", block_norm(d_model, options))),
      norm2(add_module("norm2", block_norm(d_model, options))),
      norm3(add_module("norm3", block_norm(d_model, options))),
      dropout1(add_module("dropout1", Dropout(options.dropout))),
      dropout2(add_module("dropout2", Dropout(options.dropout))),
      dropout3(add_module("dropout3", Dropout(options.dropout))),
      d_model_(d_model),
      nhead_(nhead),
      options_(options) {}

Tensor TransformerDecoderLayer::forward(const Tensor& tgt, const Tensor& memory,
                                        const DecoderMasks& masks) const {
  check_sequence(decoder_layer_name, "tgt", tgt, d_model_, options_);
  check_sequence(decoder_layer_name, "memory", memory, d_model_, options_);
  const int64_t batch_dim = options_.batch_first ? 0 : 1;
  if (tgt.dim() != memory.dim() ||
      (tgt.dim() == 3 && !expect(tgt.sym_size(batch_dim) == memory.sym_size(batch_dim)))) {
    throw ShapeError(
        "{}: arguments 'tgt' and 'memory' have shapes {} and {}, but may differ only in length",
        decoder_layer_name, tgt.sym_sizes(), memory.sym_sizes());
  }
  const Tensor mixed = add_block(tgt, norm1, options_.norm_first, [&](const Tensor& x) {
    return dropout1(
        attend(self_attn, x, x, masks.tgt_mask, masks.tgt_key_padding_mask, masks.tgt_is_causal));
  });
  const Tensor informed = add_block(mixed, norm2, options_.norm_first, [&](const Tensor& x) {
    return dropout2(attend(multihead_attn, x, memory, masks.memory_mask,
                           masks.memory_key_padding_mask, masks.memory_is_causal));
  });
  return add_block(informed, norm3, options_.norm_first, [&](const Tensor& x) {
    return dropout3(linear2(dropout(activate(options_.activation, linear1(x)))));
  });
}

Tensor TransformerDecoderLayer::operator()(const Tensor& tgt, const Tensor& memory,
                                           const DecoderMasks& masks) const {
  return Module::operator()(tgt, memory, masks);
}

TransformerDecoderLayer TransformerDecoderLayer::clone() const {
  TransformerDecoderLayer copy(d_model_, nhead_, options_);
  take_parameters_and_modes(copy, *this);
  return copy;
}

}  // namespace strata::nn
