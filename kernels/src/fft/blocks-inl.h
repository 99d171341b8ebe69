// Moves numbers between tensors and the blocks of passes-inl.h. Include it after "simd/simd.h".
#if defined(STRATA_CPU_FFT_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRATA_CPU_FFT_BLOCKS_INL_H
#undef STRATA_CPU_FFT_BLOCKS_INL_H
#else
#define STRATA_CPU_FFT_BLOCKS_INL_H
#endif

#include <bit>
#include <cstring>

#include "fft/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE::fourier {

/// Each round takes the even and the odd lanes apart, which moves one bit of the index.
template <class T>
HWY_INLINE void transpose([[maybe_unused]] hn::Vec<Full<T>>* rows) {
#if HWY_TARGET != HWY_SCALAR
  constexpr int count = lanes<T>;
  constexpr int rounds = std::countr_zero(unsigned{count});
#pragma GCC unroll 4
  for (int round = 0; round < rounds; ++round) {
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

/// How many adjacent `T` each line consists of, or 0 if they are not adjacent.
template <class T>
HWY_INLINE int64_t transposable_parts(const Lines<T>& lines) {
  const Line<T>& line = lines.line;
  const int64_t parts = line.is_real ? lines.length : 2 * lines.length;
  const bool is_run = line.is_real ? line.step == 1 : line.is_adjacent();
  return lanes<T> > 1 && is_run && lines.count > 1 ? parts : 0;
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

/// Lines that are shorter than a vector pass through a square, in which each fills one.
template <class T>
HWY_INLINE Lines<T> rows_of_square(T* square, const Lines<T>& like) {
  Lines<T> rows = like;
  rows.line.data = square;
  for (int64_t i = 0; i < lanes<T>; ++i) {
    rows.starts[i] = i * lanes<T>;
  }
  return rows;
}

/// With `factors`, the lines must be neighbours.
template <class T>
HWY_NOINLINE void load_block(const Lines<T>& from, const std::complex<T>* factors, T* block) {
  const Line<T> line = from.line;
  const Line<T> side = across(from);
  const int64_t count = from.count;
  const int64_t length = from.length;
  const int64_t start = from.starts[0];
  if (side.is_adjacent() && count == lanes<T>) {
    // The usual case of the next, in a loop that makes no call.
    const T* const weights = reinterpret_cast<const T*>(factors);
    for (int64_t j = 0, at = start; j < length; ++j, at += line.step) {
      const Point<T> x = load_adjacent(line.data + at);
      if (weights != nullptr) {
        store_point(times(x, load_adjacent(weights + at)), block, j);
      } else {
        store_point(x, block, j);
      }
    }
  } else if (is_dense(side)) {
    for (int64_t j = 0; j < length; ++j) {
      Point<T> x = load_lanes(side, side.data + (j * line.step), count);
      if (factors != nullptr) {
        x = times(x, load_lanes(factors + ((start + (j * line.step)) >> 1), count));
      }
      store_point(x, block, j);
    }
  } else if (const int64_t parts = transposable_parts(from); parts >= lanes<T>) {
    load_transposed(from, parts, block);
  } else if (parts > 0) {
    HWY_ALIGN T square[lanes<T> * lanes<T>];
    for (int64_t i = 0; i < count; ++i) {
      // Without this, the masked loads were measured to wait for memory.
      __builtin_prefetch(line.data + from.starts[i] + (4 * lanes<T> * from.spacing));
      hn::Store(vec::load_first(Full<T>(), line.data + from.starts[i], parts), Full<T>(),
                square + (i * lanes<T>));
    }
    load_transposed(rows_of_square(square, from), lanes<T>, block);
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
  } else if (const int64_t parts = transposable_parts(to); parts >= lanes<T>) {
    store_transposed(block, order, scale, parts, to);
  } else if (parts > 0) {
    HWY_ALIGN T square[lanes<T> * lanes<T>];
    int64_t places[lanes<T>] = {};
    std::copy_n(order, length, places);
    store_transposed(block, places, scale, lanes<T>, rows_of_square(square, to));
    for (int64_t i = 0; i < count; ++i) {
      vec::store_first(hn::Load(Full<T>(), square + (i * lanes<T>)), Full<T>(),
                       line.data + to.starts[i], parts);
    }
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
