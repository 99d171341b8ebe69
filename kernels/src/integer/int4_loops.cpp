// The product with PyTorch's packed 4-bit weights. A vector of bytes holds two vectors of weights,
// for different outputs and the same input. They are dequantised in registers.
#include <strata/kernels/parallel.h>

#include <algorithm>
#include <array>

#include "integer/integer_products.h"
#include "support/scratch_vector.h"
#include "support/transfer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "integer/int4_loops.cpp"
#include "simd/simd.h"
#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

using cpu::Int4Product;

/// One block of weights.
struct Int4Panel {
  /// Its first output, and half their number, which is the length of a run of bytes.
  int64_t first;
  int64_t half;
  bool is_split;
  /// [groups, 2 * half, 2]
  const float* scales;
};

/// Up to `Rows` rows of the result from `row` on, for the outputs of the bytes from `byte` on.
template <int64_t Rows, class D>
void multiply_int4_tile(D d, const Int4Product& task, const Int4Panel& panel, int64_t row,
                        int64_t rows, int64_t byte) {
  using V = hn::Vec<D>;
  const hn::RebindToSigned<D> d32;
  const hn::Rebind<uint8_t, D> d8;
  // One row has too few sums to hide the latency of an addition, so it keeps several of each.
  constexpr int64_t ways = Rows == 1 ? 4 : 1;
  std::array<const float*, Rows> a{};
  V low_sums[Rows * ways];
  V high_sums[Rows * ways];
#pragma GCC unroll 8
  for (int64_t i = 0; i < Rows * ways; ++i) {
    low_sums[i] = high_sums[i] = hn::Zero(d);
    a[i / ways] = task.a + ((row + std::min(i / ways, rows - 1)) * task.k);
  }
  const int64_t half = panel.half;
  const uint8_t* bytes = task.packed + (panel.first * task.k / 2) + byte;
  const float* scales = panel.scales;
  for (int64_t start = 0; start < task.k; start += task.group_size, scales += 4 * half) {
    V low_scale = hn::Zero(d);
    V low_zero = low_scale;
    V high_scale = low_scale;
    V high_zero = low_scale;
    if (panel.is_split) {
      hn::LoadInterleaved2(d, scales + (2 * byte), low_scale, low_zero);
      hn::LoadInterleaved2(d, scales + (2 * (half + byte)), high_scale, high_zero);
    } else {
      hn::LoadInterleaved4(d, scales + (4 * byte), low_scale, low_zero, high_scale, high_zero);
    }
    low_zero = hn::NegMulAdd(hn::Set(d, 8), low_scale, low_zero);
    high_zero = hn::NegMulAdd(hn::Set(d, 8), high_scale, high_zero);
    for (int64_t p = start, end = start + task.group_size; p < end; p += ways) {
#pragma GCC unroll 4
      for (int64_t way = 0; way < ways; ++way, bytes += half) {
        const auto codes = hn::PromoteTo(d32, hn::LoadU(d8, bytes));
        const V low = hn::MulAdd(hn::ConvertTo(d, codes & hn::Set(d32, 15)), low_scale, low_zero);
        const V high =
            hn::MulAdd(hn::ConvertTo(d, hn::ShiftRight<4>(codes)), high_scale, high_zero);
#pragma GCC unroll 8
        for (int64_t i = 0; i < Rows; ++i) {
          const V x = hn::Set(d, a[i][p + way]);
          low_sums[i + way] = hn::MulAdd(x, low, low_sums[i + way]);
          high_sums[i + way] = hn::MulAdd(x, high, high_sums[i + way]);
        }
      }
    }
  }
#pragma GCC unroll 4
  for (int64_t way = 1; way < ways; ++way) {
    low_sums[0] += low_sums[way];
    high_sums[0] += high_sums[way];
  }
#pragma GCC unroll 8
  for (int64_t i = 0; i < Rows; ++i) {
    float* const c = task.c + ((row + std::min(i, rows - 1)) * task.n) + panel.first;
    if (panel.is_split) {
      hn::StoreU(low_sums[i], d, c + byte);
      hn::StoreU(high_sums[i], d, c + half + byte);
    } else {
      hn::StoreInterleaved2(low_sums[i], high_sums[i], d, c + (2 * byte));
    }
  }
}

template <int64_t Tall, class D>
void multiply_int4_rows(D d, const Int4Product& task, const Int4Panel& panel, int64_t begin,
                        int64_t end) {
  for (int64_t row = begin; row < end;) {
    const int64_t rows = end - row > Tall / 4 ? std::min(Tall, end - row) : 1;
    for (int64_t byte = 0; byte < panel.half; byte += vec::lanes<D>) {
      if (rows == 1) {
        multiply_int4_tile<1>(d, task, panel, row, rows, byte);
      } else {
        multiply_int4_tile<Tall>(d, task, panel, row, rows, byte);
      }
    }
    row += rows;
  }
}

/// The rows from `begin` to `end` of the block of outputs that starts at `first`.
void multiply_int4_block(const Int4Product& task, int64_t first, int64_t begin, int64_t end,
                         float* scales) {
  const int64_t outputs = std::min(task.blocks.rows, task.n - first);
  for (int64_t group = 0; group < task.k / task.group_size; ++group) {
    cpu::convert(scales + (group * 2 * outputs), DType::float32,
                 task.scales + (((group * task.n) + first) * 2 * element_size(task.scales_dtype)),
                 task.scales_dtype, 2 * outputs);
  }
  const Int4Panel panel{first, outputs / 2, task.blocks.is_split && outputs == task.blocks.rows,
                        scales};
#if HWY_TARGET == HWY_AVX3
  if (panel.half % 16 == 0) {
    multiply_int4_rows<8>(hn::ScalableTag<float>(), task, panel, begin, end);
    return;
  }
#endif
  multiply_int4_rows<4>(hn::CappedTag<float, 8>(), task, panel, begin, end);
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

HWY_EXPORT(multiply_int4_block);

void cpu::multiply_int4(const Int4Product& task) {
  const int64_t rows = std::min<int64_t>(task.m, 64);
  const int64_t outputs = task.blocks.rows;
  const int64_t across = (task.n + outputs - 1) / outputs;
  const int64_t grain = 1 + ((1 << 17) / (rows * outputs * task.k));
  parallel_for((task.m + rows - 1) / rows * across, grain, [&](int64_t begin, int64_t end) {
    ScratchVector<float> scales(static_cast<size_t>(task.k / task.group_size * outputs * 2));
    for (int64_t piece = begin; piece < end; ++piece) {
      const int64_t row = piece / across * rows;
      HWY_DYNAMIC_DISPATCH(multiply_int4_block)(task, piece % across * outputs, row,
                                                std::min(task.m, row + rows), scales.data());
    }
  });
}

}  // namespace strata
#endif
