#include <strata/kernels/batching.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "sequences/attention_parts.h"
#include "support/checks.h"
#include "support/shape_parts.h"

// The fused primitives beneath attention. With `powers = exp(scores - shift)`, the results of
// `strata::attention` are
//
//     out   = powers @ value / total
//     shift = floor(max(scores))       or 0 for a query that sees no key
//     total = sum(powers)              or 1 for such a query
//
// Rounding the shift makes it a constant to derivatives. Keeping it apart from the total, rather
// than in one logarithm, keeps gradients right where a mask adds -1e9 to a whole row. Both
// have the accumulation dtype. The key, the value and the mask broadcast to the query's batch.
//
// `strata::attention_backward` makes the powers again, tile by tile. Its `grad` is that of
// `powers @ value`, and `grad @ value^T - baseline` is that of the powers. It takes float32 and
// float64, and broadcasts only its mask; recomputing_attention.cpp serves the half types.
namespace strata {
namespace {

using MaybeSpec = std::optional<TensorSpec>;
using Specs = std::tuple<TensorSpec, TensorSpec, TensorSpec>;
using Results = std::tuple<Tensor, Tensor, Tensor>;

Specs attention_shape(const TensorSpec& query, const TensorSpec& key, const TensorSpec& value,
                      const MaybeSpec& mask) {
  const Shape scores = checked_score_shape(query, key, value, mask);
  const TensorSpec per_query(with_columns(scores, 1), accumulation_dtype(query.dtype));
  return {attention_output_spec(query, value.shape.back()), per_query, per_query};
}

Specs attention_backward_shape(const TensorSpec& query, const TensorSpec& key,
                               const TensorSpec& value, const MaybeSpec& mask, Unused /*is_causal*/,
                               Unused /*scale*/, const TensorSpec& shift, const TensorSpec& grad,
                               const TensorSpec& baseline) {
  const auto [out, per_query, same] = attention_shape(query, key, value, mask);
  require_wide_floating({"query", query});
  const Shape rows = joined(all_but_last(query.shape, 2), {key.shape[key.dim() - 2]});
  require_shape({"key", key}, joined(rows, {key.shape.back()}));
  require_shape({"value", value}, joined(rows, {value.shape.back()}));
  const auto require = [&](NamedSpec x, const TensorSpec& model) {
    require_shape(x, model.shape);
    require_same_dtype({"query", query}, x);
  };
  require({"shift", shift}, per_query);
  require({"grad", grad}, out);
  require({"baseline", baseline}, per_query);
  return {same_as_input(query), same_as_input(key), same_as_input(value)};
}

auto attention_vjp(VjpContext& context, const Tensor& query, const Tensor& key, const Tensor& value,
                   const Tensor& mask, bool is_causal, double scale) {
  // The gradients of the query and the key would magnify the rounding of a half-precision `out`.
  const bool recomputes = is_half_precision(query.dtype());
  const auto result = [&](size_t i) { return recomputes ? Saved() : context.save_result(i); };
  return [query = context.save(query), key = context.save(key), value = context.save(value),
          mask = context.save(mask), out = result(0), shift = result(1), total = result(2),
          is_causal, scale, recomputes](std::span<const Tensor> grads, const Needs& needs) {
    const AttentionCall in{query.get(), key.get(), value.get(), mask.get(), is_causal, scale};
    return recomputes ? recomputed_attention_gradients(in, {}, grads[0], grads[2], needs[3])
                      : fused_attention_gradients(in, {out.get(), shift.get(), total.get()},
                                                  grads[0], grads[2], needs[3]);
  };
}

/// With `pull = powers * (grad @ value^T - baseline)`, the three results that this differentiates
/// are `scale * pull @ key`, `scale * pull^T @ query` and `powers^T @ grad`.
Gradients attention_backward_vjp(std::span<const Tensor> grads, const Tensor& query,
                                 const Tensor& key, const Tensor& value, const Tensor& mask,
                                 bool is_causal, double scale, const Tensor& shift,
                                 const Tensor& grad, const Tensor& baseline) {
  const Tensor powers = exp(all_scores({query, key, value, mask, is_causal, scale}) - shift);
  const Tensor pull = powers * (matmul(grad, last_two_swapped(value)) - baseline);
  const Tensor of_pull =
      (matmul(grads[0], last_two_swapped(key)) + matmul(query, last_two_swapped(grads[1]))) * scale;
  const Tensor of_difference = of_pull * powers;
  const Tensor of_scores = (of_pull * pull) + (powers * matmul(grad, last_two_swapped(grads[2])));
  return {(matmul(of_scores, key) + matmul(pull, grads[1])) * scale,
          (matmul(last_two_swapped(of_scores), query) + matmul(last_two_swapped(pull), grads[0])) *
              scale,
          matmul(last_two_swapped(of_difference), grad),
          mask.defined() && is_floating(mask.dtype()) ? of_scores : Tensor(),
          -sum(of_scores, -1, true),
          matmul(of_difference, value) + matmul(powers, grads[2]),
          -sum(of_difference, -1, true)};
}

/// Examples that share their keys and values are just more queries. Those two then get one
/// gradient, rather than one for each example.
BatchResult attention_batch(const BatchCall& call) {
  if (call.dim_of(1) || call.dim_of(2) || call.dim_of(3) ||
      !treats_queries_alike(call.args[3].as<Tensor>(), call.args[4].as<bool>())) {
    return batch_as_heads({1, 2, attention_mask_argument})(call);
  }
  const Tensor queries = movedim(batch_first(call, 0), 0, -3);
  Values args(call.args.begin(), call.args.end());
  args[0] = flatten(queries, -3, -2);
  const auto split = [&](const Tensor& x) {
    return unflatten(x, -2, {call.batch_size, queries.sym_size(-2)});
  };
  return {map_tensors(call.op.call(args), split), {queries.dim() - 3}};
}

}  // namespace

Results fused_attention(const AttentionCall& call) {
  return strata::call<"strata::attention", Results>(call.query, call.key, call.value, call.mask,
                                                    call.is_causal, call.scale);
}

Gradients fused_attention_gradients(const AttentionCall& call, const Results& results,
                                    const Tensor& grad_out, const Tensor& grad_total,
                                    bool needs_mask) {
  const auto& [out, shift, total] = results;
  const Shape batch = all_but_last(out.sym_sizes(), 2);
  const Tensor grad = grad_out / total;
  const Tensor via_out = sum(grad * out, -1, true);
  const Tensor baseline = grad_total.defined() ? via_out - grad_total : via_out;
  const auto [of_query, of_key, of_value] = strata::call<"strata::attention_backward", Results>(
      call.query, with_batch_sizes(call.key, batch), with_batch_sizes(call.value, batch), call.mask,
      call.is_causal, call.scale, shift, grad, baseline);
  return {of_query, of_key, of_value,
          needs_mask ? exp(all_scores(call) - shift) *
                           (matmul(grad, last_two_swapped(call.value)) - baseline)
                     : Tensor()};
}

void define_attention_ops(Builtins& libs) {
  libs.strata
      .define(
          "attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask, bool is_causal, "
          "float scale) -> (Tensor out, Tensor shift, Tensor total)")
      .shape(attention_shape)
      .flops(attention_flops(1, 1))
      .non_differentiable_result(1)
      .vjp(attention_vjp)
      .jvp(from_vjp)
      .batch(attention_batch);
  libs.strata
      .define(
          "attention_backward(Tensor query, Tensor key, Tensor value, Tensor? attn_mask, bool "
          "is_causal, float scale, Tensor shift, Tensor grad, Tensor baseline) -> (Tensor, Tensor, "
          "Tensor)")
      .shape(attention_backward_shape)
      .flops(attention_flops(3, 2))
      .vjp(attention_backward_vjp)
      .jvp(from_vjp)
      .batch(batch_as_heads({attention_mask_argument}));
  define_recomputing_attention(libs.strata);
  define_scaled_dot_product_attention(libs.aten);
}

}  // namespace strata
