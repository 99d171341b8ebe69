#include "random/distributions.h"

#include <strata/kernels/parallel.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "support/elementwise.h"
#include "support/transfer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "random/distributions.cpp"
#include "simd/simd.h"
// These are compiled for each target.
#include "simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

/// Each value of the counter gives 128 random bits.
constexpr int64_t counter_bytes = 16;

/// The stream is used in groups of two of the widest vectors, so that every instruction set gives
/// the same bits to the same element.
constexpr int64_t group_bytes = 128;

// Philox works on 32-bit words. Here each lies in the low half of a 64-bit lane, where one
// instruction gives its whole product; what the high half holds does not matter.
using Words = hn::CappedTag<uint64_t, group_bytes / counter_bytes>;

HWY_INLINE hn::Vec<Words> times(hn::Vec<Words> word, uint32_t factor) {
#if HWY_TARGET == HWY_SCALAR
  return (word & hn::Set(Words(), UINT32_MAX)) * hn::Set(Words(), factor);
#else
  const hn::Repartition<uint32_t, Words> halves;
  return hn::MulEven(hn::BitCast(halves, word), hn::Set(halves, factor));
#endif
}

HWY_INLINE hn::Vec<Words> join(hn::Vec<Words> low, hn::Vec<Words> high) {
  return (low & hn::Set(Words(), UINT32_MAX)) | hn::ShiftLeft<32>(high);
}

/// Writes `bytes` of the stream, a whole number of groups, from `start` on.
void philox(Generator::State start, uint64_t* bits, int64_t bytes) {
  const Words d;
  for (int64_t i = 0; i != bytes / counter_bytes; i += vec::lanes<Words>) {
    auto x0 = hn::Iota(d, 0) + hn::Set(d, start.counter + static_cast<uint64_t>(i));
    auto x1 = hn::ShiftRight<32>(x0);
    auto x2 = hn::Zero(d);
    auto x3 = hn::Zero(d);
    uint64_t key0 = start.seed;
    uint64_t key1 = start.seed >> 32;
#pragma GCC unroll 10
    for (int round = 0; round != 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
      const auto first = times(x0, 0xD2511F53);
      const auto second = times(x2, 0xCD9E8D57);
      x0 = hn::Xor3(hn::ShiftRight<32>(second), x1, hn::Set(d, key0));
      x1 = second;
      x2 = hn::Xor3(hn::ShiftRight<32>(first), x3, hn::Set(d, key1));
      x3 = first;
    }
    hn::StoreInterleaved2(join(x0, x1), join(x2, x3), d, bits + (2 * i));
  }
}

/// Reads random bits as multiples of 2^-24, or of 2^-53 for doubles, in [0, 1).
template <class D>
HWY_INLINE hn::Vec<D> load_fractions(D d, const hn::TFromD<D>* bits) {
  using T = hn::TFromD<D>;
  constexpr int digits = std::numeric_limits<T>::digits;
  const hn::RebindToUnsigned<D> du;
  const auto word = hn::LoadU(du, reinterpret_cast<const hn::TFromD<decltype(du)>*>(bits));
  const auto top = hn::ShiftRight<(8 * sizeof(T)) - digits>(word);
  return hn::ConvertTo(d, hn::BitCast(hn::RebindToSigned<D>(), top)) *
         hn::Set(d, T{1} / static_cast<T>(int64_t{1} << digits));
}

template <class T>
void to_uniform(T* values, int64_t count, T from, T width, T highest) {
  const hn::ScalableTag<T> d;
  for (int64_t i = 0; i != count; i += vec::lanes<decltype(d)>) {
    const auto value =
        hn::MulAdd(load_fractions(d, values + i), hn::Set(d, width), hn::Set(d, from));
    hn::StoreU(hn::Min(value, hn::Set(d, highest)), d, values + i);
  }
}

// By the Box-Muller transform: the halves of a group give radii and angles.
template <class T>
void to_normal(T* values, int64_t count, T mean, T deviation) {
  const hn::ScalableTag<T> d;
  constexpr auto half = static_cast<int64_t>(group_bytes / 2 / sizeof(T));
  for (T* group = values; group != values + count; group += 2 * half) {
    for (T* at = group; at != group + half; at += vec::lanes<decltype(d)>) {
      const auto positive = hn::Set(d, T{1}) - load_fractions(d, at);
      const auto radius = hn::Set(d, deviation) * hn::Sqrt(hn::Set(d, T{-2}) * vec::log(positive));
      const auto [cosine, sine] = vec::on_unit_circle(load_fractions(d, at + half));
      hn::StoreU(hn::MulAdd(radius, cosine, hn::Set(d, mean)), d, at);
      hn::StoreU(hn::MulAdd(radius, sine, hn::Set(d, mean)), d, at + half);
    }
  }
}

