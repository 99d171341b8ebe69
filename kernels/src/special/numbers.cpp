// Common divisors and multiples, and the bits of floating numbers.
#include <strata/core/half.h>
#include <strata/kernels/parallel.h>

#include <bit>
#include <cmath>
#include <numeric>

#include "pointwise/kernel.h"
#include "special/registration.h"
#include "special/scalar_loop.h"
#include "support/elementwise.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

/// Unsigned, so that the least integer has one too.
uint64_t magnitude_of(int64_t value) {
  return value < 0 ? 0 - static_cast<uint64_t>(value) : static_cast<uint64_t>(value);
}

void gcd_loop(const Block& block) {
  map_scalar_pairs<int64_t>(
      block, [](int64_t a, int64_t b) { return std::gcd(magnitude_of(a), magnitude_of(b)); });
}

void lcm_loop(const Block& block) {
  map_scalar_pairs<int64_t>(block, [&](int64_t a, int64_t b) {
    const uint64_t divisor = std::gcd(magnitude_of(a), magnitude_of(b));
    const uint64_t product = divisor == 0 ? 0 : magnitude_of(a) / divisor * magnitude_of(b);
    // As in PyTorch, a product that overflows wraps before it loses its sign.
    return magnitude_of(block.dtype == DType::int32 ? static_cast<int32_t>(product)
                                                    : static_cast<int64_t>(product));
  });
}

/// Apart from their signs, the bits of floating numbers count upwards.
template <class Narrow>
float next_narrow(float from, float towards) {
  if (from == towards || std::isnan(from) || std::isnan(towards)) {
    return std::nextafter(from, towards);
  }
  const float start = from == 0 ? std::copysign(0.0F, towards) : from;
  const int step = from == 0 || (from < towards) == (from > 0) ? 1 : -1;
  return std::bit_cast<Narrow>(
      static_cast<uint16_t>(std::bit_cast<uint16_t>(Narrow(start)) + step));
}

void nextafter_loop(const Block& block) {
  switch (block.dtype) {
    case DType::float16: map_scalar_pairs<float>(block, next_narrow<Half>); break;
    case DType::bfloat16: map_scalar_pairs<float>(block, next_narrow<BFloat16>); break;
    case DType::float32: map_scalar_pairs<float>(block, std::nextafterf); break;
    default:
      map_scalar_pairs<double>(block, [](double a, double b) { return std::nextafter(a, b); });
  }
}

void frexp_cpu(const Tensor& self, Tensor& mantissa, Tensor& exponent) {
  visit_floating_accumulator(self.dtype(), [&]<class T>(std::type_identity<T>) {
    const Tensor source = staged_contiguous<T>(self);
    fill_staged<T>(mantissa, [&](const Tensor& stage) {
      const T* const from = source.borrowed_data<T>();
      T* const fractions = stage.borrowed_data<T>();
      auto* const powers = exponent.borrowed_data<int32_t>();
      parallel_for(self.numel(), elementwise_grain / 4, [=](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          powers[i] = 0;
          fractions[i] = std::isfinite(from[i]) ? std::frexp(from[i], powers + i) : from[i];
        }
      });
    });
  });
}

}  // namespace

void register_number_kernels(Library& lib) {
  register_loop(lib, "gcd", gcd_loop);
  register_loop(lib, "lcm", lcm_loop);
  register_loop(lib, "nextafter", nextafter_loop);
  lib.extend("frexp.Tensor").kernel(Key::cpu, frexp_cpu);
}

}  // namespace strata::cpu
