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

template <class T, int Count>
HWY_INLINE void some_dots(const std::byte* first, int64_t row_bytes, const float* input,
                          int64_t terms, float* sums) {
  const Floats d;
  constexpr int64_t stretch = 4096;  // Short sums keep the rounding small.
  constexpr int64_t step = lanes * int64_t{sizeof(T)};
  const int64_t whole = terms - (terms % lanes);
  const std::byte* upcoming = first + (Count * row_bytes) + fetch_distance;
  std::array<float, Count> totals{};
  for (int64_t term = 0; term < whole;) {
    std::array<FloatVector, Count> parts;
    each<Count>([&](int c) HWY_ATTR { parts[c] = hn::Zero(d); });
    for (const int64_t end = std::min(whole, term + stretch); term < end; term += lanes) {
      each<(Count * step + 63) / 64>(
          [&](int line) { __builtin_prefetch(upcoming + (int64_t{64} * line)); });
      upcoming += Count * step;
      const FloatVector factor = hn::LoadU(d, input + term);
      each<Count>([&](int c) HWY_ATTR {
        parts[c] = hn::MulAdd(load_weights<T>(first + (c * row_bytes), term), factor, parts[c]);
      });
    }
    each<Count>([&](int c) HWY_ATTR { totals[c] += vec::sum_of_lanes(parts[c]); });
  }
  for (int64_t term = whole; term < terms; ++term) {
    each<Count>([&](int c) {
      totals[c] += static_cast<float>(read<T>(first + (c * row_bytes), term)) * input[term];
    });
  }
  std::ranges::copy(totals, sums);
}

template <class T>
void dots_as(const cpu::WeightRows& weights, int64_t channel, int64_t count, const float* input,
             float* sums) {
  int64_t c = 0;
  for (; c + 4 <= count; c += 4) {
    some_dots<T, 4>(weights.row(channel + c), weights.row_bytes, input, weights.terms, sums + c);
  }
  for (; c < count; ++c) {
    some_dots<T, 1>(weights.row(channel + c), weights.row_bytes, input, weights.terms, sums + c);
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
        float part = 0;
        some_dots<float, 1>(reinterpret_cast<const std::byte*>(wide.data()), 0, input + first,
                            terms, &part);
        sums[c] += part;
      }
    }
  }
}

template <int Vectors>
HWY_NOINLINE void multiply_float_tile(const cpu::RowTile& tile) {
  const Floats d;
  std::array<FloatVector, size_t{channels} * Vectors> sums;
  each<channels * Vectors>([&](int i) HWY_ATTR { sums[i] = hn::Zero(d); });
  std::array<const float*, channels> ends;
  each<channels>([&](int c) { ends[c] = static_cast<const float*>(tile.weights[c]) + tile.words; });
  const auto* inputs = static_cast<const float*>(tile.inputs);
  const std::byte* upcoming = tile.upcoming;
  const int64_t step = tile.fetch_step;
  for (int64_t term = -tile.words; term != 0; ++term, inputs += Vectors * lanes, upcoming += step) {
    __builtin_prefetch(upcoming, 0, 2);
    each<channels * Vectors>([&](int i) HWY_ATTR {
      sums[i] = hn::MulAdd(hn::Set(d, ends[i / Vectors][term]),
                           hn::Load(d, inputs + (i % Vectors * lanes)), sums[i]);
    });
  }
  float* const out = tile.sums;
  const auto place = [&](int i) {
    return out + (i / Vectors * cpu::chunk_inputs) + (i % Vectors * lanes);
  };
  if (tile.accumulates) {
    each<channels * Vectors>([&](int i) HWY_ATTR { sums[i] = sums[i] + hn::Load(d, place(i)); });
  }
  each<channels * Vectors>([&](int i) HWY_ATTR { hn::Store(sums[i], d, place(i)); });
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
