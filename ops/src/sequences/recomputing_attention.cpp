#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "sequences/attention_parts.h"
#include "support/checks.h"
#include "support/precision.h"

// Two primitives that let attention stay in a half type, as no intermediate value leaves them.
// `strata::dropout_attention` multiplies the weights by `keep_mask * keep_scale`.
// `strata::attention_recompute_backward` serves it and `strata::attention`, and starts again from
// the operands. Its last result is the gradient of the scores, which has no columns unless
// `needs_mask`. Their default kernels work in the accumulation dtype.
namespace strata {
namespace {

AttentionCall in_accumulation_dtype(const AttentionCall& call) {
  return {widen(call.query), widen(call.key), widen(call.value),
          widen(call.mask),  call.is_causal,  call.scale};
}

Tensor after_dropout(const Tensor& x, const KeptWeights& kept) {
  return kept.mask.defined() ? call<"aten::native_dropout_backward">(x, kept.mask, kept.scale) : x;
}

Tensor sum_over_keys(const Tensor& x) { return sum(x, -1, true); }

/// The steps of backward, each as a whole matrix with an element for each score.
struct ScoreGradients {
  /// `call` and `grad` are of the accumulation dtype.
  ScoreGradients(const AttentionCall& call, const KeptWeights& kept, const Tensor& grad,
                 const Tensor& grad_total)
      : weights(all_weights(call)),
        centred(after_dropout(matmul(grad, last_two_swapped(call.value)), kept)) {
    centred = centred - sum_over_keys(weights * centred);
    if (grad_total.defined()) {
      total = std::get<2>(fused_attention(call));
      centred = centred + (grad_total * total);
    }
    of_scores = weights * centred;
  }

