// Moves neighbouring numbers of a line to and from the lanes of a point. Include it after
// "simd/simd.h".
#if defined(STRATA_CPU_FFT_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRATA_CPU_FFT_LANES_INL_H
#undef STRATA_CPU_FFT_LANES_INL_H
#else
#define STRATA_CPU_FFT_LANES_INL_H
#endif

#include "fft/loops.h"
#include "fft/passes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE::fourier {

using cpu::fft::Line;
using cpu::fft::Lines;

/// Whether neighbouring numbers of the line can be moved as vectors.
template <class T>
HWY_INLINE bool is_dense(const Line<T>& line) {
  return line.is_adjacent() || line.step == 1;
}

/// A whole vector of adjacent complex numbers. Highway's `LoadInterleaved2` takes thrice the
/// shuffles.
template <class T>
HWY_INLINE Point<T> load_adjacent(const T* from) {
  const Full<T> d;
  const auto low = hn::LoadU(d, from);
  const auto high = hn::LoadU(d, from + lanes<T>);
#if HWY_TARGET == HWY_SCALAR
  return {low, high};
#else
  return {hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low)};
#endif
}

/// Brings the first `count` numbers of any line to `point`, with 0 in its other lanes.
template <class T>
HWY_NOINLINE void gather_lanes(Line<T> line, const T* from, int64_t count, T* point) {
  const Full<T> d;
  Point<T> x = splat(std::complex<T>());
  if (line.is_adjacent()) {
    hn::Store(vec::load_first(d, from, std::min(2 * count, lanes<T>)), d, point);
    hn::Store(
        2 * count > lanes<T> ? vec::load_first(d, from + lanes<T>, (2 * count) - lanes<T>) : x.re,
        d, point + lanes<T>);
    x = load_adjacent(point);
  } else if (line.step == 1) {
    x.re = vec::load_first(d, from, count);
    x.im = line.is_real ? x.im : vec::load_first(d, from + line.imag, count);
  }
  store_point(x, point, 0);
  for (int64_t i = 0; !is_dense(line) && i < count; ++i) {
    point[i] = from[i * line.step];
    point[lanes<T> + i] = line.is_real ? 0 : from[(i * line.step) + line.imag];
  }
}

/// The reverse, which spoils `point`.
template <class T>
HWY_NOINLINE void scatter_lanes(T* point, Line<T> line, T* to, int64_t count) {
  const Full<T> d;
  const Point<T> x = load_point(point, 0);
  if (line.is_adjacent()) {
    hn::StoreInterleaved2(x.re, x.im, d, point);
    vec::store_first(hn::Load(d, point), d, to, std::min(2 * count, lanes<T>));
    if (2 * count > lanes<T>) {
      vec::store_first(hn::Load(d, point + lanes<T>), d, to + lanes<T>, (2 * count) - lanes<T>);
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    to[i * line.step] = point[i];
    if (!line.is_real) {
      to[(i * line.step) + line.imag] = point[lanes<T> + i];
    }
  }
}

/// `count` numbers that lie as those of `line` do, one in each lane.
template <class T>
HWY_INLINE Point<T> load_lanes(const Line<T>& line, const T* from, int64_t count) {
  const Full<T> d;
  Point<T> x;
  if (count == lanes<T> && line.is_adjacent()) {
    x = load_adjacent(from);
  } else if (count == lanes<T> && line.step == 1) {
    x = {hn::LoadU(d, from), line.is_real ? hn::Zero(d) : hn::LoadU(d, from + line.imag)};
  } else {
    HWY_ALIGN T point[point_size<T>];
    gather_lanes(line, from, count, point);
    x = load_point(point, 0);
  }
  return x;
}

template <class T>
HWY_INLINE Point<T> load_lanes(const std::complex<T>* from, int64_t count) {
  static constexpr Line<T> adjacent;
  return load_lanes(adjacent, reinterpret_cast<const T*>(from), count);
}

template <class T>
HWY_INLINE void store_lanes(Point<T> x, const Line<T>& line, T* to, int64_t count) {
  const Full<T> d;
  if (count == lanes<T> && line.is_adjacent()) {
    hn::StoreInterleaved2(x.re, x.im, d, to);
  } else if (count == lanes<T> && line.step == 1) {
    hn::StoreU(x.re, d, to);
    if (!line.is_real) {
      hn::StoreU(x.im, d, to + line.imag);
    }
  } else {
    HWY_ALIGN T point[point_size<T>];
    store_point(x, point, 0);
    scatter_lanes(point, line, to, count);
  }
}

}  // namespace strata::HWY_NAMESPACE::fourier
HWY_AFTER_NAMESPACE();

#endif
