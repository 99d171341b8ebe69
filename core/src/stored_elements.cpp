#include <strata/core/detail/stored_elements.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace strata {
namespace {

/// A sign, an exponent and a fraction in one byte. float8_e8m0fnu is an exponent alone.
struct Float8Format {
  uint32_t fraction_bits;
  uint32_t bias;
  /// The codes of the largest finite number, and of what a larger one becomes.
  uint32_t largest;
  uint32_t overflow;
};

/// In the order of `storage_dtypes`. Where an overflow is 0x80, that is the only NaN, and there is
/// no negative zero.
constexpr std::array<Float8Format, storage_dtypes.size()> float8_formats = {{
    {3, 7, 0x7E, 0x7E},
    {2, 15, 0x7B, 0x7C},
    {3, 8, 0x7F, 0x80},
    {2, 16, 0x7F, 0x80},
    {0, 127, 0xFE, 0xFF},
}};

constexpr uint32_t float8_sign = 0x80;
constexpr uint32_t float32_infinity = 0x7F800000;

size_t float8_index(DType dtype) {
  return std::ranges::find(storage_dtypes, dtype) - storage_dtypes.begin();
}

/// The bits of the float32 that `code` stands for. A NaN has those that PyTorch gives it.
constexpr uint32_t widened_bits(uint32_t code, const Float8Format& format) {
  constexpr uint32_t top_of_fraction = 1U << 22;
  if (format.fraction_bits == 0) {
    return code == 0 ? top_of_fraction : (code << 23) + (code > format.largest ? 1 : 0);
  }
  if (code == float8_sign && format.overflow == float8_sign) {
    return float32_infinity + 1;
  }
  const uint32_t sign = (code & float8_sign) << 24;
  const uint32_t magnitude = code & ~float8_sign;
  const uint32_t exponent = magnitude >> format.fraction_bits;
  const uint32_t fraction = magnitude - (exponent << format.fraction_bits);
  const uint32_t wide_fraction = fraction << (23 - format.fraction_bits);
  if (magnitude > format.largest) {
    return sign | float32_infinity | wide_fraction | (fraction != 0 ? top_of_fraction : 0);
  }
  if (exponent != 0) {
    return sign | ((exponent + 127 - format.bias) << 23) | wide_fraction;
  }
  const auto least = std::bit_cast<float>((128 - format.bias - format.fraction_bits) << 23);
  return sign | std::bit_cast<uint32_t>(static_cast<float>(fraction) * least);
}

constexpr auto float8_tables = [] {
  std::array<std::array<uint32_t, 256>, float8_formats.size()> tables{};
  for (size_t i = 0; i < tables.size(); ++i) {
    for (uint32_t code = 0; code < 256; ++code) {
      tables[i][code] = widened_bits(code, float8_formats[i]);
    }
  }
  return tables;
}();

/// To the nearest, and to an even code from halfway.
uint32_t nearest_code(uint32_t bits, const Float8Format& format) {
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  const uint32_t dropped = 23 - format.fraction_bits;
  const uint32_t rounded =
      (magnitude + (1U << (dropped - 1)) - 1 + ((magnitude >> dropped) & 1)) >> dropped;
  // Beside this number, the last bit of a float32 is worth the least subnormal code.
  const uint32_t anchor = (128 - format.bias + dropped) << 23;
  const uint32_t subnormal =
      std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + std::bit_cast<float>(anchor)) -
      anchor;
  uint32_t code = magnitude < (128 - format.bias) << 23
                      ? subnormal
                      : rounded - ((127 - format.bias) << format.fraction_bits);
  code = code > format.largest ? format.overflow : code;
  code = magnitude > float32_infinity ? std::max(format.overflow, 0x7FU) : code;
  const bool is_unsigned = code == 0 && format.overflow == float8_sign;
  return code | (is_unsigned ? 0 : (bits >> 24) & float8_sign);
}

/// The sign is dropped, and from halfway it goes up, but for the least code.
uint32_t nearest_exponent(uint32_t bits) {
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  constexpr uint32_t half = 1U << 22;
  return magnitude == half ? 0 : std::min((magnitude + half) >> 23, 0xFFU);
}

}  // namespace

void detail::decode_float8(float* to, const std::byte* from, DType dtype, int64_t count) {
  const auto& table = float8_tables.at(float8_index(dtype));
  for (int64_t i = 0; i < count; ++i) {
    to[i] = std::bit_cast<float>(table[static_cast<size_t>(from[i])]);
  }
}

void detail::encode_float8(std::byte* to, DType dtype, const float* from, int64_t count) {
  const Float8Format format = float8_formats.at(float8_index(dtype));
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<uint32_t>(from[i]);
    to[i] = static_cast<std::byte>(format.fraction_bits == 0 ? nearest_exponent(bits)
                                                             : nearest_code(bits, format));
  }
}

bool detail::fits_float8(double number, DType dtype) {
  const Float8Format& format = float8_formats.at(float8_index(dtype));
  const auto value_of = [&](uint32_t code) {
    return std::bit_cast<float>(widened_bits(code, format));
  };
  return std::isnan(number) || std::abs(number) == value_of(format.overflow) ||
         (std::abs(number) <= value_of(format.largest) &&
          (number >= 0 || dtype_traits(dtype).is_signed));
}

Scalar detail::load_element(const std::byte* from, DType dtype) {
  if (is_storage_dtype(dtype)) [[unlikely]] {
    float value = 0;
    decode_float8(&value, from, dtype, 1);
    return value;
  }
  return visit_any_dtype(dtype, [&]<class T>(std::type_identity<T>) {
    return Scalar(*reinterpret_cast<const T*>(from));
  });
}

void detail::store_element(std::byte* to, DType dtype, const Scalar& value) {
  if (is_storage_dtype(dtype)) [[unlikely]] {
    const auto wide = value.to<float>();
    encode_float8(to, dtype, &wide, 1);
    return;
  }
  visit_any_dtype(dtype, [&]<class T>(std::type_identity<T>) {
    const auto converted = value.to<T>();
    std::memcpy(to, &converted, sizeof(T));
  });
}

}  // namespace strata
