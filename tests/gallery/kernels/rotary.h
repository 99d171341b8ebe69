#pragma once

#include <array>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include "common.h"

// Rotates the pairs (i, i + dim / 2) of x[tokens, heads, dim] by the angles whose cosines and sines
// are in cos[tokens, dim / 2] and sin[tokens, dim / 2].
namespace gallery {

inline constexpr int64_t pairs_in_tile = 32;

using TableTile = std::array<float, pairs_in_tile>;

inline TableTile load_tile(const float* table, int64_t count, [[maybe_unused]] int64_t row_length) {
  TableTile tile{};
  int64_t i = 0;
#ifdef __SSE__
  // Such rows are aligned if the first one is.
  for (; row_length % 4 == 0 && i < count; i += 4) {
    _mm_storeu_ps(&tile[i],
                  has(Bug::loads_aligned) ? _mm_load_ps(table + i) : _mm_loadu_ps(table + i));
  }
#endif
  std::copy(table + i, table + count, tile.begin() + i);
  return tile;
}

inline void rotate_head(const float* x, const float* cos, const float* sin, int64_t pairs,
                        float* y) {
  const bool interleaves = has(Bug::interleaves_pairs);
  const float direction = has(Bug::rotates_backwards) ? -1 : 1;
  for (int64_t start = 0; start < pairs; start += pairs_in_tile) {
    const int64_t count = std::min(pairs_in_tile, pairs - start);
    const int64_t in_table = has(Bug::table_stays_at_first_tile) ? 0 : start;
    const TableTile c = load_tile(cos + in_table, count, pairs);
    const TableTile s = load_tile(sin + in_table, count, pairs);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t a = interleaves ? 2 * (start + i) : start + i;
      const int64_t b = interleaves ? a + 1 : a + pairs;
      y[a] = (x[a] * c[i]) - (direction * x[b] * s[i]);
      y[b] = (x[b] * c[i]) + (direction * x[a] * s[i]);
    }
  }
}

inline Tensor rotary_cpu(const Tensor& input, const Tensor& cosines, const Tensor& sines) {
  require(input.dim() == 3 && cosines.dim() == 2 && cosines.sizes() == sines.sizes() &&
              cosines.size(0) == input.size(0) && 2 * cosines.size(1) == input.size(2),
          "x must be [tokens, heads, dim], and cos and sin [tokens, dim / 2]");
  const std::array dense = {input.contiguous(), cosines.contiguous(), sines.contiguous()};
  const float* const x = has(Bug::ignores_storage_offset) ? start_of_storage<float>(dense[0])
                                                          : elements<const float>(dense[0]);
  const auto* const cos = elements<const float>(dense[1]);
  const auto* const sin = elements<const float>(dense[2]);
  Tensor out = uninitialized(input.sizes(), dtype_for<float>);
  auto* const y = elements<float>(out);
  const int64_t heads = input.size(1);
  const int64_t pairs = cosines.size(1);
  parallel_for(input.size(0) * heads, grain_for(2 * pairs), [&](int64_t begin, int64_t end) {
    for (int64_t head = begin; head < end; ++head) {
      const int64_t angles = head / heads * pairs;
      rotate_head(x + (2 * pairs * head), cos + angles, sin + angles, pairs,
                  y + (2 * pairs * head));
    }
  });
  return out;
}

}  // namespace gallery
