// Walks over runs of elements a vector at a time. Include it after "simd/simd.h".
#if defined(STRATA_CPU_PLACES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRATA_CPU_PLACES_INL_H
#undef STRATA_CPU_PLACES_INL_H
#else
#define STRATA_CPU_PLACES_INL_H
#endif

#include "simd/vector-inl.h"

// A loop's body is written once, over a *place*: the part of each array that one vector holds.
HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE::vec {

template <class D>
struct WholeVector {
  using T = hn::TFromD<D>;
  HWY_INLINE hn::Vec<D> load(const T* from, hn::Vec<D> /*padding*/) const { return load(from); }
  HWY_INLINE hn::Vec<D> load(const T* from) const { return hn::LoadU(D(), from + offset); }
  HWY_INLINE void store(hn::Vec<D> v, T* to) const { hn::StoreU(v, D(), to + offset); }
  HWY_INLINE void prefetch(const T* from) const { __builtin_prefetch(from + offset); }

  int64_t offset;
};

/// The lanes past `count` load as `padding`, or else as zero.
template <class D>
struct PartOfVector {
  using T = hn::TFromD<D>;
  HWY_INLINE hn::Vec<D> load(const T* from, hn::Vec<D> padding) const {
    return load_first_or(padding, D(), from + offset, count);
  }
  HWY_INLINE hn::Vec<D> load(const T* from) const { return load_first(D(), from + offset, count); }
  HWY_INLINE void store(hn::Vec<D> v, T* to) const { store_first(v, D(), to + offset, count); }
  HWY_INLINE void prefetch(const T* /*from*/) const {}

  int64_t offset;
  int64_t count;
};

/// Calls `visit` with each place from element `begin` to `end`.
template <class D, class F>
HWY_INLINE void each_place(D /*d*/, int64_t begin, int64_t end, const F& visit) {
  for (; begin + lanes<D> <= end; begin += lanes<D>) {
    visit(WholeVector<D>{begin});
  }
  if (begin < end) {
    visit(PartOfVector<D>{begin, end - begin});
  }
}

/// How many elements ahead to prefetch: one row, if there is another and the cache has room for it.
/// A loop that makes several passes over each row would otherwise leave the memory idle in most.
constexpr int64_t lookahead(int64_t length, int64_t row, int64_t rows) {
  constexpr int64_t longest = 16384;
  return length <= longest && row + 1 < rows ? length : 0;
}

template <class V>
HWY_INLINE Lane<V> sum_of_lanes(V v) {
  return hn::GetLane(hn::SumOfLanes(hn::DFromV<V>(), v));
}

}  // namespace strata::HWY_NAMESPACE::vec
HWY_AFTER_NAMESPACE();

#endif
