#include "reductions/fold.h"

#include <array>
#include <limits>
#include <tuple>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reductions/fold.cpp"
#include "simd/simd.h"
// Compiled for each target.
#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

using cpu::FoldLoops;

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
T fold_run(const T* data, int64_t count) {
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

/// Folds `Rows` rows into `results`, which are thus read and written once for all of them.
template <Combine F, int Rows, class T>
HWY_INLINE void fold_rows_into(const T* data, int64_t row_stride, int64_t width, T* results) {
  using D = hn::ScalableTag<T>;
  const D d;
  const auto fold_vector = [&](int64_t column, auto load) HWY_ATTR {
    auto folded = load(data + column);
#pragma GCC unroll 4
    for (int row = 1; row < Rows; ++row) {
      folded = combine<F>(folded, load(data + (row * row_stride) + column));
    }
    return combine<F>(load(results + column), folded);
  };
  int64_t i = 0;
  for (; i + vec::lanes<D> <= width; i += vec::lanes<D>) {
    hn::StoreU(fold_vector(i, [&](const T* from) HWY_ATTR { return hn::LoadU(d, from); }), d,
               results + i);
  }
  if (const int64_t rest = width - i; rest != 0) {
    const auto load = [&](const T* from) HWY_ATTR { return vec::load_first(d, from, rest); };
    vec::store_first(fold_vector(i, load), d, results + i, rest);
  }
}

template <Combine F, class T>
void fold_columns(const T* data, int64_t rows, int64_t row_stride, int64_t width, T* results) {
  std::copy_n(data, width, results);
  int64_t row = 1;
  for (; row + 4 <= rows; row += 4) {
    fold_rows_into<F, 4>(data + (row * row_stride), row_stride, width, results);
  }
  for (; row < rows; ++row) {
    fold_rows_into<F, 1>(data + (row * row_stride), row_stride, width, results);
  }
}

template <class T>
int64_t find_value(const T* data, int64_t count, T value) {
  using D = hn::ScalableTag<T>;
  const D d;
  const auto wanted = hn::Set(d, value);
  for (int64_t i = 0;; i += vec::lanes<D>) {
    const auto v = i + vec::lanes<D> <= count ? hn::LoadU(d, data + i)
                                              : vec::load_first(d, data + i, count - i);
    if (const intptr_t lane = hn::FindFirstTrue(d, hn::Or(v == wanted, vec::differs(v, v)));
        lane >= 0) {
      return i + lane;
    }
  }
}

/// For sums, maxima and minima.
template <class T>
using LoopsByFold = std::array<FoldLoops<T>, 3>;

template <class T>
constexpr LoopsByFold<T> loops_by_fold = {{
    {fold_run<Combine::add, T>, fold_columns<Combine::add, T>, find_value<T>},
    {fold_run<Combine::max, T>, fold_columns<Combine::max, T>, find_value<T>},
    {fold_run<Combine::min, T>, fold_columns<Combine::min, T>, find_value<T>},
}};

const auto& all_fold_loops() {
  static constexpr std::tuple loops = {loops_by_fold<float>, loops_by_fold<double>,
                                       loops_by_fold<int64_t>};
  return loops;
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

HWY_EXPORT(all_fold_loops);

template <class T>
const cpu::FoldLoops<T>& cpu::fold_loops(Combine how) {
  const auto& loops = HWY_DYNAMIC_DISPATCH(all_fold_loops)();
  const auto& [sums, maxima, minima] = std::get<std::array<FoldLoops<T>, 3>>(loops);
  if (how == Combine::add) {
    return sums;
  }
  return how == Combine::max ? maxima : minima;
}

template const cpu::FoldLoops<float>& cpu::fold_loops(Combine);
template const cpu::FoldLoops<double>& cpu::fold_loops(Combine);
template const cpu::FoldLoops<int64_t>& cpu::fold_loops(Combine);

}  // namespace strata
#endif
