#include "support/transfer.h"

#include <strata/core/detail/stored_elements.h>

#include <algorithm>
#include <array>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "support/transfer.cpp"
#include "simd/simd.h"
#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

using cpu::Extent;
using cpu::Tile;

/// Applies `f` to as many whole vectors as fit, and returns how many elements that was.
template <class To, class From, class F>
HWY_INLINE int64_t convert_with(void* to, const void* from, int64_t count, F f) {
  const hn::ScalableTag<std::conditional_t<(sizeof(To) > sizeof(From)), To, From>> widest;
  const hn::Rebind<To, decltype(widest)> d_to;
  const hn::Rebind<From, decltype(widest)> d_from;
  constexpr int64_t lanes = vec::lanes<decltype(d_to)>;
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    hn::StoreU(f(d_to, hn::LoadU(d_from, static_cast<const From*>(from) + i)), d_to,
               static_cast<To*>(to) + i);
  }
  return i;
}

constexpr int route(DType from, DType to) {
  return (static_cast<int>(from) * static_cast<int>(detail::dtype_table.size())) +
         static_cast<int>(to);
}

/// Converts a leading part of the elements, and returns its length: 0 for the rarer casts.
int64_t convert_vectors(void* to, DType to_dtype, const void* from, DType from_dtype, int64_t n) {
  using enum DType;
  const auto promote = [](auto d, auto v) HWY_ATTR { return hn::PromoteTo(d, v); };
  const auto as_words = [](auto d, auto v) HWY_ATTR {
    return hn::PromoteTo(hn::Rebind<uint32_t, decltype(d)>(), v);
  };
  const auto nonzero = [](auto d, auto v) HWY_ATTR {
    const hn::RebindToUnsigned<hn::DFromV<decltype(v)>> du;
    const auto is_zero = hn::RebindMask(du, v == vec::splat(v, 0));
    return hn::TruncateTo(d, hn::IfThenZeroElse(is_zero, hn::Set(du, 1)));
  };
  switch (route(from_dtype, to_dtype)) {
    case route(float32, float64): return convert_with<double, float>(to, from, n, promote);
    case route(int32, float64): return convert_with<double, int32_t>(to, from, n, promote);
    case route(int32, int64): return convert_with<int64_t, int32_t>(to, from, n, promote);
    case route(float32, boolean): return convert_with<uint8_t, float>(to, from, n, nonzero);
    case route(float64, boolean): return convert_with<uint8_t, double>(to, from, n, nonzero);
    case route(int64, boolean): return convert_with<uint8_t, int64_t>(to, from, n, nonzero);
    case route(int64, int32):
      return convert_with<uint32_t, uint64_t>(
          to, from, n, [](auto d, auto v) HWY_ATTR { return hn::TruncateTo(d, v); });
    case route(int32, float32):
      return convert_with<float, int32_t>(
          to, from, n, [](auto d, auto v) HWY_ATTR { return hn::ConvertTo(d, v); });
    case route(boolean, float32):
    case route(uint8, float32):
      return convert_with<float, uint8_t>(to, from, n, [](auto d, auto v) HWY_ATTR {
        return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<decltype(d)>(), v));
      });
    case route(int8, float32):
      return convert_with<float, int8_t>(to, from, n, [](auto d, auto v) HWY_ATTR {
        return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<decltype(d)>(), v));
      });
    case route(float32, int8):
    case route(float32, uint8):
      // The lowest byte of any larger float is 0, as is that of what NaN counts as.
      return convert_with<uint8_t, float>(to, from, n, [](auto d, auto v) HWY_ATTR {
        const auto small = hn::IfThenElseZero(hn::Abs(v) < vec::splat(v, 0x1p31), v);
        const auto whole = hn::ConvertTo(hn::Rebind<int32_t, decltype(d)>(), small);
        return hn::TruncateTo(d, hn::BitCast(hn::Rebind<uint32_t, decltype(d)>(), whole));
      });
    case route(boolean, int64):
    case route(uint8, int64):
      return convert_with<uint64_t, uint8_t>(
          to, from, n, [&](auto d, auto v) HWY_ATTR { return hn::PromoteTo(d, as_words(d, v)); });
    case route(bfloat16, float32):
      return convert_with<uint32_t, uint16_t>(
          to, from, n, [&](auto d, auto v) HWY_ATTR { return hn::ShiftLeft<16>(as_words(d, v)); });
    case route(float32, bfloat16):
      // Highway's own demotion truncates.
      return convert_with<uint16_t, float>(to, from, n, [](auto d, auto v) HWY_ATTR {
        const hn::Rebind<uint32_t, decltype(d)> du;
        const auto word = hn::BitCast(du, v);
        const auto odd = hn::ShiftRight<16>(word) & hn::Set(du, 1);
        const auto rounded =
            hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(v)), word | hn::Set(du, 0x00400000),
                           word + hn::Set(du, 0x7FFF) + odd);
        return hn::TruncateTo(d, hn::ShiftRight<16>(rounded));
      });
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    // Where Highway emulates these, it mishandles infinities and rounding.
    case route(float16, float32): return convert_with<float, hwy::float16_t>(to, from, n, promote);
    case route(float32, float16):
      return convert_with<hwy::float16_t, float>(
          to, from, n, [](auto d, auto v) HWY_ATTR { return hn::DemoteTo(d, v); });
    case route(float64, float32):
      return convert_with<float, double>(
          to, from, n, [](auto d, auto v) HWY_ATTR { return hn::DemoteTo(d, v); });
