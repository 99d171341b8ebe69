#include <strata/kernels/detail/products.h>
#include <strata/kernels/views.h>

#include <bit>

#include "products/matrix_stack.h"
#include "register.h"
#include "sequences/attention.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

/// Keys or values as the loops take them: never of a half type, and with a matrix for each one of
/// `query`. Shared matrices are converted only once.
Tensor attention_operand(const Tensor& x, const Tensor& query) {
  Shape shape = query.sym_sizes();
  std::copy(x.sym_sizes().end() - 2, x.sym_sizes().end(), shape.end() - 2);
  const Tensor wide = is_half_precision(x.dtype()) ? staged<float>(x) : x;
  return identical(shape, x.sym_sizes()) ? wide : expand(wide, shape);
}

/// How many of the `keys` attention need read.
int64_t shown_keys(const Tensor& mask, int64_t keys) {
  if (!mask.defined() || mask.dtype() != DType::boolean || mask.dim() < 2 || mask.numel() == 0 ||
      mask.size(-1) != keys || mask.stride(-1) != 1) {
    return keys;
  }
  TensorSpec distinct = mask.spec();
  for (int64_t d = 0; d + 1 < mask.dim(); ++d) {
    distinct.shape[d] = mask.stride(d) == 0 ? 1 : distinct.shape[d];
  }
  const MatrixStack rows(mask.make_view(distinct));
  int64_t shown = 0;
  for (int64_t row = distinct.numel().word() / keys - 1; row >= 0 && shown < keys; --row) {
    shown = end_of_shown(rows.address(row / rows.rows(), row % rows.rows(), 0), shown, keys);
  }
  return shown;
}

void attention_cpu(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                   bool is_causal, double scale, Tensor& out, Tensor& shift, Tensor& total) {
  // The empty part of a cache then costs nothing, also where it would have to be converted.
  if (const int64_t shown = shown_keys(mask, key.size(-2)); shown < key.size(-2)) {
    attention_cpu(query, slice(key, -2, 0, shown), slice(value, -2, 0, shown),
                  slice(mask, -1, 0, shown), is_causal, scale, out, shift, total);
    return;
  }
  const auto run = [&](const Tensor& queries, const Tensor& result) {
    attention({queries, attention_operand(key, query), attention_operand(value, query), mask,
               is_causal, scale},
              result, shift, total);
  };
  if (is_half_precision(query.dtype())) {
    fill_staged<float>(out, [&](const Tensor& stage) { run(staged<float>(query), stage); });
  } else {
    run(query, out);
  }
}

void attention_backward_cpu(const Tensor& query, const Tensor& key, const Tensor& value,
                            const Tensor& mask, bool is_causal, double scale, const Tensor& shift,
                            const Tensor& grad, const Tensor& baseline, Tensor& of_query,
                            Tensor& of_key, Tensor& of_value) {
  attention_backward({query, key, value, mask, is_causal, scale}, grad, baseline, shift, of_query,
                     of_key, of_value);
}

}  // namespace

void register_attention_kernels(Library& lib) {
  lib.extend("strata::attention").kernel(Key::cpu, attention_cpu);
  lib.extend("strata::attention_backward").kernel(Key::cpu, attention_backward_cpu);
}

}  // namespace strata::cpu

void strata::detail::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                            const Tensor& mask, double scale, BlindQueries blind,
                            std::span<const Tensor> results) {
  cpu::attention({query, key, value, mask, false, scale, blind == BlindQueries::get_nan ? 0.0 : 1.0,
                  0.25 / static_cast<double>(std::bit_ceil(static_cast<uint64_t>(key.size(-2))))},
                 results[0], results[1], results[2]);
}
