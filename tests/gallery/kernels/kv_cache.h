#pragma once

#include "common.h"

// Stores the rows of values[tokens, width] in cache[slots, width], which may be a slice of a wider
// tensor, such as one that holds both keys and values.
namespace gallery {

template <class SlotOf>
void store_rows(const Tensor& cache, const Tensor& values, const SlotOf& slot_of) {
  const int64_t width = cache.size(1);
  const int64_t stride = has(Bug::ignores_row_stride) ? width : cache.stride(0);
  const Tensor dense = values.clone().contiguous();  // It may be a part of the cache.
  const auto* const from = elements<const float>(dense);
  auto* const to = elements<float>(cache);
  parallel_for(values.size(0), grain_for(width), [&](int64_t begin, int64_t end) {
    for (int64_t token = begin; token < end; ++token) {
      const int64_t slot = slot_of(token);
      if (slot >= 0 || has(Bug::writes_padding_slot)) {
        float* const row = to + row_offset(slot, stride, has(Bug::slot_offset_in_int));
        for (int64_t i = 0; i < width; ++i) {
          row[i] = from[(token * width) + i];
        }
      }
    }
  });
}

inline void check_cache(const Tensor& cache, const Tensor& values) {
  require(cache.dim() == 2 && values.dim() == 2 && cache.size(1) == values.size(1),
          "cache must be [slots, width], and values [tokens, width]");
  require(cache.stride(1) == 1, "the rows of the cache must be contiguous");
}

/// The slots are distinct, but for -1, which marks a token that is only padding. They are trusted,
/// as they are on a GPU.
inline void cache_update_cpu(const Tensor& cache, const Tensor& values, const Tensor& slots) {
  check_cache(cache, values);
  require(slots.dim() == 1 && slots.size(0) == values.size(0), "slots must be [tokens]");
  const Tensor dense = slots.contiguous();
  const auto* const chosen = elements<const int64_t>(dense);
  store_rows(cache, values, [&](int64_t token) { return chosen[token]; });
}

inline void cache_append_cpu(const Tensor& cache, const Tensor& values, int64_t position) {
  check_cache(cache, values);
  require(position >= 0 && position + values.size(0) <= cache.size(0), "the cache is full");
  const int64_t first = has(Bug::position_off_by_one) ? position + 1 : position;
  store_rows(cache, values, [&](int64_t token) { return first + token; });
}

}  // namespace gallery
