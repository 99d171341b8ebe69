#include "fused/tile_folds.h"

#include <algorithm>
#include <array>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/tile_folds.cpp"
#include "simd/simd.h"
// Compiled for each target.
#include "reductions/fold-inl.h"
#include "simd/places-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

using cpu::FoldBlock;

/// A long sum is accurate because it is made of short ones.
constexpr int64_t longest_run = 4096;
constexpr int64_t most_lines = 128;

template <Combine F, class T>
// NOLINTNEXTLINE(modernize-avoid-c-style-cast): it takes the substituted `F` for one.
constexpr bool is_float_sum = F == Combine::add && std::is_same_v<T, float>;

template <Combine F, class T>
using Total = std::conditional_t<is_float_sum<F, T>, double, T>;

template <Combine F, class T>
HWY_INLINE T combine_one(T a, T b) {
  const hn::CappedTag<T, 1> d;
  return hn::GetLane(combine<F>(hn::Set(d, a), hn::Set(d, b)));
}

/// A float sum may overflow on its way where the whole sum, or the mean, does not.
HWY_NOINLINE double wide_sum(const float* data, int64_t count, int64_t stride) {
  double total = 0;
  for (int64_t i = 0; i < count; ++i) {
    total += data[i * stride];
  }
  return total;
}

template <Combine F, bool Accumulates, class T>
HWY_INLINE void deliver(const FoldBlock& block, int64_t index, Total<F, T> total) {
  if constexpr (Accumulates) {
    Total<F, T>& out = static_cast<Total<F, T>*>(block.out)[index];
    out = combine_one<F>(out, total);
  } else if constexpr (F == Combine::add && std::is_floating_point_v<T>) {
    static_cast<T*>(block.out)[index] =
        static_cast<T>(block.divisor == 1 ? total : total / block.divisor);
  } else {
    static_cast<T*>(block.out)[index] = total;
  }
}

template <Combine F, bool Accumulates, class T>
void fold_along(const FoldBlock& block) {
  for (int64_t line = 0; line < block.lines; ++line) {
    const T* const data = static_cast<const T*>(block.data) + (line * block.line_stride);
    Total<F, T> total = fold_run<F>(data, std::min(block.length, longest_run));
    for (int64_t i = longest_run; i < block.length; i += longest_run) {
      total = combine_one<F, Total<F, T>>(
          total, fold_run<F>(data + i, std::min(block.length - i, longest_run)));
    }
    if constexpr (is_float_sum<F, T>) {
      total = std::isfinite(total) ? total : wide_sum(data, block.length, 1);
    }
    deliver<F, Accumulates, T>(block, line, total);
  }
}

/// Folds the lines at one place.
template <Combine F, class T, class Place>
HWY_INLINE auto fold_lines(const FoldBlock& block, Place at) {
  const T* const data = static_cast<const T*>(block.data);
  const auto line = [&](int64_t index)
                        HWY_ATTR { return at.load(data + (index * block.line_stride)); };
  auto total = line(0);
  if (block.lines <= 4) {
    for (int64_t i = 1; i < block.lines; ++i) {
      total = combine<F>(total, line(i));
    }
    return total;
  }
  for (int64_t first = 1; first < block.lines; first += most_lines) {
    const int64_t end = std::min(first + most_lines, block.lines);
    auto part = line(first);
    int64_t i = first + 1;
    for (; i + 4 <= end; i += 4) {
      part = combine<F>(
          part, combine<F>(combine<F>(line(i), line(i + 1)), combine<F>(line(i + 2), line(i + 3))));
    }
    for (; i < end; ++i) {
      part = combine<F>(part, line(i));
    }
    total = combine<F>(total, part);
  }
  return total;
}

HWY_INLINE void add_to_totals(const float* terms, double* totals, int64_t count) {
  const hn::ScalableTag<double> wide;
  constexpr int64_t lanes = vec::lanes<decltype(wide)>;
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const auto some = hn::LoadU(hn::Rebind<float, decltype(wide)>(), terms + i);
    hn::StoreU(hn::LoadU(wide, totals + i) + hn::PromoteTo(wide, some), wide, totals + i);
  }
  for (; i < count; ++i) {
    totals[i] += terms[i];
  }
}

template <Combine F, bool Accumulates, class T>
void fold_across(const FoldBlock& given) {
  const FoldBlock block = given;  // So that no store seems to change it.
  using D = hn::ScalableTag<T>;
  const D d;
  T* const out = static_cast<T*>(block.out);
  if constexpr (is_float_sum<F, T> && Accumulates) {
    if (block.lines == 1) {
      add_to_totals(static_cast<const float*>(block.data), static_cast<double*>(block.out),
                    block.length);
      return;
    }
  }
  vec::each_place(d, 0, block.length, [&](auto at) HWY_ATTR {
    auto total = fold_lines<F, T>(block, at);
    if constexpr (is_float_sum<F, T>) {
      const int64_t count = std::min(vec::lanes<D>, block.length - at.offset);
      // NOLINTNEXTLINE(misc-redundant-expression): infinities and NaN give NaN.
      if (block.lines > 1 && !hn::AllTrue(d, total - total == hn::Zero(d))) [[unlikely]] {
        for (int64_t i = at.offset; i < at.offset + count; ++i) {
          deliver<F, Accumulates, T>(
              block, i,
              wide_sum(static_cast<const T*>(block.data) + i, block.lines, block.line_stride));
        }
        return;
      }
      if constexpr (Accumulates) {
        HWY_ALIGN std::array<float, vec::lanes<D>> lanes;
        hn::Store(total, d, lanes.data());
        add_to_totals(lanes.data(), static_cast<double*>(block.out) + at.offset, count);
        return;
      }
    }
    if constexpr (Accumulates) {
      total = combine<F>(at.load(out), total);
    } else if constexpr (F == Combine::add && std::is_floating_point_v<T>) {
      total = block.divisor == 1 ? total : total / vec::splat(total, block.divisor);
    }
    at.store(total, out);
  });
}

template <Combine F, class T>
cpu::FoldFunction fold_of(const cpu::FoldKind& kind) {
  if (kind.is_across) {
    return kind.accumulates ? fold_across<F, true, T> : fold_across<F, false, T>;
  }
  return kind.accumulates ? fold_along<F, true, T> : fold_along<F, false, T>;
}

template <class T>
cpu::FoldFunction fold_on(const cpu::FoldKind& kind) {
  if (kind.combine == Combine::add) {
    return fold_of<Combine::add, T>(kind);
  }
  return kind.combine == Combine::max ? fold_of<Combine::max, T>(kind)
                                      : fold_of<Combine::min, T>(kind);
}

cpu::FoldFunction choose_fold(const cpu::FoldKind& kind) {
  if (kind.dtype == DType::float32) {
    return fold_on<float>(kind);
  }
  return kind.dtype == DType::float64 ? fold_on<double>(kind) : fold_on<int64_t>(kind);
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

HWY_EXPORT(choose_fold);

cpu::FoldFunction cpu::fold_function(const FoldKind& kind) {
  return HWY_DYNAMIC_DISPATCH(choose_fold)(kind);
}

}  // namespace strata
#endif
