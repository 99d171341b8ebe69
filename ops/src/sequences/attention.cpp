#include "cpu/attention.h"

#include <strata/kernels/attention.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/random.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <array>
#include <cmath>
#include <limits>

#include "builtin.h"
#include "products/row_folding.h"
#include "sequences/attention_scale.h"
#include "support/checks.h"
#include "support/precision.h"
#include "support/shape_parts.h"

// Two fused primitives lie beneath attention. Only their mask broadcasts. With
// `powers = exp(scores - shift)`, the results of `strata::attention` are
//
//     out   = powers @ value / total
//     shift = floor(max(scores))       or 0 for a query that sees no key
//     total = sum(powers)              or 1 for such a query
//
// Rounding the shift makes it a constant to derivatives. Keeping it apart from the total, rather
// than in one logarithm, keeps gradients right where a mask adds -1e9 to a whole row.
//
// `strata::attention_backward` makes the powers again, tile by tile. Its `grad` is that of
// `powers @ value`, and `grad @ value^T - baseline` is that of the powers.
namespace strata {
namespace {

using MaybeSpec = std::optional<TensorSpec>;
using Specs = std::tuple<TensorSpec, TensorSpec, TensorSpec>;
using Results = std::tuple<Tensor, Tensor, Tensor>;

constexpr double hidden = -std::numeric_limits<double>::infinity();

/// `shape` with another last size.
Shape with_columns(Shape shape, SymInt columns) {
  shape.back() = columns;
  return shape;
}

/// Checks all but the dimensions before the matrices.
void check_matrices(const TensorSpec& query, const TensorSpec& key, const TensorSpec& value) {
  for (const NamedSpec x : {NamedSpec{"query", query}, {"key", key}, {"value", value}}) {
    if (x.spec.dim() < 2) {
      throw ShapeError("argument '{}' has shape {}, but must have at least 2 dimensions", x.name,
                       x.spec.shape);
    }
    require_floating(x.spec.dtype, x.name);
    require_same_dtype({"query", query}, x);
  }
  if (!expect(key.shape.back() == query.shape.back())) {
    throw ShapeError(
        "argument 'key' has shape {}, but 'query' has shape {}; their last sizes must be equal",
        key.shape, query.shape);
  }
  if (!expect(value.shape[value.dim() - 2] == key.shape[key.dim() - 2])) {
    throw ShapeError(
        "argument 'value' has shape {}, but 'key' has shape {}; each key needs one row of values",
        value.shape, key.shape);
  }
}

void check_attention_mask(const TensorSpec& mask, const Shape& scores, DType dtype) {
  if (mask.dtype != DType::boolean && mask.dtype != DType::float32 && mask.dtype != dtype) {
    throw TypeError("argument 'attn_mask' is {}, but must be bool, float32 or, as 'query' is, {}",
                    mask.dtype, dtype);
  }
  if (!broadcasts_to(mask.shape, scores)) {
    throw ShapeError(
        "argument 'attn_mask' has shape {}, which does not broadcast to the scores' shape {}",
        mask.shape, scores);
  }
}

/// As in ATen, heads that were split from rows of features are laid out to be merged by a view.
TensorSpec output_spec(const TensorSpec& query, SymInt columns) {
  Dims order = query.dim_order();
  order.erase(std::ranges::find(order, query.dim() - 1));
  order.push_back(query.dim() - 1);
  const Shape shape = with_columns(query.shape, columns);
  return {shape, dense_strides(shape, order), query.dtype};
}

Specs attention_shape(const TensorSpec& query, const TensorSpec& key, const TensorSpec& value,
                      const MaybeSpec& mask) {
  check_matrices(query, key, value);
  require_wide_floating({"query", query});
  const Shape batch = all_but_last(query.shape, 2);
  const SymInt keys = key.shape[key.dim() - 2];
  require_shape({"key", key}, joined(batch, {keys, key.shape.back()}));
  require_shape({"value", value}, joined(batch, {keys, value.shape.back()}));
  if (mask) {
    check_attention_mask(*mask, with_columns(query.shape, keys), query.dtype);
  }
  const TensorSpec per_query(with_columns(query.shape, 1), query.dtype);
  return {output_spec(query, value.shape.back()), per_query, per_query};
}

Specs attention_backward_shape(const TensorSpec& query, const TensorSpec& key,
                               const TensorSpec& value, const MaybeSpec& mask, Unused /*is_causal*/,
                               Unused /*scale*/, const TensorSpec& shift, const TensorSpec& grad,
                               const TensorSpec& baseline) {
  const auto [out, per_query, same] = attention_shape(query, key, value, mask);
  const auto require = [&](NamedSpec x, const TensorSpec& model) {
    require_shape(x, model.shape);
    require_same_dtype({"query", query}, x);
  };
  require({"shift", shift}, per_query);
  require({"grad", grad}, out);
  require({"baseline", baseline}, per_query);
  return {same_as_input(query), same_as_input(key), same_as_input(value)};
}

/// The rule of an operator that has so many products over the features of keys and of values.
auto count_flops(int64_t key_products, int64_t value_products) {
  return [=](const TensorSpec& query, const TensorSpec& key, const TensorSpec& value) {
    return 2 * query.shape[query.dim() - 2] *
           ((key_products * key.numel()) + (value_products * value.numel()));
  };
}

Tensor last_two_swapped(const Tensor& x) { return transpose(x, -2, -1); }

/// All the scores at once, masked.
Tensor all_scores(const cpu::Attention& call) {
  Tensor scores = matmul(call.query, last_two_swapped(call.key)) * call.scale;
  if (call.mask.defined()) {
    scores =
        call.mask.dtype() == DType::boolean ? where(call.mask, scores, hidden) : scores + call.mask;
  }
  if (!call.is_causal) {
    return scores;
  }
  const auto positions = [&](int64_t dim) { return arange(scores.sym_size(dim), scores.device()); };
  return where(positions(-1) <= unsqueeze(positions(-2), 1), scores, hidden);
}

auto attention_vjp(VjpContext& context, const Tensor& query, const Tensor& key, const Tensor& value,
                   const Tensor& mask, bool is_causal, double scale) {
  return [query = context.save(query), key = context.save(key), value = context.save(value),
          mask = context.save(mask), out = context.save_result(0), shift = context.save_result(1),
          total = context.save_result(2), is_causal,
          scale](std::span<const Tensor> grads, const Needs& needs) -> Gradients {
    const Tensor q = query.get();
    const Tensor k = key.get();
    const Tensor v = value.get();
    const Tensor m = mask.get();
    const Tensor grad = grads[0] / total.get();
    const Tensor baseline = sum(grad * out.get(), -1, true) - grads[2];
    const auto [of_query, of_key, of_value] = call<"strata::attention_backward", Results>(
        q, k, v, m, is_causal, scale, shift.get(), grad, baseline);
    return {of_query, of_key, of_value,
            needs[3] ? exp(all_scores({q, k, v, m, is_causal, scale}) - shift.get()) *
                           (matmul(grad, last_two_swapped(v)) - baseline)
                     : Tensor()};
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

/// The batch becomes one more leading dimension.
BatchResult batch_as_heads(const BatchCall& call) {
  constexpr size_t mask = 3;
  Values args(call.args.begin(), call.args.end());
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].is_tensor()) {
      args[i] =
          i == mask ? batch_aligned(call, example_result(call).dim(), i) : batch_first(call, i);
    }
  }
  return {call.op.call(args)};
}

/// Whether all queries see the same keys, so that they may be put in any order.
bool treats_queries_alike(const Tensor& mask, bool is_causal) {
  return !is_causal && (!mask.defined() || mask.dim() < 2 || is_known(mask.sym_size(-2) == 1));
}

/// Examples that share their keys and values are just more queries. Those two then get one
/// gradient, rather than one for each example.
BatchResult attention_batch(const BatchCall& call) {
  if (call.dim_of(1) || call.dim_of(2) || call.dim_of(3) ||
      !treats_queries_alike(call.args[3].as<Tensor>(), call.args[4].as<bool>())) {
    return batch_as_heads(call);
  }
  const Tensor queries = movedim(batch_first(call, 0), 0, -3);
  Values args(call.args.begin(), call.args.end());
  args[0] = flatten(queries, -3, -2);
  const auto split = [&](const Tensor& x) {
    return unflatten(x, -2, {call.batch_size, queries.sym_size(-2)});
  };
  return {map_tensors(call.op.call(args), split), {queries.dim() - 3}};
}

/// The operands of `scaled_dot_product_attention`, on their way to the primitive's shapes.
struct AttentionOperands {
  Tensor query;
  Tensor key;
  Tensor value;
  Tensor mask;
};

/// The dimensions before the matrices that all operands broadcast to.
Shape batch_of(const AttentionOperands& in, bool enable_gqa) {
  const auto shape_of = [&](const Tensor& x, std::string_view name) {
    Shape shape = x.sym_sizes();
    if (!enable_gqa) {
      return shape;
    }
    if (x.dim() < 3) {
      throw ShapeError("argument '{}' has shape {}, but 'enable_gqa' needs a dimension of heads",
                       name, shape);
    }
    const SymInt heads = in.query.sym_size(-3);
    SymInt& own = shape[x.dim() - 3];
    if (!guard_or_false(own == heads) && !(expect(own > 0) && expect(heads % own == 0))) {
      throw ShapeError("argument '{}' has {} heads, which do not divide the {} heads of 'query'",
                       name, own, heads);
    }
    own = heads;
    return shape;
  };
  const Shape query = shape_of(in.query, "query");
  const Shape scored = common_batch(query, shape_of(in.key, "key"), "query", "key");
  return broadcast_shapes(scored, all_but_last(shape_of(in.value, "value"), 2), "key", "value");
}

/// `x` with its heads repeated to be `groups * members`, and split into those two dimensions. That
/// is a view if it has one head, one for each group, or one for each member of each.
Tensor split_heads(const Tensor& x, SymInt groups, SymInt members) {
  if (!x.defined() || x.dim() < 3) {
    return x;
  }
  const Shape batch = all_but_last(x.sym_sizes(), 3);
  const auto with_heads = [&](SymInt outer, SymInt inner) {
    return joined(batch, {outer, inner, x.sym_size(-2), x.sym_size(-1)});
  };
  const SymInt own = x.sym_size(-3);
  return reshape(expand(unsqueeze(x, -3), with_heads(own, groups * members / sym_max(own, 1))),
                 with_heads(groups, members));
}

Tensor with_batch_sizes(const Tensor& x, const Shape& batch) {
  const Shape shape = joined(batch, {x.sym_size(-2), x.sym_size(-1)});
  return identical(shape, x.sym_sizes()) ? x : expand(x, shape);
}

Tensor attend(const AttentionOperands& in, const Shape& batch, double dropout_p, bool is_causal,
              double scale) {
  const Tensor query = with_batch_sizes(in.query, batch);
  const Tensor key = with_batch_sizes(in.key, batch);
  const Tensor value = with_batch_sizes(in.value, batch);
  if (dropout_p == 0) {
    return std::get<0>(
        call<"strata::attention", Results>(query, key, value, in.mask, is_causal, scale));
  }
  const Tensor scores = all_scores({query, key, value, in.mask, is_causal, scale});
  const Tensor weights = call<"aten::_safe_softmax">(scores, int64_t{-1}, std::optional<DType>());
  return matmul(dropout(weights, dropout_p), value);
}

/// `attend`, but few queries for many keys that they share become rows of one matrix.
Tensor attend_folded(const AttentionOperands& in, const Shape& batch, double dropout_p,
                     bool is_causal, double scale) {
  constexpr int64_t negligible = 1 << 20;
  const SymInt queries = in.query.sym_size(-2);
  const SymInt features = in.key.sym_size(-1) + in.value.sym_size(-1);
  const SymInt excess = numel(batch) * (in.key.sym_size(-2) - queries) * features;
  if (!treats_queries_alike(in.mask, is_causal) || dropout_p != 0 ||
      !is_known(excess > 2 * (in.key.sym_numel() + in.value.sym_numel()) + negligible)) {
    return attend(in, batch, dropout_p, is_causal, scale);
  }
  const std::array partners = {in.key.sym_sizes(), in.value.sym_sizes(),
                               in.mask.defined() ? in.mask.sym_sizes() : Shape()};
  const RowFolding folding(batch, partners);
  const Tensor out = attend({folding.fold(in.query), in.key, in.value, in.mask}, folding.rest(),
                            dropout_p, is_causal, scale);
  const TensorSpec spec = output_spec(with_batch_sizes(in.query, batch).spec(), out.sym_size(-1));
  return copy(empty_strided(spec.shape, spec.strides, {spec.dtype, out.device()}),
              folding.unfold(out, queries));
}

Tensor attention_composite(const Tensor& query, const Tensor& key, const Tensor& value,
                           const Tensor& attn_mask, double dropout_p, bool is_causal,
                           std::optional<double> scale, bool enable_gqa) {
  check_matrices(query.spec(), key.spec(), value.spec());
  if (std::isnan(dropout_p) || dropout_p < 0 || dropout_p > 1) {
    throw ValueError("argument 'dropout_p' is {}, but must lie between 0 and 1", dropout_p);
  }
  if (is_causal && attn_mask.defined()) {
    throw ValueError("arguments 'attn_mask' and 'is_causal' are both given; give only one");
  }
  const Shape batch = batch_of({query, key, value, {}}, enable_gqa);
  if (attn_mask.defined()) {
    check_attention_mask(attn_mask.spec(), joined(batch, {query.sym_size(-2), key.sym_size(-2)}),
                         query.dtype());
  }
  const double factor = scale ? *scale : default_scale(query);
  AttentionOperands in{widen(query), widen(key), widen(value), widen(attn_mask)};

  Tensor out;
  if (enable_gqa) {
    const SymInt groups = key.sym_size(-3);
    const SymInt members = batch.back() / sym_max(groups, 1);
    for (Tensor* x : {&in.query, &in.key, &in.value, &in.mask}) {
      *x = split_heads(*x, groups, members);
    }
    const Shape grouped = joined(all_but_last(batch, 1), {groups, members});
    out = flatten(attend_folded(in, grouped, dropout_p, is_causal, factor), -4, -3);
  } else {
    out = attend_folded(in, batch, dropout_p, is_causal, factor);
  }
  // ATen follows the layout of the query at this rank only, and its graphs take views accordingly.
  return to(out.dim() == 4 ? out : contiguous(out), query.dtype());
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const Tensor& attn_mask, double dropout_p, bool is_causal,
                                    std::optional<double> scale, bool enable_gqa) {
  return call<"aten::scaled_dot_product_attention">(query, key, value, attn_mask, dropout_p,
                                                    is_causal, scale, enable_gqa);
}

void define_attention_ops(Builtins& libs) {
  libs.strata
      .define(
          "attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask, bool is_causal, "
          "float scale) -> (Tensor out, Tensor shift, Tensor total)")
      .shape(attention_shape)
      .kernel(Key::cpu,
              [](const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                 bool is_causal, double scale, Tensor& out, Tensor& shift, Tensor& total) {
                cpu::attention({query, key, value, mask, is_causal, scale}, out, shift, total);
              })
      .flops(count_flops(1, 1))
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
      .kernel(Key::cpu,
              [](const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                 bool is_causal, double scale, const Tensor& shift, const Tensor& grad,
                 const Tensor& baseline, Tensor& of_query, Tensor& of_key, Tensor& of_value) {
                cpu::attention_backward({query, key, value, mask, is_causal, scale}, grad, baseline,
                                        shift, of_query, of_key, of_value);
              })
      .flops(count_flops(3, 2))
      .vjp(attention_backward_vjp)
      .jvp(from_vjp)
      .batch(batch_as_heads);
  libs.aten
      .define(
          "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? "
          "attn_mask=None, float dropout_p=0., bool is_causal=False, *, float? scale=None, bool "
          "enable_gqa=False) -> Tensor")
      .tag(Tag::autocast_narrow)
      .composite(attention_composite);
}

}  // namespace strata
