// The forms of attention that PyTorch's own layers and decompositions call.
#include <strata/kernels/attention.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/softmax.h>
#include <strata/kernels/views.h>

#include <cmath>

#include "builtin.h"
#include "sequences/attention_parts.h"
#include "support/checks.h"

namespace strata {
namespace {

using TensorPair = std::tuple<Tensor, Tensor>;

/// A row whose elements are all minus infinity gives zeros, rather than NaN.
Tensor safe_softmax(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  const Tensor is_blank = all(self == -INFINITY, dim, true);
  return masked_fill(softmax(masked_fill(self, is_blank, 0), dim, dtype), is_blank, 0);
}

/// The second result is the `logsumexp` of each query's scores, and has no gradient.
TensorPair flash_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                           double dropout_p, bool is_causal, const Tensor& attn_mask,
                           std::optional<double> scale) {
  if (dropout_p != 0) {
    throw ValueError("argument 'dropout_p' is {}, but must be 0; call scaled_dot_product_attention",
                     dropout_p);
  }
  require_rank({"query", query.spec()}, 4);
  const auto for_each_head = [&](const Tensor& x, std::string_view name) {
    require_rank({name, x.spec()}, 4);
    require_same_dtype({"query", query.spec()}, {name, x.spec()});
    const SymInt members = query.sym_size(1) / sym_max(x.sym_size(1), 1);
    return is_known(members == 1) ? x : repeat_interleave(x, members, 1);
  };
  const auto [out, shift, total] =
      fused_attention({query, for_each_head(key, "key"), for_each_head(value, "value"), attn_mask,
                       is_causal, scale ? *scale : default_scale(query)});
  return {out, squeeze(shift + log(detach(total)), -1)};
}

/// `nn.MultiheadAttention` for [batch, steps, features]. `mask` is true for what is hidden. It is
/// [batch, keys] if `mask_type` is 1, and otherwise broadcasts against the scores.
TensorPair multi_head_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                int64_t embed_dim, int64_t num_head, const Tensor& qkv_weight,
                                const Tensor& qkv_bias, const Tensor& proj_weight,
                                const Tensor& proj_bias, const Tensor& mask, bool need_weights,
                                bool average_attn_weights, std::optional<int64_t> mask_type) {
  if (num_head <= 0 || embed_dim % num_head != 0) {
    throw ValueError("argument 'num_head' is {}, but must divide 'embed_dim', {}", num_head,
                     embed_dim);
  }
  require_shape({"qkv_weight", qkv_weight.spec()}, {3 * SymInt(embed_dim), embed_dim});
  require_shape({"qkv_bias", qkv_bias.spec()}, {3 * embed_dim});
  const auto heads = [&](const Tensor& x, std::string_view name, int64_t part) {
    require_rank({name, x.spec()}, 3);
    const auto own = [&](const Tensor& all) { return narrow(all, 0, part * embed_dim, embed_dim); };
    const Tensor features = linear(x, own(qkv_weight), own(qkv_bias));
    return transpose(unflatten(features, 2, {num_head, embed_dim / num_head}), 1, 2);
  };
  const Tensor q = heads(query, "query", 0);
  const Tensor k = heads(key, "key", 1);
  const Tensor v = heads(value, "value", 2);
  const auto merged = [&](const Tensor& x) {
    return linear(flatten(transpose(x, 1, 2), 2), proj_weight, proj_bias);
  };
  Tensor visible;
  if (mask.defined()) {
    visible = logical_not(mask_type == 1 ? unsqueeze(unsqueeze(mask, 1), 1) : mask);
  }
  if (!need_weights) {
    return {merged(scaled_dot_product_attention(q, k, v, visible)), Tensor()};
  }
  const Tensor scores = matmul(q * default_scale(q), transpose(k, 2, 3));
  const Tensor weights = safe_softmax(
      visible.defined() ? where(visible, scores, -INFINITY) : scores, -1, std::nullopt);
  return {merged(matmul(weights, v)), average_attn_weights ? mean(weights, 1) : weights};
}

}  // namespace

void define_attention_form_ops(Builtins& libs) {
  Library& lib = libs.aten;
  lib.define("_safe_softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor")
      .composite(safe_softmax);
  lib.define(
         "_scaled_dot_product_flash_attention_for_cpu(Tensor query, Tensor key, Tensor value, "
         "float dropout_p=0., bool is_causal=False, *, Tensor? attn_mask=None, float? scale=None) "
         "-> (Tensor output, Tensor logsumexp)")
      .composite(flash_attention)
      .tag(Tag::autocast_narrow);
  lib.define(
         "_native_multi_head_attention(Tensor query, Tensor key, Tensor value, int embed_dim, int "
         "num_head, Tensor qkv_weight, Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, "
         "Tensor? mask=None, bool need_weights=True, bool average_attn_weights=True, int? "
         "mask_type=None) -> (Tensor, Tensor)")
      .composite(multi_head_attention)
      .tag(Tag::autocast_narrow);
}

}  // namespace strata
