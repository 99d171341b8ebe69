#pragma once

#include <strata/core/tensor.h>

#include <optional>

#pragma GCC visibility push(default)

namespace strata {

/// `softmax(query @ key^T * scale + attn_mask) @ value`: [..., L, E], [..., S, E] and [..., S, V]
/// give [..., L, V], where the leading dimensions broadcast. `scale` defaults to `1 / sqrt(E)`.
///
/// `attn_mask` broadcasts to [..., L, S]. A bool one is true where a query may attend to a key, and
/// a floating one is added to the scores. In its place, `is_causal` lets query `i` attend to keys 0
/// to `i`. A query that may attend to no key gives zeros. With `enable_gqa`, `key` and `value` may
/// have fewer heads, in dimension -3, each of which serves a run of the query's heads.
///
/// The result and its gradients take memory linear in L and S. All L x S weights are held only for
/// dropout, for the gradient of the mask, for second derivatives and in forward mode.
[[nodiscard]] Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key,
                                                  const Tensor& value, const Tensor& attn_mask = {},
                                                  double dropout_p = 0, bool is_causal = false,
                                                  std::optional<double> scale = std::nullopt,
                                                  bool enable_gqa = false);

}  // namespace strata

#pragma GCC visibility pop
