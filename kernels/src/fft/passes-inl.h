// The passes of a Fourier transform, on a block. Each point of a block is a vector of real parts
// and then one of imaginary parts, and each lane is a transform of its own. So no pass moves
// anything between lanes, and any radix fills whole vectors. Include it after "simd/simd.h".
#if defined(STRATA_CPU_FFT_PASSES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRATA_CPU_FFT_PASSES_INL_H
#undef STRATA_CPU_FFT_PASSES_INL_H
#else
#define STRATA_CPU_FFT_PASSES_INL_H
#endif

#include "fft/plan.h"
#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE::fourier {

template <class T>
using Full = hn::CappedTag<T, cpu::fft::max_lanes>;

template <class T>
inline constexpr int64_t lanes = vec::lanes<Full<T>>;

/// The `T` in one point of a block.
template <class T>
inline constexpr int64_t point_size = 2 * lanes<T>;

template <class T>
struct Point {
  hn::Vec<Full<T>> re;
  hn::Vec<Full<T>> im;
};

template <class T>
HWY_INLINE Point<T> load_point(const T* block, int64_t index) {
  const T* const at = block + (index * point_size<T>);
  return {hn::Load(Full<T>(), at), hn::Load(Full<T>(), at + lanes<T>)};
}

template <class T>
HWY_INLINE void store_point(Point<T> x, T* block, int64_t index) {
  T* const at = block + (index * point_size<T>);
  hn::Store(x.re, Full<T>(), at);
  hn::Store(x.im, Full<T>(), at + lanes<T>);
}

template <class T>
HWY_INLINE Point<T> splat(const std::complex<T>& z) {
  return {hn::Set(Full<T>(), z.real()), hn::Set(Full<T>(), z.imag())};
}

template <class T>
HWY_INLINE Point<T> plus(Point<T> a, Point<T> b) {
  return {a.re + b.re, a.im + b.im};
}

template <class T>
HWY_INLINE Point<T> minus(Point<T> a, Point<T> b) {
  return {a.re - b.re, a.im - b.im};
}

/// `a + i * b`
template <class T>
HWY_INLINE Point<T> plus_i(Point<T> a, Point<T> b) {
  return {a.re - b.im, a.im + b.re};
}

/// `a - i * b`
template <class T>
HWY_INLINE Point<T> minus_i(Point<T> a, Point<T> b) {
  return {a.re + b.im, a.im - b.re};
}

template <class T>
HWY_INLINE Point<T> times(Point<T> a, Point<T> b) {
  return {hn::NegMulAdd(a.im, b.im, a.re * b.re), hn::MulAdd(a.im, b.re, a.re * b.im)};
}

template <class T>
HWY_INLINE Point<T> scaled(Point<T> a, T factor) {
  const auto all = hn::Set(Full<T>(), factor);
  return {a.re * all, a.im * all};
}

/// `a * factor + b`
template <class T>
HWY_INLINE Point<T> scaled_plus(Point<T> a, T factor, Point<T> b) {
  const auto all = hn::Set(Full<T>(), factor);
  return {hn::MulAdd(a.re, all, b.re), hn::MulAdd(a.im, all, b.im)};
}

/// The points of one butterfly.
template <class T>
struct Wing {
  [[nodiscard]] HWY_INLINE Point<T> get(int64_t q) const { return load_point(first, q * step); }
  HWY_INLINE void put(int64_t q, Point<T> x) const { store_point(x, first, q * step); }
  HWY_INLINE void put_turned(int64_t q, Point<T> x) const {
    put(q, twiddles != nullptr ? times(x, splat(twiddles[q - 1])) : x);
  }

  T* first;
  int64_t step;
  /// Null if they are all 1.
  const std::complex<T>* twiddles;
};

