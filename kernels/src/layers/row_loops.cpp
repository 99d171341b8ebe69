#include "layers/row_loops.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/row_loops.cpp"
#include "simd/simd.h"
// Compiled for each target.
#include "layers/code_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace rows {
namespace {

/// A vector of weights from `term` on, unscaled.
template <class T>
HWY_INLINE FloatVector load_weights(const void* row, int64_t term) {
  const Floats d;
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(d, static_cast<const float*>(row) + term);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const auto halves =
        hn::LoadU(hn::Rebind<uint16_t, Floats>(), static_cast<const uint16_t*>(row) + term);
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<Floats>(), halves)));
  } else {
    const auto codes = hn::LoadU(hn::Rebind<T, Floats>(), static_cast<const T*>(row) + term);
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<Floats>(), codes));
  }
}

template <class T>
HWY_INLINE void widen_as(const void* row, int64_t first, int64_t count, float scale, float* to) {
  const Floats d;
  const int64_t whole = count - (count % lanes);
  for (int64_t i = 0; i < whole; i += lanes) {
    hn::StoreU(load_weights<T>(row, first + i) * hn::Set(d, scale), d, to + i);
  }
  for (int64_t i = whole; i < count; ++i) {
    to[i] = static_cast<float>(read<T>(row, first + i)) * scale;
  }
}

void widen(const cpu::WeightRows& weights, int64_t channel, int64_t first, int64_t count,
           float* to) {
  const std::byte* const row = weights.row(channel);
  if (weights.dtype == DType::bfloat16) {
    widen_as<BFloat16>(row, first, count, 1, to);
  } else if (weights.dtype == DType::int8) {
    widen_as<int8_t>(row, first, count, scale_of(weights, channel), to);
  } else {
    for (int64_t term = first; term < first + count; term += cpu::int4_group) {
      std::array<int16_t, cpu::int4_group> codes;
      unpack_group(row + (term / 2), codes.data());
      widen_as<int16_t>(codes.data(), 0, cpu::int4_group,
                        scale_of(weights, channel, term / cpu::int4_group), to + (term - first));
    }
  }
}

/// One row at a time, since memory is fastest when it is read from first to last.
template <class T>
HWY_INLINE float dot_with_row(const std::byte* row, const float* input, int64_t terms) {
  const Floats d;
  constexpr int64_t stretch = 8192;  // Short sums keep the rounding small.
  constexpr int ways = 4;
  constexpr int64_t size = sizeof(T);
  float total = 0;
  int64_t term = 0;
  for (const int64_t whole = terms - (terms % lanes); term < whole;) {
    const int64_t end = std::min(whole, term + stretch);
    std::array<FloatVector, ways> parts;
    unrolled<ways>([&](int w) HWY_ATTR { parts[w] = hn::Zero(d); });
    const auto add = [&](int w) HWY_ATTR {
      const int64_t at = term + (w * lanes);
      parts[w] = hn::MulAdd(load_weights<T>(row, at), hn::LoadU(d, input + at), parts[w]);
    };
    for (; term + (ways * lanes) <= end; term += ways * lanes) {
      unrolled<(ways * lanes * size + 63) / 64>([&](int line) {
        __builtin_prefetch(row + (term * size) + fetch_distance + (int64_t{64} * line));
      });
      unrolled<ways>(add);
    }
    for (; term < end; term += lanes) {
      __builtin_prefetch(row + (term * size) + fetch_distance);
      add(0);
    }
    total += vec::sum_of_lanes((parts[0] + parts[1]) + (parts[2] + parts[3]));
  }
  for (int64_t left = terms % lanes; left > 0; --left) {
    total += static_cast<float>(read<T>(row, terms - left)) * input[terms - left];
  }
  return total;
}

template <class T>
void dots_as(const cpu::WeightRows& weights, int64_t channel, int64_t count, const float* input,
             float* sums) {
  for (int64_t c = 0; c < count; ++c) {
    sums[c] = dot_with_row<T>(weights.row(channel + c), input, weights.terms);
  }
}

void dots(const cpu::WeightRows& weights, int64_t channel, int64_t count, const float* input,
          float* sums) {
  if (weights.dtype == DType::float32) {
    dots_as<float>(weights, channel, count, input, sums);
  } else if (weights.dtype == DType::bfloat16) {
    dots_as<BFloat16>(weights, channel, count, input, sums);
  } else if (weights.dtype == DType::int8) {
    dots_as<int8_t>(weights, channel, count, input, sums);
    for (int64_t c = 0; c < count; ++c) {
      sums[c] *= scale_of(weights, channel + c);
    }
  } else {
    std::fill_n(sums, count, 0);
    HWY_ALIGN std::array<float, cpu::row_stretch> wide;
    for (int64_t c = 0; c < count; ++c) {
      for (int64_t first = 0; first < weights.terms; first += cpu::row_stretch) {
        const int64_t terms = std::min(cpu::row_stretch, weights.terms - first);
        widen(weights, channel + c, first, terms, wide.data());
        sums[c] += dot_with_row<float>(reinterpret_cast<const std::byte*>(wide.data()),
                                       input + first, terms);
      }
    }
  }
}

template <int Vectors>
HWY_NOINLINE void multiply_float_tile(const cpu::RowTile& tile) {
  const Floats d;
  std::array<FloatVector, size_t{channels} * Vectors> sums;
  unrolled<channels * Vectors>([&](int i) HWY_ATTR { sums[i] = hn::Zero(d); });
  std::array<const float*, channels> ends;
  unrolled<channels>(
      [&](int c) { ends[c] = static_cast<const float*>(tile.weights[c]) + tile.words; });
  const auto* inputs = static_cast<const float*>(tile.inputs);
  const std::byte* upcoming = tile.upcoming;
  const int64_t step = tile.fetch_step;
  for (int64_t term = -tile.words; term != 0; ++term, inputs += Vectors * lanes, upcoming += step) {
    __builtin_prefetch(upcoming, 0, 2);
    unrolled<channels * Vectors>([&](int i) HWY_ATTR {
      sums[i] = hn::MulAdd(hn::Set(d, ends[i / Vectors][term]),
                           hn::Load(d, inputs + (i % Vectors * lanes)), sums[i]);
    });
  }
  float* const out = tile.sums;
  const auto place = [&](int i) {
    return out + (i / Vectors * cpu::chunk_inputs) + (i % Vectors * lanes);
  };
  if (tile.accumulates) {
    unrolled<channels * Vectors>([&](int i)
                                     HWY_ATTR { sums[i] = sums[i] + hn::Load(d, place(i)); });
  }
  unrolled<channels * Vectors>([&](int i) HWY_ATTR { hn::Store(sums[i], d, place(i)); });
}

template <int Vectors = tile_vectors>
void multiply_floats(const cpu::RowTile& tile) {
  if constexpr (Vectors > 1) {
    if (tile.vectors < Vectors) {
      multiply_floats<Vectors - 1>(tile);
      return;
    }
  }
  multiply_float_tile<Vectors>(tile);
}

}  // namespace
}  // namespace rows

namespace {

const cpu::RowLoops& all_row_loops() {
  static const cpu::RowLoops loops = [] {
    cpu::RowLoops all{rows::lanes, rows::tile_vectors, rows::widen, rows::dots,
                      rows::multiply_floats<>};
#if STRATA_HAS_INT16_PRODUCTS
    rows::add_code_loops(all);
#endif
    return all;
  }();
  return loops;
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

HWY_EXPORT(all_row_loops);

const cpu::RowLoops& cpu::row_loops() { return HWY_DYNAMIC_DISPATCH(all_row_loops)(); }

}  // namespace strata
#endif
