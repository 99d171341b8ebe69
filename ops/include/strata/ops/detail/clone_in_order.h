#pragma once

#include <strata/kernels/copy.h>
#include <strata/kernels/views.h>

namespace strata::detail {

/// A dense copy whose dimensions lie in `order`, outermost first. It makes no write, so it works
/// under any transform.
[[nodiscard]] inline Tensor clone_in_order(const Tensor& tensor, const Dims& order) {
  Dims back(order.size());
  for (size_t position = 0; position < order.size(); ++position) {
    back[order[position]] = static_cast<int64_t>(position);
  }
  return permute(clone(permute(tensor, order), MemoryFormat::contiguous), back);
}

}  // namespace strata::detail
