#pragma once

#include <bit>
#include <cstdint>

#pragma GCC visibility push(default)

namespace strata {

/// IEEE 754 binary16. It only stores a value: arithmetic goes through `float`.
class Half {
 public:
  Half() = default;

  /// Rounds to nearest, ties to even.
  constexpr explicit Half(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = word & 0x7FFFFFFF;
    uint32_t bits = 0;
    if (magnitude > 0x7F800000) {
      bits = 0x7E00;
    } else if (magnitude >= 0x477FF000) {  // 65520 and above round to infinity.
      bits = 0x7C00;
    } else if (magnitude < 0x38800000) {
      // Floats near 0.5 are spaced as subnormal halves are, so this addition does the rounding.
      bits = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000;
    } else {
      bits = (magnitude - rebias + 0xFFF + ((magnitude >> 13) & 1)) >> 13;
    }
    bits_ = static_cast<uint16_t>(((word >> 16) & 0x8000) | bits);
  }

  // NOLINTNEXTLINE(google-explicit-constructor): widening is exact.
  constexpr operator float() const {
    const uint32_t magnitude = bits_ & 0x7FFFU;
    uint32_t word = 0;
    if (magnitude >= 0x7C00) {
      word = (magnitude << 13) | 0x7F800000;
    } else if (magnitude < 0x0400) {
      word = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    } else {
      word = (magnitude << 13) + rebias;
    }
    return std::bit_cast<float>(word | ((bits_ & 0x8000U) << 16));
  }

 private:
  static constexpr uint32_t rebias = (127U - 15U) << 23;

  uint16_t bits_;
};

/// The upper half of a `float`. It only stores a value: arithmetic goes through `float`.
class BFloat16 {
 public:
  BFloat16() = default;

  /// Rounds to nearest, ties to even.
  constexpr explicit BFloat16(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const bool is_nan = (word & 0x7FFFFFFF) > 0x7F800000;
    const uint32_t rounded = is_nan ? word | 0x00400000 : word + 0x7FFF + ((word >> 16) & 1);
    bits_ = static_cast<uint16_t>(rounded >> 16);
  }

  // NOLINTNEXTLINE(google-explicit-constructor): widening is exact.
  constexpr operator float() const { return std::bit_cast<float>(uint32_t{bits_} << 16); }

 private:
  uint16_t bits_;
};

}  // namespace strata

#pragma GCC visibility pop
