// What the loops on floats and those on codes share. Include it after "simd/simd.h".
#if defined(STRATA_CPU_ROW_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRATA_CPU_ROW_TILE_INL_H
#undef STRATA_CPU_ROW_TILE_INL_H
#else
#define STRATA_CPU_ROW_TILE_INL_H
#endif

#include <bit>
#include <cstring>

#include "layers/row_loops.h"
#include "layers/unrolled-inl.h"
#include "simd/places-inl.h"

#undef STRATA_HAS_INT16_PRODUCTS
#define STRATA_HAS_INT16_PRODUCTS (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2)

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE::rows {

using Floats = hn::ScalableTag<float>;
using FloatVector = hn::Vec<Floats>;

inline constexpr int64_t lanes = vec::lanes<Floats>;
// A full tile takes three quarters of the registers.
inline constexpr int tile_vectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
inline constexpr int channels = cpu::strip_channels;
/// How far ahead a dot product fetches its weights. The processor's own fetching stops at pages.
inline constexpr int64_t fetch_distance = 2048;

template <class T>
HWY_INLINE T read(const void* from, int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const std::byte*>(from) + (index * int64_t{sizeof(T)}),
              sizeof(T));
  return value;
}

HWY_INLINE float scale_of(const cpu::WeightRows& weights, int64_t channel, int64_t group = 0) {
  const std::byte* const scales = weights.scales + (channel * weights.scale_row_bytes);
  return weights.dtype == DType::int8 ? read<float>(scales, 0)
                                      : static_cast<float>(read<BFloat16>(scales, group));
}

#if STRATA_HAS_INT16_PRODUCTS
using Shorts = hn::ScalableTag<int16_t>;

/// Writes the codes of one int4 group.
HWY_INLINE void unpack_group(const std::byte* from, int16_t* to) {
  // Each factor moves one nibble to the top of its word.
  static constexpr auto factors = [] {
    std::array<int16_t, cpu::int4_group> all{};
    for (size_t i = 0; i < all.size(); ++i) {
      all[i] = static_cast<int16_t>(4096 >> (i / 8 * 4));
    }
    return all;
  }();
  const Shorts d;
  const auto words = hn::LoadDup128(d, reinterpret_cast<const int16_t*>(from));
  for (int64_t i = 0; i < cpu::int4_group; i += vec::lanes<Shorts>) {
    hn::StoreU(hn::ShiftRight<12>(words * hn::LoadU(d, factors.data() + i)), d, to + i);
  }
}
#else
HWY_INLINE void unpack_group(const std::byte* from, int16_t* to) {
  for (int64_t i = 0; i < cpu::int4_group; ++i) {
    const int nibble = (read<uint16_t>(from, i % 8) >> (i / 8 * 4)) & 15;
    to[i] = static_cast<int16_t>((nibble ^ 8) - 8);
  }
}
#endif

}  // namespace strata::HWY_NAMESPACE::rows
HWY_AFTER_NAMESPACE();

#endif
