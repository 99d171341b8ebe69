#include "fft/loops.h"

#include <bit>
#include <cstring>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fft/loops.cpp"
#include "simd/simd.h"
// Then the headers that are compiled for each target.
#include "fft/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE::fourier {
namespace {

using cpu::fft::Kind;
using cpu::fft::max_radix;
using cpu::fft::Plan;

template <class T>
HWY_INLINE Point<T> conjugate(Point<T> x) {
  return {x.re, hn::Neg(x.im)};
}

/// Converts points k and `points - k` between the spectrum of a real signal and that of the packed
/// one. Toward the signal they also change places, so that a forward transform inverts them.
template <class T>
HWY_INLINE void mirror(Kind kind, Point<T> twiddle, Point<T>& low, Point<T>& high) {
  const bool is_forward = kind == Kind::from_real;
  const T weight = is_forward ? 0.5 : 1;
  const Point<T> a = scaled(low, weight);
  const Point<T> b = conjugate(scaled(high, weight));
  const Point<T> even = plus(a, b);
  const Point<T> odd = times(minus(a, b), twiddle);
  if (is_forward) {
    low = plus(even, odd);
    high = conjugate(minus(even, odd));
  } else {
    high = plus(even, odd);
    low = conjugate(minus(even, odd));
  }
}

template <class T>
HWY_NOINLINE void mirror_block(const Plan<T>& plan, T* block) {
  const Kind kind = plan.problem.kind;
  const int64_t points = plan.problem.points();
  const int64_t* const order = kind == Kind::from_real ? plan.order.data() : nullptr;
  const std::complex<T>* const twiddles = plan.mirror_twiddles.data();
  // The first and the last point of the real signal's spectrum are real.
  const Point<T> first = load_point(block, 0);
  if (kind == Kind::from_real) {
    const auto zero = hn::Zero(Full<T>());
    store_point<T>({first.re + first.im, zero}, block, 0);
    store_point<T>({first.re - first.im, zero}, block, points);
  } else {
    const Point<T> last = load_point(block, points);
    store_point<T>({first.re + last.re, first.re - last.re}, block, 0);
  }
  for (int64_t k = 1; k <= points / 2; ++k) {
    const int64_t low_place = order != nullptr ? order[k] : k;
    const int64_t high_place = order != nullptr ? order[points - k] : points - k;
    Point<T> low = load_point(block, low_place);
    Point<T> high = load_point(block, high_place);
    mirror(kind, splat(twiddles[k]), low, high);
    store_point(low, block, low_place);
    store_point(high, block, high_place);
  }
}

/// Point k of `to` is `factors[k]` times point `order[k]` of `from`, or point k without an order.
template <class T>
HWY_NOINLINE void multiply_block(const T* from, const int64_t* order,
                                 const std::complex<T>* factors, int64_t length, T* to) {
  for (int64_t k = 0; k < length; ++k) {
    store_point(times(load_point(from, order != nullptr ? order[k] : k), splat(factors[k])), to, k);
  }
}

template <class T>
void transform_lines(const Plan<T>& plan, const Lines<T>& from, const Lines<T>& to, bool is_inverse,
                     T scale, T* work) {
  const cpu::fft::Problem& problem = plan.problem;
  const int64_t inputs = problem.inputs();
  const int64_t padded = plan.padded();
  T* const block = work + (max_radix * point_size<T>);
  load_block<T>(from, nullptr, block);
  if (problem.kind == Kind::to_real && problem.is_packed()) {
    mirror_block(plan, block);
  } else if (problem.kind == Kind::to_real) {
    store_point<T>({scaled<T>(load_point(block, 0), 0.5).re, hn::Zero(Full<T>())}, block, 0);
  }
  std::memset(block + (inputs * point_size<T>), 0, (padded - inputs) * point_size<T> * sizeof(T));
  if (plan.is_convolution()) {
    T* const other = block + (padded * point_size<T>);
    const int64_t* const order = plan.first.order.data();
    multiply_block<T>(block, nullptr, plan.chirp.data(), inputs, block);
    run_passes(plan.first, block, work);
    multiply_block(block, order, plan.filter.data(), padded, other);
    run_passes(plan.first, other, work);
    multiply_block(other, order, plan.chirp.data(), problem.outputs(), block);
  } else {
    run_passes(plan.first, block, work);
  }
  if (problem.kind == Kind::from_real && problem.is_packed()) {
    mirror_block(plan, block);
  } else if (problem.kind == Kind::from_real) {
    hn::Store(hn::Zero(Full<T>()), Full<T>(), block + lanes<T>);
  }
  store_block(block, is_inverse ? plan.inverse_order.data() : plan.order.data(), scale, to);
}

template <class T>
void transform_columns(const cpu::fft::RadixPlan<T>& plan, const Lines<T>& from,
                       const std::complex<T>* factors, const Lines<T>& to, T scale, T* work) {
  T* const block = work + (max_radix * point_size<T>);
  load_block(from, factors, block);
  run_passes(plan, block, work);
  store_block(block, plan.order.data(), scale, to);
}

template <class T>
void copy_line(const Line<T>& from, const Line<T>& to, const cpu::fft::LineMap<T>& map,
               int64_t begin, int64_t end) {
  const auto before = hn::Set(Full<T>(), map.conjugates_before ? -1 : 1);
  const Point<T> after = splat<T>({map.scale, map.conjugates_after ? -map.scale : map.scale});
  for (int64_t j = begin; j < end; j += lanes<T>) {
    const int64_t count = std::min(lanes<T>, end - j);
    Point<T> x = load_lanes(from, from.data + (j * from.step), count);
    x.im = x.im * before;
    if (map.factors != nullptr) {
      x = times(x, load_lanes(map.factors + j, count));
    }
    store_lanes<T>({x.re * after.re, x.im * after.im}, to, to.data + (j * to.step), count);
  }
}

template <class T>
HWY_INLINE Point<T> reversed(Point<T> x) {
  return {hn::Reverse(Full<T>(), x.re), hn::Reverse(Full<T>(), x.im)};
}

template <class T>
void mirror_line(const Plan<T>& plan, T* data, int64_t begin, int64_t end) {
  static constexpr Line<T> rising;
  static constexpr Line<T> falling{.step = -2};
  const int64_t points = plan.problem.points();
  for (int64_t k = begin; k < end; k += lanes<T>) {
    const int64_t count = std::min(lanes<T>, end - k);
    const bool is_whole = count == lanes<T>;
    const Line<T>& upper = is_whole ? rising : falling;
    T* const top = data + (2 * (points - k - (is_whole ? count - 1 : 0)));
    Point<T> low = load_lanes(rising, data + (2 * k), count);
    Point<T> high = load_lanes(upper, top, count);
    if (is_whole) {
      high = reversed(high);
    }
    mirror(plan.problem.kind, load_lanes(plan.mirror_twiddles.data() + k, count), low, high);
    if (is_whole) {
      high = reversed(high);
    }
    store_lanes(low, rising, data + (2 * k), count);
    store_lanes(high, upper, top, count);
  }
}

template <class T>
constexpr cpu::fft::Loops<T> loops_of{lanes<T>, transform_lines<T>, transform_columns<T>,
                                      copy_line<T>, mirror_line<T>};

}  // namespace
}  // namespace strata::HWY_NAMESPACE::fourier

namespace strata::HWY_NAMESPACE {
namespace {

const cpu::fft::Loops<float>* float_fft_loops() { return &fourier::loops_of<float>; }
const cpu::fft::Loops<double>* double_fft_loops() { return &fourier::loops_of<double>; }

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

HWY_EXPORT(float_fft_loops);
HWY_EXPORT(double_fft_loops);

template <class T>
const cpu::fft::Loops<T>& cpu::fft::loops() {
  if constexpr (std::is_same_v<T, float>) {
    return *HWY_DYNAMIC_DISPATCH(float_fft_loops)();
  } else {
    return *HWY_DYNAMIC_DISPATCH(double_fft_loops)();
  }
}

template const cpu::fft::Loops<float>& cpu::fft::loops();
template const cpu::fft::Loops<double>& cpu::fft::loops();

}  // namespace strata
#endif