  Tensor weights;
  /// The gradient of the weights less its weighted mean, plus what comes through `total`.
  Tensor centred;
  /// Only if it has a gradient.
  Tensor total;
  Tensor of_scores;
};

TensorSpec dropout_attention_shape(const TensorSpec& query, const TensorSpec& key,
                                   const TensorSpec& value, const std::optional<TensorSpec>& mask,
                                   Unused /*is_causal*/, Unused /*scale*/,
                                   const std::optional<TensorSpec>& keep_mask) {
  const Shape scores = checked_score_shape(query, key, value, mask);
  if (keep_mask) {
    require_shape({"keep_mask", *keep_mask}, scores);
    if (keep_mask->dtype != DType::boolean) {
      throw TypeError("argument 'keep_mask' is {}, but must be bool", keep_mask->dtype);
    }
  }
  return {with_columns(scores, value.shape.back()), query.dtype};
}

void dropout_attention_kernel(const Tensor& query, const Tensor& key, const Tensor& value,
                              const Tensor& mask, bool is_causal, double scale,
                              const Tensor& keep_mask, double keep_scale, Tensor& out) {
  const AttentionCall wide = in_accumulation_dtype({query, key, value, mask, is_causal, scale});
  copy_(out, matmul(after_dropout(all_weights(wide), {keep_mask, keep_scale}), wide.value));
}

auto dropout_attention_vjp(VjpContext& context, const Tensor& query, const Tensor& key,
                           const Tensor& value, const Tensor& mask, bool is_causal, double scale,
                           const Tensor& keep_mask, double keep_scale) {
  return [query = context.save(query), key = context.save(key), value = context.save(value),
          mask = context.save(mask), keep_mask = context.save(keep_mask), is_causal, scale,
          keep_scale](const Tensor& grad, const Needs& needs) {
    Gradients gradients = recomputed_attention_gradients(
        {query.get(), key.get(), value.get(), mask.get(), is_causal, scale},
        {keep_mask.get(), keep_scale}, grad, {}, needs[3]);
    gradients.emplace_back();  // For `keep_mask`.
    return gradients;
  };
}

std::tuple<TensorSpec, TensorSpec, TensorSpec, TensorSpec> recompute_backward_shape(
    const TensorSpec& query, const TensorSpec& key, const TensorSpec& value,
    const std::optional<TensorSpec>& mask, Unused /*is_causal*/, Unused /*scale*/,
    const std::optional<TensorSpec>& keep_mask, Unused /*keep_scale*/, const TensorSpec& grad,
    const std::optional<TensorSpec>& grad_total, bool needs_mask) {
  const TensorSpec out = dropout_attention_shape(query, key, value, mask, {}, {}, keep_mask);
  require_shape({"grad", grad}, out.shape);
  require_same_dtype({"query", query}, {"grad", grad});
  const DType wide = accumulation_dtype(query.dtype);
  if (grad_total) {
    require_shape({"grad_total", *grad_total}, with_columns(out.shape, 1));
    require_same_dtype({"total", {Shape(), wide}}, {"grad_total", *grad_total});
  }
  return {same_as_input(query), same_as_input(key), same_as_input(value),
          TensorSpec(with_columns(out.shape, needs_mask ? key.shape[key.dim() - 2] : 0), wide)};
}

Gradients gradients_with_dropout(const AttentionCall& call, const KeptWeights& kept,
                                 const Tensor& grad, const Tensor& grad_total) {
  const ScoreGradients steps(call, kept, grad, grad_total);
  return {matmul(steps.of_scores, call.key) * call.scale,
          matmul(last_two_swapped(steps.of_scores), call.query) * call.scale,
          matmul(last_two_swapped(after_dropout(steps.weights, kept)), grad), steps.of_scores};
}

void recompute_backward_kernel(const Tensor& query, const Tensor& key, const Tensor& value,
                               const Tensor& mask, bool is_causal, double scale,
                               const Tensor& keep_mask, double keep_scale, const Tensor& grad,
                               const Tensor& grad_total, bool needs_mask, Tensor& of_query,
                               Tensor& of_key, Tensor& of_value, Tensor& of_scores) {
  const AttentionCall wide = in_accumulation_dtype({query, key, value, mask, is_causal, scale});
  // Without dropout, the memory stays linear in the length.
  const Gradients found =
      keep_mask.defined()
          ? gradients_with_dropout(wide, {keep_mask, keep_scale}, widen(grad), grad_total)
          : fused_attention_gradients(wide, fused_attention(wide), widen(grad), grad_total,
                                      needs_mask);
  copy_(of_query, found[0]);
  copy_(of_key, sum_to_size(found[1], key.sym_sizes()));
  copy_(of_value, sum_to_size(found[2], value.sym_sizes()));
  if (needs_mask) {
    copy_(of_scores, found[3]);
  }
}

/// Differentiates `gradients_with_dropout`. `for_x` is the gradient that reaches its step `x`.
Gradients recompute_backward_vjp(std::span<const Tensor> grads, const Tensor& query,
                                 const Tensor& key, const Tensor& value, const Tensor& mask,
                                 bool is_causal, double scale, const Tensor& keep_mask,
                                 double keep_scale, const Tensor& grad_out,
                                 const Tensor& grad_total, bool needs_mask) {
  const AttentionCall in = in_accumulation_dtype({query, key, value, mask, is_causal, scale});
  const KeptWeights kept{keep_mask, keep_scale};
  const Tensor grad = widen(grad_out);
  const Tensor for_query = widen(grads[0]);
  const Tensor for_key = widen(grads[1]);
  const Tensor for_value = widen(grads[2]);
  const ScoreGradients steps(in, kept, grad, grad_total);

  Tensor spread =
      (matmul(for_query, last_two_swapped(in.key)) + matmul(in.query, last_two_swapped(for_key))) *
      scale;
  if (needs_mask) {
    spread = spread + grads[3];
  }
  const Tensor level = sum_over_keys(spread * steps.weights);
  spread = spread - level;
  const Tensor for_products = after_dropout(steps.weights * spread, kept);
  const Tensor for_weights =
      (spread * steps.centred) + after_dropout(matmul(grad, last_two_swapped(for_value)), kept);
  const Tensor for_grad_total = grad_total.defined() ? level * steps.total : Tensor();
  const Tensor baseline = sum_over_keys(steps.weights * for_weights);
  const Tensor for_scores =
      steps.weights *
      (for_weights - (grad_total.defined() ? baseline - (for_grad_total * grad_total) : baseline));
  return {(matmul(for_scores, in.key) + matmul(steps.of_scores, for_key)) * scale,
          (matmul(last_two_swapped(for_scores), in.query) +
           matmul(last_two_swapped(steps.of_scores), for_query)) *
              scale,
          matmul(last_two_swapped(for_products), grad),
          mask.defined() && is_floating(mask.dtype()) ? for_scores : Tensor(),
          Tensor(),
          matmul(for_products, in.value) + matmul(after_dropout(steps.weights, kept), for_value),
          for_grad_total};
}

}  // namespace

Tensor dropout_attention(const AttentionCall& call, const KeptWeights& kept) {
  return strata::call<"strata::dropout_attention">(call.query, call.key, call.value, call.mask,
                                                   call.is_causal, call.scale, kept.mask,
                                                   kept.scale);
}

Gradients recomputed_attention_gradients(const AttentionCall& call, const KeptWeights& kept,
                                         const Tensor& grad_out, const Tensor& grad_total,
                                         bool needs_mask) {
  const auto [of_query, of_key, of_value, of_scores] =
      strata::call<"strata::attention_recompute_backward",
                   std::tuple<Tensor, Tensor, Tensor, Tensor>>(
          call.query, call.key, call.value, call.mask, call.is_causal, call.scale, kept.mask,
          kept.scale, grad_out, grad_total, needs_mask);
  return {of_query, of_key, of_value, needs_mask ? of_scores : Tensor()};
}

void define_recomputing_attention(Library& strata) {
  strata
      .define(
          "dropout_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask, bool "
          "is_causal, float scale, Tensor? keep_mask, float keep_scale) -> Tensor")
      .shape(dropout_attention_shape)
      .default_kernel(dropout_attention_kernel)
      .flops(attention_flops(1, 1))
      .vjp(dropout_attention_vjp)
      .jvp(from_vjp)
      .batch(batch_as_heads({1, 2, attention_mask_argument}));
  strata
      .define(
          "attention_recompute_backward(Tensor query, Tensor key, Tensor value, Tensor? attn_mask, "
          "bool is_causal, float scale, Tensor? keep_mask, float keep_scale, Tensor grad, Tensor? "
          "grad_total, bool needs_mask) -> (Tensor, Tensor, Tensor, Tensor)")
      .shape(recompute_backward_shape)
      .default_kernel(recompute_backward_kernel)
      .flops(attention_flops(3, 2))
      .vjp(recompute_backward_vjp)
      .jvp(from_vjp)
      .batch(batch_as_heads({attention_mask_argument}));
}

}  // namespace strata