template <class T>
void to_exponential(T* values, int64_t count, T rate) {
  const hn::ScalableTag<T> d;
  // Zero is moved up by half a step, so that the logarithm of a draw is finite.
  const auto least = hn::Set(d, std::numeric_limits<T>::epsilon() / 4);
  for (int64_t i = 0; i != count; i += vec::lanes<decltype(d)>) {
    const auto fraction = hn::Max(load_fractions(d, values + i), least);
    hn::StoreU(vec::log1p(hn::Neg(fraction)) / hn::Set(d, -rate), d, values + i);
  }
}

// Each turns `bytes` of random bits into floats or doubles, in place.

void make_uniform(void* bits, int64_t bytes, DType type, double from, double to, double highest) {
  if (type == DType::float64) {
    to_uniform(static_cast<double*>(bits), bytes / 8, from, to - from, highest);
  } else {
    to_uniform(static_cast<float*>(bits), bytes / 4, static_cast<float>(from),
               static_cast<float>(to - from), static_cast<float>(highest));
  }
}

void make_normal(void* bits, int64_t bytes, DType type, double mean, double deviation) {
  if (type == DType::float64) {
    to_normal(static_cast<double*>(bits), bytes / 8, mean, deviation);
  } else {
    to_normal(static_cast<float*>(bits), bytes / 4, static_cast<float>(mean),
              static_cast<float>(deviation));
  }
}

void make_exponential(void* bits, int64_t bytes, DType type, double rate) {
  if (type == DType::float64) {
    to_exponential(static_cast<double*>(bits), bytes / 8, rate);
  } else {
    to_exponential(static_cast<float*>(bits), bytes / 4, static_cast<float>(rate));
  }
}

/// Gives floats, and compares 31 bits: as fractions, they would lose the small probabilities.
void make_bernoulli(void* bits, int64_t bytes, double p) {
  const hn::ScalableTag<float> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  const hn::RebindToSigned<decltype(d)> di;
  const auto last_hit = hn::Set(di, static_cast<int32_t>(std::llround(p * 0x1p31) - 1));
  auto* const values = static_cast<float*>(bits);
  for (int64_t i = 0; i != bytes / 4; i += vec::lanes<decltype(d)>) {
    const auto word = hn::LoadU(du, static_cast<const uint32_t*>(bits) + i);
    const auto misses = hn::BitCast(di, hn::ShiftRight<1>(word)) > last_hit;
    hn::StoreU(hn::IfThenZeroElse(hn::RebindMask(d, misses), hn::Set(d, 1)), d, values + i);
  }
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {
namespace {

HWY_EXPORT(philox);
HWY_EXPORT(make_uniform);
HWY_EXPORT(make_normal);
HWY_EXPORT(make_exponential);
HWY_EXPORT(make_bernoulli);

using HWY_NAMESPACE::counter_bytes;
using HWY_NAMESPACE::group_bytes;

constexpr int64_t chunk_bytes = 4096;
/// How many chunks make it worth waking a thread.
constexpr int64_t chunk_grain = 8;

int64_t whole_groups(int64_t bytes) {
  return (bytes + group_bytes - 1) / group_bytes * group_bytes;
}

/// Fills `out` a chunk at a time, spending `cost` random bytes on each element. `transform(bits,
/// bytes, first)` turns a chunk, in place, into the elements from index `first` on, as `type`.
template <class Transform>
void fill_from_stream(const Tensor& out, const Generator& generator, int64_t cost, DType type,
                      const Transform& transform, uint64_t stream = 0) {
  const Tensor packed =
      out.is_contiguous() ? out : Tensor::allocate({out.sym_sizes(), out.dtype()});
  const int64_t count = out.numel();
  const int64_t per_chunk = chunk_bytes / cost;
  const auto counters = [](int64_t bytes) { return static_cast<uint64_t>(bytes / counter_bytes); };
  Generator::State start = generator.reserve(counters(whole_groups(count * cost)));
  start.seed ^= stream * 0x9E3779B97F4A7C15;  // Far from the seeds that people choose.
  std::byte* const data = packed.borrowed_raw_data();
  const DType dtype = out.dtype();
  parallel_for((count + per_chunk - 1) / per_chunk, chunk_grain, [&](int64_t begin, int64_t end) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init)
    alignas(64) std::array<uint64_t, chunk_bytes / sizeof(uint64_t)> bits;
    for (int64_t chunk = begin; chunk != end; ++chunk) {
      const int64_t first = chunk * per_chunk;
      const int64_t length = std::min(per_chunk, count - first);
      const int64_t bytes = whole_groups(length * cost);
      HWY_DYNAMIC_DISPATCH(philox)({start.seed, start.counter + counters(first * cost)},
                                   bits.data(), bytes);
      transform(bits.data(), bytes, first);
      cpu::convert(data + (first * element_size(dtype)), dtype, bits.data(), type, length);
    }
  });
  if (!packed.is_same(out)) {
    cpu::copy_elements(out, packed);
  }
}

/// The largest `T` below `limit` as `T` rounds it.
template <class T>
double largest_below(double limit) {
  using Bits = hwy::UnsignedFromSize<sizeof(T)>;
  const auto rounded = convert_element<double>(convert_element<T>(limit));
  const auto start = std::bit_cast<Bits>(convert_element<T>(rounded == 0 ? -0.0 : rounded));
  const auto bits = static_cast<Bits>(rounded > 0 ? start - 1 : start + 1);
  return convert_element<double>(std::bit_cast<T>(bits));
}

/// Scales 128 random bits, as a fraction, to an integer below `range`. That many leave no bias that
/// could be measured, whatever the range.
uint64_t below(uint64_t range, const uint64_t* bits) {
  uint64_t carried = 0;
  uint64_t result = 0;
  (void)hwy::Mul128(bits[0], range, &carried);
  const uint64_t fraction = hwy::Mul128(bits[1], range, &result);
  return result + (fraction + carried < fraction ? 1 : 0);
}

/// Sets element i of `out` to `draw(i, bits)`, given 128 random bits.
template <class Draw>
void fill_with_draws(const Tensor& out, const Generator& generator, const Draw& draw) {
  fill_from_stream(out, generator, counter_bytes, DType::int64,
                   [&](uint64_t* bits, int64_t bytes, int64_t first) {
                     for (int64_t i = 0; i != bytes / counter_bytes; ++i) {
                       bits[i] = draw(static_cast<uint64_t>(first + i), bits + (2 * i));
                     }
                   });
}

}  // namespace