template <class T>
HWY_INLINE void transform_four(Point<T>& a, Point<T>& b, Point<T>& c, Point<T>& d) {
  const Point<T> even_sum = plus(a, c);
  const Point<T> even_difference = minus(a, c);
  const Point<T> odd_sum = plus(b, d);
  const Point<T> odd_difference = minus(b, d);
  a = plus(even_sum, odd_sum);
  b = minus_i(even_difference, odd_difference);
  c = minus(even_sum, odd_sum);
  d = plus_i(even_difference, odd_difference);
}

template <int Radix, class T>
HWY_INLINE void even_butterfly(const Wing<T>& wing) {
  Point<T> x[Radix];
#pragma GCC unroll 8
  for (int q = 0; q < Radix; ++q) {
    x[q] = wing.get(q);
  }
  if constexpr (Radix == 2) {
    wing.put(0, plus(x[0], x[1]));
    wing.put_turned(1, minus(x[0], x[1]));
  } else if constexpr (Radix == 4) {
    transform_four(x[0], x[1], x[2], x[3]);
    wing.put(0, x[0]);
    wing.put_turned(1, x[1]);
    wing.put_turned(2, x[2]);
    wing.put_turned(3, x[3]);
  } else {
    constexpr auto root_half = static_cast<T>(0.70710678118654752440L);
    transform_four(x[0], x[2], x[4], x[6]);
    transform_four(x[1], x[3], x[5], x[7]);
    const Point<T> eighth = minus_i(x[3], x[3]);
    const Point<T> three_eighths = plus_i(x[7], x[7]);
    wing.put(0, plus(x[0], x[1]));
    wing.put_turned(4, minus(x[0], x[1]));
    wing.put_turned(1, scaled_plus(eighth, root_half, x[2]));
    wing.put_turned(5, scaled_plus(eighth, -root_half, x[2]));
    wing.put_turned(2, minus_i(x[4], x[5]));
    wing.put_turned(6, plus_i(x[4], x[5]));
    wing.put_turned(3, scaled_plus(three_eighths, -root_half, x[6]));
    wing.put_turned(7, scaled_plus(three_eighths, root_half, x[6]));
  }
}

// Inputs j and -j of an odd radix share their cosines and sines, and so do outputs k and -k.

template <int Radix, class T>
HWY_INLINE void odd_butterfly(const Wing<T>& wing, const std::complex<T>* roots) {
  constexpr int half = Radix / 2;
  const Point<T> first = wing.get(0);
  Point<T> total = first;
  Point<T> sums[half];
  Point<T> differences[half];
#pragma GCC unroll 4
  for (int j = 0; j < half; ++j) {
    const Point<T> a = wing.get(j + 1);
    const Point<T> b = wing.get(Radix - 1 - j);
    sums[j] = plus(a, b);
    differences[j] = minus(a, b);
    total = plus(total, sums[j]);
  }
  wing.put(0, total);
#pragma GCC unroll 4
  for (int k = 1; k <= half; ++k) {
    Point<T> cosines = scaled_plus(sums[0], roots[k].real(), first);
    Point<T> sines = scaled(differences[0], roots[k].imag());
#pragma GCC unroll 4
    for (int j = 1; j < half; ++j) {
      const std::complex<T>& root = roots[(j + 1) * k % Radix];
      cosines = scaled_plus(sums[j], root.real(), cosines);
      sines = scaled_plus(differences[j], root.imag(), sines);
    }
    wing.put_turned(k, plus_i(cosines, sines));
    wing.put_turned(Radix - k, minus_i(cosines, sines));
  }
}

