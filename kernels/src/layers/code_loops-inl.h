// The loops of row_loops.h that multiply int16. Include it after "simd/simd.h".
#if defined(STRATA_CPU_CODE_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRATA_CPU_CODE_LOOPS_INL_H
#undef STRATA_CPU_CODE_LOOPS_INL_H
#else
#define STRATA_CPU_CODE_LOOPS_INL_H
#endif

#include <limits>

#include "layers/row_tile-inl.h"

#if STRATA_HAS_INT16_PRODUCTS
HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE::rows {

using Words = hn::ScalableTag<int32_t>;
using WordVector = hn::Vec<Words>;
using ShortVector = hn::Vec<Shorts>;

inline constexpr int64_t group_bytes = cpu::int4_group / 2;
/// The int4 groups in a vector.
inline constexpr int64_t vector_groups = lanes / 4;

/// Adds the products of each pair of neighbours to a lane of `sum`. Highway 1.0 has no name for
/// VNNI's instruction, and GCC 12 surrounds the intrinsic with copies.
template <bool HasVnni>
HWY_INLINE WordVector add_pairs(WordVector sum, ShortVector a, ShortVector b) {
  if constexpr (HasVnni) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  } else {
#if HWY_TARGET == HWY_AVX3
    sum = sum + WordVector{_mm512_madd_epi16(a.raw, b.raw)};
#else
    sum = sum + WordVector{_mm256_madd_epi16(a.raw, b.raw)};
#endif
    asm("" : "+v"(sum.raw));  // GCC would put off the additions, and run out of registers.
    return sum;
  }
}

inline float round_input(const float* input, int64_t count, int16_t* to) {
  const Floats d;
  const Words words;
  // As integers, NaN is the largest magnitude.
  auto peaks = hn::Zero(words);
  vec::each_place(d, 0, count, [&](auto at) HWY_ATTR {
    peaks = hn::Max(peaks, hn::BitCast(words, hn::Abs(at.load(input))));
  });
  const auto peak = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(words, peaks)));
  const bool is_in_range = peak >= 0x1p-100F && peak <= std::numeric_limits<float>::max();
  if (!is_in_range && peak != 0) {
    return std::numeric_limits<float>::quiet_NaN();
  }
  const auto factor = hn::Set(d, is_in_range ? 32767 / peak : 0);
  const hn::Rebind<int16_t, Floats> narrow;
  std::fill_n(to + ((count - 1) / cpu::int4_group * cpu::int4_group), cpu::int4_group, 0);
  vec::each_place(d, 0, count, [&](auto at) HWY_ATTR {
    hn::StoreU(hn::DemoteTo(narrow, hn::NearestInt(at.load(input) * factor)), narrow,
               to + at.offset);
  });
  return peak / 32767;
}

/// For each vector of weights: the terms that go with the lowest nibble of each word, then those of
/// the next. The last vector ends with the row, and has zeros for the groups that it repeats.
inline void arrange_input(const int16_t* input, int64_t count, int16_t* to) {
  const int64_t groups = (count + cpu::int4_group - 1) / cpu::int4_group;
  for (int64_t done = 0; done < groups; done += vector_groups) {
    const int64_t first = std::min(done, groups - vector_groups);
    for (int64_t nibble = 0; nibble < 4; ++nibble) {
      for (int64_t group = first; group < first + vector_groups; ++group, to += 8) {
        group < done ? std::memset(to, 0, 16)
                     : std::memcpy(to, input + (group * cpu::int4_group) + (nibble * 8), 16);
      }
    }
  }
}

