#include "convolution/pooling_plan.h"

namespace strata::cpu {
namespace {

/// Window `index` along `axis`, on which neighbours are `unit` positions apart.
WindowSpan span_of(const Pooling& pooling, const WindowAxis& axis, int64_t index, int64_t unit) {
  if (pooling.is_adaptive) {
    const SymInt size = axis.size;  // Its products are checked.
    const int64_t first = (size * index / axis.count).guard();
    const int64_t count = ((size * (index + 1) + axis.count - 1) / axis.count).guard() - first;
    return {first * unit, unit, count, count};
  }
  const int64_t start = (index * axis.stride) - axis.padding;
  const auto [first, count] = steps_inside(start, axis.dilation, axis.kernel, axis.size);
  // What overhangs the padding never counts.
  const int64_t padded = std::min(axis.kernel, axis.size + axis.padding - start);
  return {count == 0 ? 0 : (start + (first * axis.dilation)) * unit,
          count <= 1 ? 0 : axis.dilation * unit, count, pooling.counts_padding ? padded : count};
}

}  // namespace

PoolingPlan make_plan(const Pooling& pooling, DType dtype, DType result_dtype) {
  PoolingPlan plan{{}, 1, pooling.divisor, dtype, result_dtype};
  for (size_t d = plan.spans.size(); d-- > 0;) {
    const WindowAxis& axis = pooling.windows[d];
    plan.spans[d].reserve(axis.count);
    for (int64_t index = 0; index < axis.count; ++index) {
      plan.spans[d].push_back(span_of(pooling, axis, index, plan.image_positions));
    }
    plan.image_positions *= axis.size;
  }
  return plan;
}

}  // namespace strata::cpu
