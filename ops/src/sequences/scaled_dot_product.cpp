// Brings the operands of `scaled_dot_product_attention` to the shapes of the primitives.
#include <strata/kernels/attention.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/random.h>
#include <strata/kernels/views.h>

#include <array>
#include <cmath>

#include "builtin.h"
#include "products/row_folding.h"
#include "sequences/attention_parts.h"
#include "support/precision.h"
#include "support/shape_parts.h"

namespace strata {
namespace {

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

/// Whether `x` has one head, or one for each of `groups`. The members of a group then share it.
bool has_shared_heads(const Tensor& x, SymInt groups) {
  return is_known((x.sym_size(-3) == 1) | (x.sym_size(-3) == groups));
}

/// `x` with its heads split into two dimensions, which broadcast to `groups` and `members`. That is
/// a view if the heads are shared, or if there is one for each member of each group.
Tensor split_heads(const Tensor& x, SymInt groups, SymInt members) {
  if (!x.defined() || x.dim() < 3) {
    return x;
  }
  if (has_shared_heads(x, groups)) {
    return unsqueeze(x, -3);
  }
  const Shape batch = all_but_last(x.sym_sizes(), 3);
  const auto with_heads = [&](SymInt outer, SymInt inner) {
    return joined(batch, {outer, inner, x.sym_size(-2), x.sym_size(-1)});
  };
  const SymInt own = x.sym_size(-3);
  return reshape(expand(unsqueeze(x, -3), with_heads(own, groups * members / sym_max(own, 1))),
                 with_heads(groups, members));
}

Tensor attend(const AttentionOperands& in, const Shape& batch, double dropout_p, bool is_causal,
              double scale) {
  const AttentionCall call{
      with_batch_sizes(in.query, batch), in.key, in.value, in.mask, is_causal, scale};
  if (dropout_p == 0) {
    return std::get<0>(fused_attention(call));
  }
  // Weights that are wide enough to pass between operators are kept for backward, which is quicker.
  if (!is_half_precision(in.query.dtype())) {
    return matmul(dropout(all_weights(call), dropout_p), in.value);
  }
  const Shape scores = with_columns(call.query.sym_sizes(), in.key.sym_size(-2));
  return dropout_attention(
      call, {bernoulli(empty(scores, {DType::boolean, in.query.device()}), 1 - dropout_p),
             dropout_p == 1 ? 0 : 1 / (1 - dropout_p)});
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
  const TensorSpec spec =
      attention_output_spec(with_batch_sizes(in.query, batch).spec(), out.sym_size(-1));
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
  AttentionOperands in{query, key, value, attn_mask};
  // The primitives sum the gradient of a shared key or value before they round it. That of an
  // operand which is repeated here would be rounded term by term.
  if (is_half_precision(query.dtype()) &&
      (!is_known(numel(all_but_last(query.sym_sizes(), 2)) == numel(batch)) ||
       (enable_gqa && !has_shared_heads(value, key.sym_size(-3)) &&
        !is_known(value.sym_size(-3) == batch.back())))) {
    in = {widen(query), widen(key), widen(value), widen(attn_mask)};
  }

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

void define_scaled_dot_product_attention(Library& aten) {
  aten.define(
          "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? "
          "attn_mask=None, float dropout_p=0., bool is_causal=False, *, float? scale=None, bool "
          "enable_gqa=False) -> Tensor")
      .tag(Tag::autocast_narrow)
      .composite(attention_composite);
}

}  // namespace strata
