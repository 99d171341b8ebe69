// What the tiles of all layers share. Include it after "simd/simd.h".
#if defined(STRATA_CPU_UNROLLED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRATA_CPU_UNROLLED_INL_H
#undef STRATA_CPU_UNROLLED_INL_H
#else
#define STRATA_CPU_UNROLLED_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {

/// Calls `visit` with each number below `Count`, so that what it indexes can stay in registers.
template <int Count, class Visit>
HWY_INLINE void unrolled(const Visit& visit) {
#pragma GCC unroll 24
  for (int i = 0; i < Count; ++i) {
    visit(i);
  }
}

}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
