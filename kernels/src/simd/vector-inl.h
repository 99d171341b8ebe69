// Small helpers for vector loops. Include it after "simd/simd.h", whose passes each see it once.
#if defined(STRATA_CPU_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRATA_CPU_VECTOR_INL_H
#undef STRATA_CPU_VECTOR_INL_H
#else
#define STRATA_CPU_VECTOR_INL_H
#endif

#include <hwy/highway.h>
#include <strata/core/detail/sanitizers.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

namespace vec {

template <class V>
using Lane = hn::TFromD<hn::DFromV<V>>;

template <class D>
inline constexpr auto lanes = static_cast<int64_t>(hn::MaxLanes(D()));

/// `value` in every lane of a vector of the same type as `model`.
template <class V>
HWY_INLINE V splat(V /*model*/, double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<Lane<V>>(value));
}

/// Whether a masked access of the vector at `address` is safe. Highway does not promise that on
/// AVX2, as AMD allows a fault in a lane that is masked off; but within one page there can be none.
template <class D>
HWY_INLINE bool can_mask(const hn::TFromD<D>* address, int64_t count) {
  constexpr uintptr_t page = 4096;
  constexpr uintptr_t bytes = 32;
  return HWY_MEM_OPS_MIGHT_FAULT == 0 ||
         (HWY_TARGET == HWY_AVX2 && sizeof(*address) >= 4 &&
          !::strata::detail::has_address_sanitizer && count > 0 &&
          reinterpret_cast<uintptr_t>(address) % page <= page - bytes);
}

/// Not `memcpy`: around a call, however rare, GCC keeps the sums of a loop in memory.
template <class D>
HWY_INLINE void copy_lanes(const hn::TFromD<D>* from, int64_t count, hn::TFromD<D>* to) {
  for (int64_t i = 0; i < std::min(count, lanes<D>); ++i) {
    to[i] = from[i];
    asm("" : : : "memory");
  }
}

/// Reads no more than the first `count` lanes, and gives zero for the rest.
template <class D>
HWY_INLINE hn::Vec<D> load_first(D d, const hn::TFromD<D>* from, int64_t count) {
  if (can_mask<D>(from, count)) [[likely]] {
    return hn::MaskedLoad(hn::FirstN(d, static_cast<size_t>(count)), d, from);
  }
  std::array<hn::TFromD<D>, lanes<D>> padded{};
  copy_lanes<D>(from, count, padded.data());
  return hn::LoadU(d, padded.data());
}

/// `load_first`, but with the lanes of `padding` for the rest.
template <class D>
HWY_INLINE hn::Vec<D> load_first_or(hn::Vec<D> padding, D d, const hn::TFromD<D>* from,
                                    int64_t count) {
  return hn::IfThenElse(hn::FirstN(d, static_cast<size_t>(count)), load_first(d, from, count),
                        padding);
}

/// Writes no more than the first `count` lanes.
template <class D>
HWY_INLINE void store_first(hn::Vec<D> v, D d, hn::TFromD<D>* to, int64_t count) {
  if (can_mask<D>(to, count)) [[likely]] {
    hn::BlendedStore(v, hn::FirstN(d, static_cast<size_t>(count)), d, to);
    return;
  }
  std::array<hn::TFromD<D>, lanes<D>> padded{};
  hn::StoreU(v, d, padded.data());
  copy_lanes<D>(padded.data(), count, to);
}

/// True for NaN, which Highway's own `!=` is not on x86.
template <class V>
HWY_INLINE auto differs(V a, V b) {
  return hn::Not(a == b);
}

/// `a <= b`, which Highway 1.0 has for floats only.
template <class V>
HWY_INLINE auto at_most(V a, V b) {
  if constexpr (std::is_floating_point_v<Lane<V>>) {
    return a <= b;
  } else {
    return hn::Not(b < a);
  }
}

/// `a * b + c`, for integers too.
template <class V>
HWY_INLINE V mul_add(V a, V b, V c) {
  if constexpr (std::is_floating_point_v<Lane<V>>) {
    return hn::MulAdd(a, b, c);
  } else {
    return (a * b) + c;
  }
}

// These keep a NaN in `x`. What Highway's `Min` and `Max` make of one depends on the target.

template <class V>
HWY_INLINE V no_less_than(V x, V bound) {
  return hn::IfThenElse(x < bound, bound, x);
}

template <class V>
HWY_INLINE V no_more_than(V x, V bound) {
  return hn::IfThenElse(x > bound, bound, x);
}

// NaN if either is.

template <class V>
HWY_INLINE V maximum(V a, V b) {
  return hn::IfThenElse(b == b, no_less_than(a, b), b);  // NOLINT(misc-redundant-expression)
}

template <class V>
HWY_INLINE V minimum(V a, V b) {
  return hn::IfThenElse(b == b, no_more_than(a, b), b);  // NOLINT(misc-redundant-expression)
}

}  // namespace vec
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