/// The scales of a vector's groups, each in the lanes that hold its codes.
HWY_INLINE FloatVector spread_scales(const std::byte* scales) {
  static constexpr auto places = [] {
    std::array<uint32_t, lanes> all{};
    for (uint32_t i = 0; i < all.size(); ++i) {
      all[i] = 0x01008080 + (i / 4 * 0x02020000);  // Two zero bytes, and then those of a scale.
    }
    return all;
  }();
  using Bits = std::conditional_t<vector_groups == 4, uint64_t, uint32_t>;
  const hn::ScalableTag<uint32_t> d;
  const auto all = hn::BitCast(d, hn::Set(hn::ScalableTag<Bits>(), read<Bits>(scales, 0)));
  return hn::BitCast(Floats(), hn::TableLookupBytesOr0(all, hn::LoadU(d, places.data())));
}

template <bool HasVnni, int Count>
HWY_INLINE void some_int4_dots(const cpu::WeightRows& weights, int64_t channel,
                               const int16_t* input, float step, float* sums) {
  const Shorts d;
  const int64_t groups = (weights.terms + cpu::int4_group - 1) / cpu::int4_group;
  const int64_t row_bytes = weights.row_bytes;
  const int64_t scale_bytes = weights.scale_row_bytes;
  const std::byte* const codes = weights.row(channel);
  const std::byte* const scales = weights.scales + (channel * scale_bytes);
  const std::byte* upcoming = codes + (Count * row_bytes) + fetch_distance;
  __builtin_prefetch(scales + (Count * scale_bytes) + (fetch_distance / 8));
  std::array<FloatVector, Count> totals;
  unrolled<Count>([&](int c) HWY_ATTR { totals[c] = hn::Zero(Floats()); });
  for (int64_t done = 0; done < groups; done += vector_groups, input += 4 * vec::lanes<Shorts>) {
    const int64_t first = std::min(done, groups - vector_groups);
    const auto terms = [&](int nibble)
                           HWY_ATTR { return hn::LoadU(d, input + (nibble * vec::lanes<Shorts>)); };
    unrolled<Count>([&](int c) HWY_ATTR {
      __builtin_prefetch(std::exchange(upcoming, upcoming + sizeof(ShortVector)));
      const auto words = hn::LoadU(
          d, reinterpret_cast<const int16_t*>(codes + (c * row_bytes) + (first * group_bytes)));
      WordVector sum = add_pairs<HasVnni>(hn::Zero(Words()), hn::ShiftRight<12>(words), terms(3));
      sum = add_pairs<HasVnni>(sum, hn::ShiftRight<12>(hn::ShiftLeft<4>(words)), terms(2));
      sum = add_pairs<HasVnni>(sum, hn::ShiftRight<12>(hn::ShiftLeft<8>(words)), terms(1));
      sum = add_pairs<HasVnni>(sum, hn::ShiftRight<12>(hn::ShiftLeft<12>(words)), terms(0));
      totals[c] = hn::MulAdd(hn::ConvertTo(Floats(), sum),
                             spread_scales(scales + (c * scale_bytes) + (2 * first)), totals[c]);
    });
  }
  unrolled<Count>([&](int c) HWY_ATTR { sums[c] = vec::sum_of_lanes(totals[c]) * step; });
}

template <bool HasVnni>
void int4_dots(const cpu::WeightRows& weights, int64_t channel, int64_t count, const int16_t* input,
               float step, float* sums) {
  int64_t c = 0;
  for (; c + 4 <= count; c += 4) {
    some_int4_dots<HasVnni, 4>(weights, channel + c, input, step, sums + c);
  }
  for (; c < count; ++c) {
    some_int4_dots<HasVnni, 1>(weights, channel + c, input, step, sums + c);
  }
}

inline void widen_codes(const cpu::WeightRows& weights, int64_t channel, int64_t first,
                        int64_t count, int16_t* codes, float* scales) {
  const std::byte* const row = weights.row(channel);
  if (weights.dtype == DType::uint8) {
    for (int64_t term = 0; term < count; term += cpu::int4_group) {
      unpack_group(row + ((first + term) / 2), codes + term);
      *scales++ = scale_of(weights, channel, (first + term) / cpu::int4_group);
    }
    return;
  }
  const Shorts d;
  const auto* const from = reinterpret_cast<const int8_t*>(row) + first;
  int64_t term = 0;
  for (; term + vec::lanes<Shorts> <= count; term += vec::lanes<Shorts>) {
    hn::StoreU(hn::PromoteTo(d, hn::LoadU(hn::Rebind<int8_t, Shorts>(), from + term)), d,
               codes + term);
  }
  std::copy(from + term, from + count, codes + term);
  if (count % 2 != 0) {
    codes[count] = 0;
  }
  *scales = scale_of(weights, channel);
}

