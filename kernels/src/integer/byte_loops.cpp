// The exact product of two matrices of bytes. Both are widened to 16 bits, whose products are
// summed in 32, so nothing saturates on any instruction set.
#include <strata/kernels/parallel.h>

#include <algorithm>
#include <array>

#include "integer/integer_products.h"
#include "support/scratch_vector.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "integer/byte_loops.cpp"
#include "simd/simd.h"
#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

using cpu::ByteProduct;

/// The sums of `Rows` widened rows of `a` with up to `Columns` columns of `b`, from `column` on.
template <int64_t Rows, int64_t Columns>
HWY_INLINE void multiply_byte_tile(const ByteProduct& task, const int16_t* a, int32_t* c,
                                   int64_t column, int64_t columns) {
  const hn::ScalableTag<int32_t> d32;
  const hn::ScalableTag<int16_t> d16;
  const hn::Rebind<int8_t, decltype(d16)> d8;
  constexpr int64_t lanes = vec::lanes<decltype(d16)>;
  std::array<const int8_t*, Columns> b{};
  // Some targets need a second vector for each sum.
  hn::Vec<decltype(d32)> sums[Rows * Columns];
  hn::Vec<decltype(d32)> others[Rows * Columns];
#pragma GCC unroll 16
  for (int64_t i = 0; i < Rows * Columns; ++i) {
    sums[i] = others[i] = hn::Zero(d32);
  }
  for (int64_t j = 0; j < Columns; ++j) {
    b[j] = task.b + ((column + std::min(j, columns - 1)) * task.b_stride);
  }
  const int64_t k = task.k;
  int64_t done = 0;
  for (; done + lanes <= k; done += lanes) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < Columns; ++j) {
      const auto weights = hn::PromoteTo(d16, hn::LoadU(d8, b[j] + done));
#pragma GCC unroll 4
      for (int64_t i = 0; i < Rows; ++i) {
        const int64_t at = (i * Columns) + j;
        sums[at] = hn::ReorderWidenMulAccumulate(d32, hn::LoadU(d16, a + (i * k) + done), weights,
                                                 sums[at], others[at]);
      }
    }
  }
  std::array<int32_t, Rows * Columns> totals{};
#pragma GCC unroll 16
  for (int64_t i = 0; i < Rows * Columns; ++i) {
    totals[i] = hn::GetLane(hn::SumOfLanes(d32, sums[i] + others[i]));
  }
  for (int64_t i = 0; i < Rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      auto total = static_cast<uint32_t>(totals[(i * Columns) + j]);
      for (int64_t p = done; p < k; ++p) {
        total += static_cast<uint32_t>(a[(i * k) + p] * b[j][p]);
      }
      c[(i * task.n) + column + j] = static_cast<int32_t>(total);
    }
  }
}

/// The results in the rows and the columns of these ranges. `wide` has room for those rows of `a`.
void multiply_byte_block(const ByteProduct& task, int64_t row, int64_t rows, int64_t begin,
                         int64_t end, int16_t* wide) {
  const int64_t k = task.k;
  const int16_t sign = task.is_a_signed ? 128 : 0;
  for (int64_t i = 0; i < rows; ++i) {
    const auto* const from = reinterpret_cast<const uint8_t*>(task.a) + ((row + i) * task.a_stride);
#pragma omp simd
    for (int64_t p = 0; p < k; ++p) {
      wide[(i * k) + p] = static_cast<int16_t>((from[p] ^ sign) - sign);
    }
  }
  constexpr int64_t tall = HWY_TARGET == HWY_AVX3 ? 4 : 2;
  constexpr int64_t broad = 4;
  for (int64_t column = begin; column < end; column += broad) {
    const int64_t columns = std::min(broad, end - column);
    int64_t i = 0;
    for (; i + tall <= rows; i += tall) {
      multiply_byte_tile<tall, broad>(task, wide + (i * k), task.c + ((row + i) * task.n), column,
                                      columns);
    }
    for (; i < rows; ++i) {
      multiply_byte_tile<1, broad>(task, wide + (i * k), task.c + ((row + i) * task.n), column,
                                   columns);
    }
  }
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

HWY_EXPORT(multiply_byte_block);

void cpu::multiply_bytes(const ByteProduct& task) {
  // A block's rows stay in the cache while the weights go by.
  const int64_t rows = std::min(task.m, std::clamp<int64_t>((1 << 16) / task.k / 4 * 4, 4, 64));
  constexpr int64_t columns = 16;
  const int64_t across = (task.n + columns - 1) / columns;
  const int64_t grain = 1 + ((1 << 18) / (rows * columns * task.k));
  parallel_for((task.m + rows - 1) / rows * across, grain, [&](int64_t begin, int64_t end) {
    ScratchVector<int16_t> wide(static_cast<size_t>(rows * task.k));
    while (begin < end) {
      const int64_t row = begin / across * rows;
      const int64_t first = begin % across;
      const int64_t count = std::min(across - first, end - begin);
      HWY_DYNAMIC_DISPATCH(multiply_byte_block)(
          task, row, std::min(rows, task.m - row), first * columns,
          std::min(task.n, (first + count) * columns), wide.data());
      begin += count;
    }
  });
}

}  // namespace strata
#endif
