// Combining vectors, and runs of elements. Include it after "simd/simd.h".
#if defined(STRATA_REDUCTIONS_FOLD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRATA_REDUCTIONS_FOLD_INL_H
#undef STRATA_REDUCTIONS_FOLD_INL_H
#else
#define STRATA_REDUCTIONS_FOLD_INL_H
#endif

#include <strata/ops/combine.h>

#include <limits>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {

template <Combine F, class V>
HWY_INLINE V combine(V a, V b) {
  if constexpr (F == Combine::add) {
    return a + b;
  } else if constexpr (F == Combine::max) {
    return vec::maximum(a, b);
  } else {
    return vec::minimum(a, b);
  }
}

template <Combine F, class D>
HWY_INLINE hn::TFromD<D> combine_lanes(D d, hn::Vec<D> v) {
  if constexpr (F == Combine::add) {
    return hn::GetLane(hn::SumOfLanes(d, v));
  } else {
    if (!hn::AllFalse(d, vec::differs(v, v))) {
      return std::numeric_limits<hn::TFromD<D>>::quiet_NaN();
    }
    // Highway 1.0 emulates the extreme of lanes from a finite start, which would beat an infinity.
    if (constexpr auto neutral = identity_of<hn::TFromD<D>>(F);
        hn::AllTrue(d, v == hn::Set(d, neutral))) {
      return neutral;
    }
    return hn::GetLane(F == Combine::max ? hn::MaxOfLanes(d, v) : hn::MinOfLanes(d, v));
  }
}

template <Combine F, class T>
HWY_INLINE T fold_run(const T* data, int64_t count) {
  using D = hn::ScalableTag<T>;
  const D d;
  constexpr int64_t lanes = vec::lanes<D>;
  const auto neutral = hn::Set(d, identity_of<T>(F));
  // Four chains hide the latency of one.
  auto a = neutral;
  auto b = neutral;
  auto c = neutral;
  auto e = neutral;
  int64_t i = 0;
  for (; i + (4 * lanes) <= count; i += 4 * lanes) {
    a = combine<F>(a, hn::LoadU(d, data + i));
    b = combine<F>(b, hn::LoadU(d, data + i + lanes));
    c = combine<F>(c, hn::LoadU(d, data + i + (2 * lanes)));
    e = combine<F>(e, hn::LoadU(d, data + i + (3 * lanes)));
  }
  for (; i + lanes <= count; i += lanes) {
    a = combine<F>(a, hn::LoadU(d, data + i));
  }
  if (i < count) {
    b = combine<F>(b, vec::load_first_or(neutral, d, data + i, count - i));
  }
  return combine_lanes<F>(d, combine<F>(combine<F>(a, b), combine<F>(c, e)));
}

}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