template <bool HasVnni, int Vectors>
HWY_NOINLINE void multiply_code_tile(const cpu::RowTile& given) {
  const Floats d;
  const cpu::RowTile tile = given;
  const auto place = [&](int i) {
    return tile.sums + (i / Vectors * cpu::chunk_inputs) + (i % Vectors * lanes);
  };
  if (!tile.accumulates) {
    unrolled<channels * Vectors>([&](int i) HWY_ATTR { hn::Store(hn::Zero(d), d, place(i)); });
  }
  const auto* inputs = static_cast<const int16_t*>(tile.inputs);
  const std::byte* upcoming = tile.upcoming;
  const float* scales = tile.scales;
  for (int64_t word = 0; word < tile.words; ++scales) {
    std::array<WordVector, size_t{channels} * Vectors> sums;
    unrolled<channels * Vectors>([&](int i) HWY_ATTR { sums[i] = hn::Zero(Words()); });
    for (const int64_t end = std::min(tile.words, word + tile.group_words); word < end; ++word) {
      __builtin_prefetch(std::exchange(upcoming, upcoming + tile.fetch_step), 0, 2);
      unrolled<channels * Vectors>([&](int i) HWY_ATTR {
        // The rows of a strip are a fixed distance apart, which saves registers.
        const auto pair =
            read<int32_t>(tile.weights[0], (i / Vectors * cpu::row_stretch / 2) + word);
        sums[i] = add_pairs<HasVnni>(sums[i], hn::BitCast(Shorts(), hn::Set(Words(), pair)),
                                     hn::Load(Shorts(), inputs + (i % Vectors * 2 * lanes)));
      });
      inputs += int64_t{Vectors} * 2 * lanes;
    }
    unrolled<channels * Vectors>([&](int i) HWY_ATTR {
      const auto scale = hn::Set(d, scales[i / Vectors * cpu::row_stretch / cpu::int4_group]);
      hn::Store(hn::MulAdd(hn::ConvertTo(d, sums[i]), scale, hn::Load(d, place(i))), d, place(i));
    });
  }
  if (tile.steps != nullptr) {
    unrolled<channels * Vectors>([&](int i) HWY_ATTR {
      hn::Store(hn::Load(d, place(i)) * hn::LoadU(d, tile.steps + (i % Vectors * lanes)), d,
                place(i));
    });
  }
}

template <bool HasVnni, int Vectors = tile_vectors>
void multiply_codes(const cpu::RowTile& tile) {
  if constexpr (Vectors > 1) {
    if (tile.vectors < Vectors) {
      multiply_codes<HasVnni, Vectors - 1>(tile);
      return;
    }
  }
  multiply_code_tile<HasVnni, Vectors>(tile);
}

inline void add_code_loops(cpu::RowLoops& loops) {
  constexpr bool may_have_vnni = HWY_TARGET == HWY_AVX3;
  const bool has_vnni = may_have_vnni && __builtin_cpu_supports("avx512vnni");
  loops.round_input = round_input;
  loops.arrange_input = arrange_input;
  loops.int4_dots = has_vnni ? int4_dots<may_have_vnni> : int4_dots<false>;
  loops.widen_codes = widen_codes;
  loops.multiply_codes = has_vnni ? multiply_codes<may_have_vnni> : multiply_codes<false>;
}

}  // namespace strata::HWY_NAMESPACE::rows
HWY_AFTER_NAMESPACE();
#endif

#endif
