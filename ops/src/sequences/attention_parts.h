#pragma once

#include <strata/dispatch/library.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>
#include <vector>

// What the primitives of attention and the composites above them share.
namespace strata {

/// The arguments with which each of the primitives starts.
struct AttentionCall {
  Tensor query;
  Tensor key;
  Tensor value;
  Tensor mask;
  bool is_causal;
  double scale;
};

inline constexpr size_t attention_mask_argument = 3;

/// What keeps the variance of attention's scores that of the features.
[[nodiscard]] inline double default_scale(const Tensor& query) {
  return 1 / std::sqrt(static_cast<double>(std::max<int64_t>(query.size(-1), 1)));
}

[[nodiscard]] inline Tensor last_two_swapped(const Tensor& x) { return transpose(x, -2, -1); }

/// `shape` with another last size.
[[nodiscard]] Shape with_columns(Shape shape, SymInt columns);

/// A view of a stack of matrices, expanded to one for each position in `batch`.
[[nodiscard]] Tensor with_batch_sizes(const Tensor& x, const Shape& batch);

/// Checks all but the dimensions before the matrices.
void check_matrices(const TensorSpec& query, const TensorSpec& key, const TensorSpec& value);

void check_attention_mask(const TensorSpec& mask, const Shape& scores, DType dtype);

/// Checks the operands of a primitive, and gives the shape of their scores.
[[nodiscard]] Shape checked_score_shape(const TensorSpec& query, const TensorSpec& key,
                                        const TensorSpec& value,
                                        const std::optional<TensorSpec>& mask);

/// As in ATen, heads that were split from rows of features are laid out to be merged by a view.
[[nodiscard]] TensorSpec attention_output_spec(const TensorSpec& query, SymInt columns);

/// The flop rule of an operator that has so many products over the features of keys and of values.
[[nodiscard]] inline auto attention_flops(int64_t key_products, int64_t value_products) {
  return [=](const TensorSpec& query, const TensorSpec& key, const TensorSpec& value) {
    return 2 * numel(with_columns(query.shape, key.shape[key.dim() - 2])) *
           ((key_products * key.shape.back()) + (value_products * value.shape.back()));
  };
}

/// Makes the batch one more leading dimension. The arguments at `shared` may go without it.
[[nodiscard]] BatchRule batch_as_heads(std::vector<size_t> shared);

/// Whether all queries see the same keys, so that they may be put in any order.
[[nodiscard]] bool treats_queries_alike(const Tensor& mask, bool is_causal);

/// All the scores at once, masked.
[[nodiscard]] Tensor all_scores(const AttentionCall& call);

/// Their softmax, with zeros for a query that sees no key.
[[nodiscard]] Tensor all_weights(const AttentionCall& call);

/// The results of `strata::attention`.
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> fused_attention(const AttentionCall& call);

/// The gradients of the query, the key, the value and the mask, from those of the results `out` and
/// `total`. They are not yet summed over what was broadcast. For float32 and float64.
[[nodiscard]] Gradients fused_attention_gradients(const AttentionCall& call,
                                                  const std::tuple<Tensor, Tensor, Tensor>& results,
                                                  const Tensor& grad_out, const Tensor& grad_total,
                                                  bool needs_mask);

// In recomputing_attention.cpp.

/// Which weights dropout keeps, and what it multiplies those by. With no mask it keeps all.
struct KeptWeights {
  Tensor mask = {};
  double scale = 1;
};

[[nodiscard]] Tensor dropout_attention(const AttentionCall& call, const KeptWeights& kept);

/// The same four gradients, in any floating dtype and without the results.
[[nodiscard]] Gradients recomputed_attention_gradients(const AttentionCall& call,
                                                       const KeptWeights& kept,
                                                       const Tensor& grad_out,
                                                       const Tensor& grad_total, bool needs_mask);

void define_recomputing_attention(Library& strata);

// In scaled_dot_product.cpp.

void define_scaled_dot_product_attention(Library& aten);

}  // namespace strata
