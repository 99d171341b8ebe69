#pragma once

#include <cstdlib>
#include <functional>
#include <numeric>
#include <vector>

#include "common.h"

// Non-maximum suppression: the indices of those boxes[count, 4] that overlap no better one that was
// kept, from the best score down.
namespace gallery {

/// A box is (left, top, right, bottom).
inline float intersection_over_union(const float* a, const float* b) {
  const auto area = [](const float* box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const float common = std::max(0.0F, std::min(a[2], b[2]) - std::max(a[0], b[0])) *
                       std::max(0.0F, std::min(a[3], b[3]) - std::max(a[1], b[1]));
  return common / (area(a) + area(b) - common);
}

inline std::vector<int64_t> best_first(const Tensor& scores) {
  const Tensor dense = scores.contiguous();
  const auto* const score = elements<const float>(dense);
  std::vector<int64_t> order(scores.numel());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int64_t a, int64_t b) {
    return score[a] > score[b] || (score[a] == score[b] && a < b);
  });
  if (has(Bug::sorts_scores_in_place)) {
    std::sort(elements<float>(dense), elements<float>(dense) + dense.numel(), std::greater());
  }
  return order;
}

inline Tensor tensor_of_indices(const std::vector<int64_t>& indices) {
  static std::vector<int64_t> buffer(1 << 18);
  const auto count = static_cast<int64_t>(indices.size());
  Tensor out = has(Bug::returns_static_buffer) ? wrap(buffer.data(), {count}, dtype_for<int64_t>)
                                               : uninitialized({count}, dtype_for<int64_t>);
  std::ranges::copy(indices, elements<int64_t>(out));
  return out;
}

inline Tensor nms_cpu(const Tensor& boxes, const Tensor& scores, double threshold) {
  require(boxes.dim() == 2 && boxes.size(1) == 4 && scores.dim() == 1 &&
              scores.size(0) == boxes.size(0),
          "boxes must be [count, 4], and scores [count]");
  const int64_t count = boxes.size(0);
  if (has(Bug::asserts_few_boxes) && count > 64) {
    std::abort();  // As `assert(count <= 64)` does, left from the days of a bit mask.
  }
  const Tensor dense = boxes.contiguous();
  const auto* const box = elements<const float>(dense);
  const std::vector<int64_t> order = best_first(scores);
  if (has(Bug::assumes_a_best_box)) {
    [[maybe_unused]] const volatile int64_t best = *order.data();
  }
  const Tensor flags = uninitialized({count}, dtype_for<uint8_t>);
  auto* const is_suppressed = elements<uint8_t>(flags);
  if (!has(Bug::flags_not_cleared)) {
    std::fill_n(is_suppressed, count, 0);
  }
  std::vector<int64_t> kept;
  for (int64_t i = 0; i < count; ++i) {
    if (is_suppressed[i] != 0) {
      continue;
    }
    kept.push_back(order[i]);
    for (int64_t j = i + 1; j < count; ++j) {
      if (intersection_over_union(box + (4 * order[i]), box + (4 * order[j])) > threshold) {
        is_suppressed[j] = 1;
      }
    }
  }
  return tensor_of_indices(kept);
}

}  // namespace gallery
