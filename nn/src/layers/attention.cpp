#include <strata/kernels/attention.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/random.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/softmax.h>
#include <strata/kernels/views.h>
#include <strata/nn/attention.h>
#include <strata/nn/init.h>

#include <cmath>
#include <limits>

#include "arguments.h"

// Between the projections, tensors are [batch, heads, length, features], or lack the batch.
namespace strata::nn {
namespace {

constexpr double hidden = -std::numeric_limits<double>::infinity();

Linear output_projection(int64_t embed_dim, int64_t num_heads,
                         const MultiheadAttentionOptions& options) {
  const Checks checks{"MultiheadAttention"};
  checks.divides("num_heads", num_heads, "embed_dim", checks.size("embed_dim", embed_dim, 1));
  checks.fraction("dropout", options.dropout);
  checks.size("kdim", options.kdim.value_or(1), 1);
  checks.size("vdim", options.vdim.value_or(1), 1);
  return {embed_dim, embed_dim, {.bias = options.bias}};
}

void require_shape(std::string_view name, const Tensor& tensor, const Shape& shape) {
  if (!expect_equal(tensor.sym_sizes(), shape)) {
    throw ShapeError("MultiheadAttention: argument '{}' has shape {}, but must have shape {}", name,
                     tensor.sym_sizes(), shape);
  }
}

/// What `mask` adds to the scores of the queries `q`.
Tensor additive(std::string_view name, const Tensor& mask, const Tensor& q) {
  if (is_floating(mask.dtype())) {
    return mask.dtype() == DType::float32 ? mask : mask.to(q.dtype());
  }
  if (mask.dtype() != DType::boolean) {
    throw TypeError("MultiheadAttention: argument '{}' is {}, but must be bool or floating", name,
                    mask.dtype());
  }
  return where(mask, hidden, new_zeros(q, {}));
}

/// The sum of the masks, which broadcasts to the scores, or an undefined tensor.
Tensor merged_mask(const AttentionOptions& options, bool is_causal, const Tensor& q,
                   const Tensor& k) {
  const bool is_batched = q.dim() == 4;
  const SymInt batch = is_batched ? q.sym_size(0) : 1;
  const SymInt heads = q.sym_size(-3);
  const SymInt queries = q.sym_size(-2);
  const SymInt keys = k.sym_size(-2);
  Tensor merged;
  const auto add = [&](std::string_view name, const Tensor& mask) {
    const Tensor term = additive(name, mask, q);
    merged = merged.defined() ? merged + term : term;
  };
  if (const Tensor& mask = options.attn_mask; mask.defined()) {
    const bool per_head = mask.dim() > 2;
    require_shape("attn_mask", mask,
                  per_head ? Shape{batch * heads, queries, keys} : Shape{queries, keys});
    add("attn_mask", per_head && is_batched ? unflatten(mask, 0, {batch, heads}) : mask);
  }
  if (const Tensor& mask = options.key_padding_mask; mask.defined()) {
    require_shape("key_padding_mask", mask, is_batched ? Shape{batch, keys} : Shape{keys});
    add("key_padding_mask", mask.unsqueeze(-2).unsqueeze(-2));
  }
  if (is_causal) {
    add("is_causal", arange(keys, q.device()) > arange(queries, q.device()).unsqueeze(1));
  }
  return merged;
}

Tensor attention_weights(const Tensor& q, const Tensor& k, const Tensor& mask, double scale) {
  const Tensor scores = matmul(q * scale, k.transpose(-2, -1));
  if (!mask.defined()) {
    return softmax(scores, -1);
  }
  const Tensor sees_nothing = all(mask == hidden, -1, true);
  const Tensor weights = softmax(scores + masked_fill(mask, sees_nothing, 0), -1);
  return masked_fill(weights, sees_nothing, 0).to(q.dtype());
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                                       const MultiheadAttentionOptions& options)
    : out_proj(add_module("out_proj", output_projection(embed_dim, num_heads, options))),
      embed_dim_(embed_dim),
      num_heads_(num_heads),
      options_(options) {
  const int64_t kdim = options_.kdim.emplace(options.kdim.value_or(embed_dim));
  const int64_t vdim = options_.vdim.emplace(options.vdim.value_or(embed_dim));
  const auto projection = [](int64_t rows, int64_t columns) {
    return init::xavier_uniform_(empty({rows, columns})).requires_grad_();
  };
  if (kdim == embed_dim && vdim == embed_dim) {
    in_proj_weight = projection(3 * embed_dim, embed_dim);
  } else {
    q_proj_weight = projection(embed_dim, embed_dim);
    k_proj_weight = projection(embed_dim, kdim);
    v_proj_weight = projection(embed_dim, vdim);
  }
  if (options.bias) {
    in_proj_bias = zeros({3 * embed_dim}).requires_grad_();
    init::zeros_(out_proj.bias);
  }
}

void MultiheadAttention::check_inputs(const Tensor& query, const Tensor& key,
                                      const Tensor& value) const {
  if ((query.dim() != 2 && query.dim() != 3) || key.dim() != query.dim()) {
    throw ShapeError(
        "MultiheadAttention: arguments 'query' and 'key' have shapes {} and {}, but must both be "
        "{} or [length, features]",
        query.sym_sizes(), key.sym_sizes(),
        options_.batch_first ? "[batch, length, features]" : "[length, batch, features]");
  }
  const int64_t length_dim = query.dim() == 3 && options_.batch_first ? 1 : 0;
  Shape shape = query.sym_sizes();
  shape.back() = embed_dim_;
  require_shape("query", query, shape);
  shape[length_dim] = key.sym_size(length_dim);
  shape.back() = *options_.kdim;
  require_shape("key", key, shape);
  shape.back() = *options_.vdim;
  require_shape("value", value, shape);
}

std::vector<Tensor> MultiheadAttention::project(const Tensor& query, const Tensor& key,
                                                const Tensor& value) const {
  const bool is_stacked = in_proj_weight.defined();
  if (is_stacked && query.is_same(key) && key.is_same(value)) {
    return split(linear(query, in_proj_weight, in_proj_bias), embed_dim_, -1);
  }
  const std::vector<Tensor> weights =
      is_stacked ? split(in_proj_weight, embed_dim_)
                 : std::vector{q_proj_weight, k_proj_weight, v_proj_weight};
  const std::vector<Tensor> biases =
      in_proj_bias.defined() ? split(in_proj_bias, embed_dim_) : std::vector<Tensor>(3);
  return {linear(query, weights[0], biases[0]), linear(key, weights[1], biases[1]),
          linear(value, weights[2], biases[2])};
}

std::tuple<Tensor, Tensor> MultiheadAttention::forward(const Tensor& query, const Tensor& key,
                                                       const Tensor& value,
                                                       const AttentionOptions& options) const {
  check_inputs(query, key, value);
  const int64_t length_dim = query.dim() == 3 && options_.batch_first ? 1 : 0;
  const int64_t head_dim = embed_dim_ / num_heads_;
  std::vector<Tensor> projected = project(query, key, value);
  for (Tensor& x : projected) {
    x = movedim(unflatten(x, -1, {num_heads_, head_dim}), length_dim, -2);
  }
  const Tensor& q = projected[0];
  const Tensor& k = projected[1];
  const Tensor& v = projected[2];

  const bool kernel_is_causal = options.is_causal && !options.need_weights &&
                                !options.attn_mask.defined() && !options.key_padding_mask.defined();
  const Tensor mask = merged_mask(options, options.is_causal && !kernel_is_causal, q, k);
  const bool drops = options_.dropout != 0 && is_training();
  Tensor heads;
  Tensor weights;
  if (options.need_weights) {
    const double scale = 1 / std::sqrt(static_cast<double>(head_dim));
    weights = dropout(attention_weights(q, k, mask, scale), options_.dropout, drops);
    heads = matmul(weights, v);
    weights = options.average_attn_weights ? weights.mean(-3) : weights;
  } else {
    heads =
        scaled_dot_product_attention(q, k, v, mask, drops ? options_.dropout : 0, kernel_is_causal);
  }
  return {out_proj(movedim(heads, -2, length_dim).flatten(-2)), weights};
}

std::tuple<Tensor, Tensor> MultiheadAttention::operator()(const Tensor& query, const Tensor& key,
                                                          const Tensor& value,
                                                          const AttentionOptions& options) const {
  return Module::operator()(query, key, value, options);
}

}  // namespace strata::nn
