// Moves numbers between tensors and the blocks of passes-inl.h. Include it after "simd/simd.h".
#if defined(STRATA_CPU_FFT_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRATA_CPU_FFT_BLOCKS_INL_H
#undef STRATA_CPU_FFT_BLOCKS_INL_H
#else
#define STRATA_CPU_FFT_BLOCKS_INL_H
#endif

#include <bit>
#include <cstring>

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

/// Brings the first `count` numbers of any line to `point`, with 0 in its other lanes.
template <class T>
HWY_NOINLINE void gather_lanes(const Line<T>& line, const T* from, int64_t count, T* point) {
  const Full<T> d;
  Point<T> x = splat(std::complex<T>());
  if (line.is_adjacent()) {
    hn::Store(vec::load_first(d, from, std::min(2 * count, lanes<T>)), d, point);
    hn::Store(
        2 * count > lanes<T> ? vec::load_first(d, from + lanes<T>, (2 * count) - lanes<T>) : x.re,
        d, point + lanes<T>);
    hn::LoadInterleaved2(d, point, x.re, x.im);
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
HWY_NOINLINE void scatter_lanes(T* point, const Line<T>& line, T* to, int64_t count) {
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
    hn::LoadInterleaved2(d, from, x.re, x.im);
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

/// Each round takes the even and the odd lanes apart, which moves one bit of the index.
template <class T>
HWY_INLINE void transpose([[maybe_unused]] hn::Vec<Full<T>>* rows) {
#if HWY_TARGET != HWY_SCALAR
  constexpr int count = lanes<T>;
#pragma GCC unroll 4
  for (int round = 0; round < std::countr_zero(unsigned{count}); ++round) {
    hn::Vec<Full<T>> next[count];
#pragma GCC unroll 8
    for (ptrdiff_t i = 0; i < count / 2; ++i) {
      next[i] = hn::ConcatEven(Full<T>(), rows[(2 * i) + 1], rows[2 * i]);
      next[i + (count / 2)] = hn::ConcatOdd(Full<T>(), rows[(2 * i) + 1], rows[2 * i]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < count; ++i) {
      rows[i] = next[i];
    }
  }
#endif
}

/// The numbers at one position of all the lines.
template <class T>
HWY_INLINE Line<T> across(const Lines<T>& lines) {
  return {lines.line.data + lines.starts[0], lines.spacing, lines.line.imag, lines.line.is_real};
}

/// How many adjacent `T` each line consists of, or 0 if they are too few or not adjacent.
template <class T>
HWY_INLINE int64_t transposable_parts(const Lines<T>& lines) {
  const Line<T>& line = lines.line;
  const int64_t parts = line.is_real ? lines.length : 2 * lines.length;
  const bool is_run = line.is_real ? line.step == 1 : line.is_adjacent();
  return lanes<T> > 1 && is_run && parts >= lanes<T> ? parts : 0;
}

template <class T>
HWY_NOINLINE void load_transposed(const Lines<T>& from, int64_t parts, T* block) {
  const Full<T> d;
  const int64_t distance = from.line.is_real ? point_size<T> : lanes<T>;
  // Spare lanes repeat the last line, and the last square overlaps the one before it.
  const T* sources[lanes<T>];
  for (int64_t i = 0; i < lanes<T>; ++i) {
    sources[i] = from.line.data + from.starts[std::min(i, from.count - 1)];
  }
  for (int64_t next = 0; next < parts; next += lanes<T>) {
    const int64_t start = std::min(next, parts - lanes<T>);
    hn::Vec<Full<T>> rows[lanes<T>];
#pragma GCC unroll 16
    for (int i = 0; i < lanes<T>; ++i) {
      rows[i] = hn::LoadU(d, sources[i] + start);
    }
    transpose<T>(rows);
#pragma GCC unroll 16
    for (int i = 0; i < lanes<T>; ++i) {
      hn::Store(rows[i], d, block + ((start + i) * distance));
    }
  }
  for (int64_t j = 0; from.line.is_real && j < parts; ++j) {
    hn::Store(hn::Zero(d), d, block + (j * point_size<T>)+lanes<T>);
  }
}

template <class T>
HWY_NOINLINE void store_transposed(const T* block, const int64_t* order, T scale, int64_t parts,
                                   const Lines<T>& to) {
  const Full<T> d;
  const int64_t pairing = to.line.is_real ? 0 : 1;
  const int64_t count = to.count;
  T* targets[lanes<T>];
  for (int64_t i = 0; i < lanes<T>; ++i) {
    targets[i] = to.line.data + to.starts[i];
  }
  for (int64_t next = 0; next < parts; next += lanes<T>) {
    const int64_t start = std::min(next, parts - lanes<T>);
    const int64_t* const places = order + (start >> pairing);
    hn::Vec<Full<T>> rows[lanes<T>];
#pragma GCC unroll 16
    for (int i = 0; i < lanes<T>; ++i) {
      rows[i] = hn::Set(d, scale) *
                hn::Load(d, block + (((2 * places[i >> pairing]) + (i & pairing)) * lanes<T>));
    }
    transpose<T>(rows);
#pragma GCC unroll 16
    for (int i = 0; i < lanes<T>; ++i) {
      if (i < count) {
        hn::StoreU(rows[i], d, targets[i] + start);
      }
    }
  }
}

/// With `factors`, the lines must be neighbours.
template <class T>
HWY_NOINLINE void load_block(const Lines<T>& from, const std::complex<T>* factors, T* block) {
  const Line<T> line = from.line;
  const Line<T> side = across(from);
  const int64_t count = from.count;
  const int64_t length = from.length;
  if (is_dense(side)) {
    for (int64_t j = 0; j < length; ++j) {
      Point<T> x = load_lanes(side, side.data + (j * line.step), count);
      if (factors != nullptr) {
        x = times(x, load_lanes(factors + ((from.starts[0] + (j * line.step)) >> 1), count));
      }
      store_point(x, block, j);
    }
  } else if (const int64_t parts = transposable_parts(from); parts > 0) {
    load_transposed(from, parts, block);
  } else {
    std::memset(block, 0, length * point_size<T> * sizeof(T));
    for (int64_t i = 0; i < count; ++i) {
      const T* source = line.data + from.starts[i];
      for (int64_t j = 0; j < length; ++j) {
        T* const point = block + (j * point_size<T>);
        point[i] = source[j * line.step];
        point[lanes<T> + i] = line.is_real ? 0 : source[(j * line.step) + line.imag];
      }
    }
  }
}

/// Number k of the lines is point `order[k]`, times `scale`.
template <class T>
HWY_NOINLINE void store_block(const T* block, const int64_t* order, T scale, const Lines<T>& to) {
  const Line<T> line = to.line;
  const Line<T> side = across(to);
  const int64_t count = to.count;
  const int64_t length = to.length;
  if (is_dense(side)) {
    for (int64_t k = 0; k < length; ++k) {
      store_lanes(scaled(load_point(block, order[k]), scale), side, side.data + (k * line.step),
                  count);
    }
  } else if (const int64_t parts = transposable_parts(to); parts > 0) {
    store_transposed(block, order, scale, parts, to);
  } else {
    for (int64_t i = 0; i < count; ++i) {
      T* const target = line.data + to.starts[i];
      for (int64_t k = 0; k < length; ++k) {
        const T* const point = block + (order[k] * point_size<T>);
        target[k * line.step] = scale * point[i];
        if (!line.is_real) {
          target[(k * line.step) + line.imag] = scale * point[lanes<T> + i];
        }
      }
    }
  }
}

}  // namespace strata::HWY_NAMESPACE::fourier
HWY_AFTER_NAMESPACE();

#endif