void cpu::fill_uniform(const Tensor& out, double from, double to, const Generator& generator) {
  const double highest = visit_dtype(out.dtype(), [&]<class T>(std::type_identity<T>) {
    if constexpr (is_floating(dtype_of<T>)) {
      return std::max(largest_below<T>(to), convert_element<double>(convert_element<T>(from)));
    } else {
      return to;
    }
  });
  const DType type = accumulation_dtype(out.dtype());
  fill_from_stream(out, generator, element_size(type), type,
                   [&](void* bits, int64_t bytes, int64_t /*first*/) {
                     HWY_DYNAMIC_DISPATCH(make_uniform)(bits, bytes, type, from, to, highest);
                   });
}

void cpu::fill_normal(const Tensor& out, double mean, double deviation,
                      const Generator& generator) {
  const DType type = accumulation_dtype(out.dtype());
  fill_from_stream(out, generator, element_size(type), type,
                   [&](void* bits, int64_t bytes, int64_t /*first*/) {
                     HWY_DYNAMIC_DISPATCH(make_normal)(bits, bytes, type, mean, deviation);
                   });
}

void cpu::fill_exponential(const Tensor& out, double rate, const Generator& generator) {
  const DType type = accumulation_dtype(out.dtype());
  fill_from_stream(out, generator, element_size(type), type,
                   [&](void* bits, int64_t bytes, int64_t /*first*/) {
                     HWY_DYNAMIC_DISPATCH(make_exponential)(bits, bytes, type, rate);
                   });
}

void cpu::fill_bernoulli(const Tensor& out, double p, const Generator& generator, uint64_t stream) {
  fill_from_stream(
      out, generator, sizeof(float), DType::float32,
      [&](void* bits, int64_t bytes, int64_t /*first*/) {
        HWY_DYNAMIC_DISPATCH(make_bernoulli)(bits, bytes, p);
      },
      stream);
}

void cpu::fill_integers(const Tensor& out, int64_t low, int64_t high, const Generator& generator) {
  const auto base = static_cast<uint64_t>(low);
  const uint64_t range = static_cast<uint64_t>(high) - base;
  fill_with_draws(out, generator, [&](uint64_t /*index*/, const uint64_t* bits) {
    return base + below(range, bits);
  });
}

void cpu::fill_permutation(const Tensor& out, const Generator& generator) {
  // Fisher and Yates's shuffle from the inside out: element i goes to one of the first i + 1
  // places, and what was there moves to the end.
  const Tensor order = Tensor::allocate({out.sym_sizes(), DType::int64});
  fill_with_draws(order, generator,
                  [](uint64_t index, const uint64_t* bits) { return below(index + 1, bits); });
  auto* const elements = order.borrowed_data<int64_t>();
  for (int64_t i = 0, count = order.numel(); i != count; ++i) {
    const int64_t place = elements[i];
    elements[i] = elements[place];
    elements[place] = i;
  }
  copy_elements(out, order);
}

}  // namespace strata
#endif