#endif
    default: return 0;
  }
}

template <class T>
HWY_INLINE T* at(const Tile& tile, int64_t row, int64_t column) {
  return reinterpret_cast<T*>(tile.data + (row * tile.row_stride) + (column * tile.column_stride));
}

template <class T>
void copy_each(Tile to, Tile from, Extent start, Extent end) {
  for (int64_t row = start.rows; row < end.rows; ++row) {
    for (int64_t column = start.columns; column < end.columns; ++column) {
      std::memcpy(at<T>(to, row, column), at<T>(from, row, column), sizeof(T));
    }
  }
}

/// Copies the whole squares of a source whose columns are runs, and returns how far they reach.
template <class T>
Extent transpose_squares([[maybe_unused]] Tile to, [[maybe_unused]] Tile from,
                         [[maybe_unused]] Extent extent) {
#if HWY_TARGET == HWY_SCALAR
  return {0, 0};
#else
  const hn::CappedTag<T, 16> d;
  constexpr int64_t side = vec::lanes<decltype(d)>;
  const Extent covered{extent.rows / side * side, extent.columns / side * side};
  for (int64_t row = 0; row != covered.rows; row += side) {
    for (int64_t column = 0; column != covered.columns; column += side) {
      std::array<hn::Vec<decltype(d)>, side> square;
#pragma GCC unroll 16
      for (int64_t i = 0; i != side; ++i) {
        square[i] = hn::LoadU(d, at<T>(from, row, column + i));
      }
      // Parting even lanes from odd ones rotates the bits of each element's index by one place.
#pragma GCC unroll 4
      for (int64_t moved = 1; moved != side; moved *= 2) {
        const auto before = square;
#pragma GCC unroll 8
        for (int64_t i = 0; i != side / 2; ++i) {
          square[i] = hn::ConcatEven(d, before[(2 * i) + 1], before[2 * i]);
          square[i + (side / 2)] = hn::ConcatOdd(d, before[(2 * i) + 1], before[2 * i]);
        }
      }
#pragma GCC unroll 16
      for (int64_t i = 0; i != side; ++i) {
        hn::StoreU(square[i], d, at<T>(to, row + i, column));
      }
    }
  }
  return covered;
#endif
}

template <class T>
void repeat(T* to, const T* from, int64_t count) {
  const hn::ScalableTag<T> d;
  constexpr int64_t lanes = vec::lanes<decltype(d)>;
  T value{};
  std::memcpy(&value, from, sizeof(T));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    hn::StoreU(hn::Set(d, value), d, to + i);
  }
  for (; i != count; ++i) {
    std::memcpy(to + i, &value, sizeof(T));
  }
}

/// `T` stands for any element of its size.
template <class T>
void copy_tile_of(Tile to, Tile from, Extent extent) {
  constexpr auto size = static_cast<int64_t>(sizeof(T));
  const bool writes_runs = to.column_stride == size && extent.columns >= 8;
  if (writes_runs && from.column_stride == size) {
    for (int64_t row = 0; row != extent.rows; ++row) {
      std::memcpy(at<T>(to, row, 0), at<T>(from, row, 0),
                  static_cast<size_t>(extent.columns * size));
    }
  } else if (writes_runs && from.column_stride == 0) {
    for (int64_t row = 0; row != extent.rows; ++row) {
      repeat(at<T>(to, row, 0), at<T>(from, row, 0), extent.columns);
    }
  } else {
    const bool transposes = writes_runs && from.row_stride == size;
    const Extent done = transposes ? transpose_squares<T>(to, from, extent) : Extent{0, 0};
    copy_each<T>(to, from, {0, done.columns}, {done.rows, extent.columns});
    copy_each<T>(to, from, {done.rows, 0}, extent);
  }
}