/// `spare` has room for `radix` points.
template <class T>
HWY_INLINE void prime_butterfly(const Wing<T>& wing, int64_t radix, const std::complex<T>* roots,
                                T* spare) {
  const int64_t half = radix / 2;
  const Point<T> first = wing.get(0);
  Point<T> total = first;
  for (int64_t j = 0; j < half; ++j) {
    const Point<T> a = wing.get(j + 1);
    const Point<T> b = wing.get(radix - 1 - j);
    store_point(plus(a, b), spare, 2 * j);
    store_point(minus(a, b), spare, (2 * j) + 1);
    total = plus(total, plus(a, b));
  }
  wing.put(0, total);
  // Two values of k share each load. After an odd number, the second repeats the first's outputs.
  for (int64_t k = 1; k <= half; k += 2) {
    const Point<T> zero = splat(std::complex<T>());
    Point<T> cosines[2] = {first, first};
    Point<T> sines[2] = {zero, zero};
    int64_t turns[2] = {0, 0};
    for (int64_t j = 0; j < half; ++j) {
      const Point<T> sum = load_point(spare, 2 * j);
      const Point<T> difference = load_point(spare, (2 * j) + 1);
#pragma GCC unroll 2
      for (int i = 0; i < 2; ++i) {
        turns[i] += k + i;
        turns[i] -= turns[i] >= radix ? radix : 0;
        cosines[i] = scaled_plus(sum, roots[turns[i]].real(), cosines[i]);
        sines[i] = scaled_plus(difference, roots[turns[i]].imag(), sines[i]);
      }
    }
#pragma GCC unroll 2
    for (int i = 0; i < 2; ++i) {
      wing.put_turned(k + i, plus_i(cosines[i], sines[i]));
      wing.put_turned(radix - k - i, minus_i(cosines[i], sines[i]));
    }
  }
}

/// A `Radix` of 0 stands for any odd one.
template <int Radix, class T>
HWY_NOINLINE void run_pass_of(const cpu::fft::Pass<T>& pass, T* block, int64_t length, T* spare) {
  const int64_t radix = Radix == 0 ? pass.radix : Radix;
  const int64_t span = pass.span;
  const int64_t step = span / radix;
  const std::complex<T>* const twiddles = pass.twiddles.data();
  const std::complex<T>* const roots = pass.roots.data();
  for (int64_t run = 0; run < length; run += span) {
    for (int64_t j = 0; j < step; ++j) {
      const Wing<T> wing{block + ((run + j) * point_size<T>), step,
                         j == 0 ? nullptr : twiddles + (j * (radix - 1))};
      if constexpr (Radix == 0) {
        prime_butterfly(wing, radix, roots, spare);
      } else if constexpr (Radix % 2 == 0) {
        even_butterfly<Radix>(wing);
      } else {
        odd_butterfly<Radix>(wing, roots);
      }
    }
  }
}

template <class T>
HWY_INLINE auto pass_loop(int64_t radix) {
  switch (radix) {
    case 2: return &run_pass_of<2, T>;
    case 3: return &run_pass_of<3, T>;
    case 4: return &run_pass_of<4, T>;
    case 5: return &run_pass_of<5, T>;
    case 7: return &run_pass_of<7, T>;
    case 8: return &run_pass_of<8, T>;
    default: return &run_pass_of<0, T>;
  }
}

/// Runs the passes from `first` on, over the points that it spans. A long run is
/// finished part by part, so that each part stays in the cache.
template <class T>
HWY_NOINLINE void run_passes(const cpu::fft::RadixPlan<T>& plan, T* block, T* spare,
                             size_t first = 0) {
  constexpr int64_t cached_points = (int64_t{24} << 10) / (point_size<T> * int64_t{sizeof(T)});
  for (size_t i = first; i < plan.passes.size(); ++i) {
    const int64_t length = plan.passes[first].span;
    const cpu::fft::Pass<T>& pass = plan.passes[i];
    pass_loop<T>(pass.radix)(pass, block, length, spare);
    if (length > cached_points) {
      for (int64_t start = 0; start < length; start += length / pass.radix) {
        run_passes(plan, block + (start * point_size<T>), spare, i + 1);
      }
      return;
    }
  }
}

}  // namespace strata::HWY_NAMESPACE::fourier
HWY_AFTER_NAMESPACE();

#endif
