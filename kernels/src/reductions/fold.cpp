#include "reductions/fold.h"

#include <array>
#include <tuple>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reductions/fold.cpp"
#include "simd/simd.h"
// Compiled for each target.
#include "reductions/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

using cpu::FoldLoops;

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
