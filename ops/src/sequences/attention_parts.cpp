#include "sequences/attention_parts.h"

#include <strata/kernels/batching.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>

#include <limits>

#include "builtin.h"
#include "support/checks.h"
#include "support/shape_parts.h"

namespace strata {

Shape with_columns(Shape shape, SymInt columns) {
  shape.back() = columns;
  return shape;
}

Tensor with_batch_sizes(const Tensor& x, const Shape& batch) {
  const Shape shape = joined(batch, {x.sym_size(-2), x.sym_size(-1)});
  return identical(shape, x.sym_sizes()) ? x : expand(x, shape);
}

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

Shape checked_score_shape(const TensorSpec& query, const TensorSpec& key, const TensorSpec& value,
                          const std::optional<TensorSpec>& mask) {
  check_matrices(query, key, value);
  for (const NamedSpec x : {NamedSpec{"key", key}, {"value", value}}) {
    if (!broadcasts_to(all_but_last(x.spec.shape, 2), all_but_last(query.shape, 2))) {
      throw ShapeError(
          "argument '{}' has shape {}, but the sizes before its last two must broadcast to those "
          "of 'query', which has shape {}",
          x.name, x.spec.shape, query.shape);
    }
  }
  Shape scores = with_columns(query.shape, key.shape[key.dim() - 2]);
  if (mask) {
    check_attention_mask(*mask, scores, query.dtype);
  }
  return scores;
}

TensorSpec attention_output_spec(const TensorSpec& query, SymInt columns) {
  Dims order = query.dim_order();
  order.erase(std::ranges::find(order, query.dim() - 1));
  order.push_back(query.dim() - 1);
  const Shape shape = with_columns(query.shape, columns);
  return {shape, dense_strides(shape, order), query.dtype};
}

BatchRule batch_as_heads(std::vector<size_t> shared) {
  return [shared = std::move(shared)](const BatchCall& call) -> BatchResult {
    const int64_t rank = example_spec(call, 0).dim();
    Values args(call.args.begin(), call.args.end());
    for (size_t i = 0; i < args.size(); ++i) {
      if (args[i].is_tensor() && (call.dim_of(i) || std::ranges::count(shared, i) == 0)) {
        Tensor x = batch_first(call, i);
        while (x.dim() <= rank) {
          x = unsqueeze(x, 1);
        }
        args[i] = x;
      }
    }
    Values results = call.op.call(args);
    for (size_t i = 0; i < results.size(); ++i) {
      // The gradient of an operand of a lower rank has gained sizes of 1 with it.
      if (const auto& example = std::get<TensorSpec>(call.example_results[i]);
          example.dim() < rank) {
        results[i] = view(results[i].as<Tensor>(), with_batch(call.batch_size, example.shape));
      }
    }
    return {results};
  };
}

bool treats_queries_alike(const Tensor& mask, bool is_causal) {
  return !is_causal && (!mask.defined() || mask.dim() < 2 || is_known(mask.sym_size(-2) == 1));
}

Tensor all_scores(const AttentionCall& call) {
  constexpr double masked_score = -std::numeric_limits<double>::infinity();
  Tensor scores = matmul(call.query, last_two_swapped(call.key)) * call.scale;
  if (call.mask.defined()) {
    scores = call.mask.dtype() == DType::boolean ? where(call.mask, scores, masked_score)
                                                 : scores + call.mask;
  }
  if (!call.is_causal) {
    return scores;
  }
  const auto positions = [&](int64_t dim) { return arange(scores.sym_size(dim), scores.device()); };
  return where(positions(-1) <= unsqueeze(positions(-2), 1), scores, masked_score);
}

Tensor all_weights(const AttentionCall& call) {
  return strata::call<"aten::_safe_softmax">(all_scores(call), int64_t{-1}, std::optional<DType>());
}

}  // namespace strata