/// For complex128, which no lane holds.
void copy_wide_tile(Tile to, Tile from, Extent extent) {
  constexpr int64_t size = sizeof(std::complex<double>);
  if (to.column_stride == size && from.column_stride == size) {
    copy_tile_of<uint64_t>({to.data, to.row_stride, size / 2},
                           {from.data, from.row_stride, size / 2},
                           {extent.rows, 2 * extent.columns});
  } else {
    copy_each<std::array<uint64_t, 2>>(to, from, {0, 0}, extent);
  }
}

void copy_any_tile(const Tile& to, const Tile& from, Extent extent, int64_t element_bytes) {
  switch (element_bytes) {
    case 1: copy_tile_of<uint8_t>(to, from, extent); break;
    case 2: copy_tile_of<uint16_t>(to, from, extent); break;
    case 4: copy_tile_of<uint32_t>(to, from, extent); break;
    case 8: copy_tile_of<uint64_t>(to, from, extent); break;
    default: copy_wide_tile(to, from, extent);
  }
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

HWY_EXPORT(convert_vectors);
HWY_EXPORT(copy_any_tile);

namespace {

/// By way of float32, as in PyTorch.
[[gnu::noinline]] void convert_float8(std::byte* to, DType to_dtype, const std::byte* from,
                                      DType from_dtype, int64_t count) {
  std::array<float, 256> stage;
  for (int64_t done = 0; done < count; done += std::ssize(stage)) {
    const int64_t length = std::min(std::ssize(stage), count - done);
    const std::byte* const source = from + (done * element_size(from_dtype));
    std::byte* const target = to + (done * element_size(to_dtype));
    if (is_storage_dtype(from_dtype)) {
      detail::decode_float8(stage.data(), source, from_dtype, length);
    } else {
      cpu::convert(stage.data(), DType::float32, source, from_dtype, length);
    }
    if (is_storage_dtype(to_dtype)) {
      detail::encode_float8(target, to_dtype, stage.data(), length);
    } else {
      cpu::convert(target, to_dtype, stage.data(), DType::float32, length);
    }
  }
}

/// Out of line, so that whole vectors do not pay for saving its registers.
[[gnu::noinline]] void convert_each(void* to, DType to_dtype, const void* from, DType from_dtype,
                                    int64_t begin, int64_t end) {
  if (is_storage_dtype(to_dtype) || is_storage_dtype(from_dtype)) [[unlikely]] {
    // No vector loop has begun on these.
    convert_float8(static_cast<std::byte*>(to), to_dtype, static_cast<const std::byte*>(from),
                   from_dtype, end);
    return;
  }
  visit_any_dtype(to_dtype, [&]<class To>(std::type_identity<To>) {
    visit_any_dtype(from_dtype, [&]<class From>(std::type_identity<From>) {
      for (int64_t i = begin; i < end; ++i) {
        static_cast<To*>(to)[i] = convert_element<To>(static_cast<const From*>(from)[i]);
      }
    });
  });
}

}  // namespace

void cpu::convert(void* to, DType to_dtype, const void* from, DType from_dtype, int64_t count) {
  if (to_dtype == from_dtype && count > 0) {
    std::memmove(to, from, static_cast<size_t>(count * element_size(to_dtype)));
    return;
  }
  constexpr int64_t worth_vectors = 8;
  const int64_t done = count < worth_vectors ? 0
                                             : HWY_DYNAMIC_DISPATCH(convert_vectors)(
                                                   to, to_dtype, from, from_dtype, count);
  if (done != count) {
    convert_each(to, to_dtype, from, from_dtype, done, count);
  }
}

void cpu::copy_tile(const Tile& to, const Tile& from, Extent extent, int64_t element_bytes) {
  HWY_DYNAMIC_DISPATCH(copy_any_tile)(to, from, extent, element_bytes);
}

}  // namespace strata
#endif
