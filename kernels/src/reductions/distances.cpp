#include "reductions/distances.h"

#include <strata/kernels/copy.h>
#include <strata/kernels/parallel.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "products/matrix_stack.h"
#include "support/safe_range.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reductions/distances.cpp"
#include "simd/simd.h"
// Compiled for each target.
#include "simd/places-inl.h"
#include "simd/vector_math-inl.h"

// Each lane follows one row of `x2`, so points of two or three coordinates fill vectors too.
HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

using cpu::MatrixStack;

/// The orders that have loops of their own.
enum class Order : uint8_t { zero, one, two, infinite, other };

/// The arithmetic of one order. A `gap` is the absolute difference in one coordinate.
template <Order Kind>
struct Norm {
  template <class V>
  HWY_INLINE V fold(V total, V gap) const {
    if constexpr (Kind == Order::zero) {
      return total + hn::IfThenElse(gap > vec::splat(gap, 0), vec::splat(gap, 1), gap);
    } else if constexpr (Kind == Order::one) {
      return total + gap;
    } else if constexpr (Kind == Order::two) {
      return hn::MulAdd(gap, gap, total);
    } else if constexpr (Kind == Order::infinite) {
      return vec::maximum(total, gap);
    } else {
      return total + vec::pow(gap, vec::splat(gap, p));
    }
  }

  template <class V>
  HWY_INLINE V root(V total) const {
    if constexpr (Kind == Order::two) {
      return hn::Sqrt(total);
    } else {
      return vec::pow(total, vec::splat(total, 1 / p));
    }
  }

  /// How fast the distance grows with a gap, where neither is 0.
  template <class V>
  HWY_INLINE V slope(V gap, V distance) const {
    if constexpr (Kind == Order::zero || Kind == Order::one) {
      return vec::splat(gap, p);
    } else if constexpr (Kind == Order::two) {
      return gap / distance;
    } else if constexpr (Kind == Order::infinite) {
      return hn::IfThenElseZero(gap == distance, vec::splat(gap, 1));
    } else {
      return vec::pow(gap / distance, vec::splat(gap, p - 1));
    }
  }

  double p;
};

template <class Visit>
void visit_norm(double p, const Visit& visit) {
  if (p == 0) {
    visit(Norm<Order::zero>{p});
  } else if (p == 1) {
    visit(Norm<Order::one>{p});
  } else if (p == 2) {
    visit(Norm<Order::two>{p});
  } else if (std::isinf(p)) {
    visit(Norm<Order::infinite>{p});
  } else {
    visit(Norm<Order::other>{p});
  }
}

/// One row of `x1`, and the contiguous rows of the transpose of its `x2`.
template <class T>
struct Meeting {
  cpu::Matrix<T> point;
  cpu::Matrix<T> others;
  int64_t depth;
  int64_t count;
};

/// The distance to point `j`, with its gaps in units of the widest, so that their powers are in
/// range.
template <class T>
T rescaled_distance(double p, const Meeting<T>& meeting, int64_t j) {
  const auto gap = [&](int64_t k) {
    return std::abs(double{*meeting.point.at(0, k)} - *meeting.others.at(k, j));
  };
  double unit = 0;
  for (int64_t k = 0; k < meeting.depth; ++k) {
    unit = std::max(unit, gap(k));
  }
  if (unit == 0 || std::isinf(unit)) {
    return static_cast<T>(unit);
  }
  double total = 0;
  for (int64_t k = 0; k < meeting.depth; ++k) {
    total += std::pow(gap(k) / unit, p);
  }
  return static_cast<T>(std::pow(total, 1 / p) * unit);
}

template <class T, Order Kind>
void measure(Norm<Kind> norm, const Meeting<T>& meeting, T* to) {
  const hn::ScalableTag<T> d;
  std::fill_n(to, meeting.count, 0);
  for (int64_t k = 0; k < meeting.depth; ++k) {
    const auto own = hn::Set(d, *meeting.point.at(0, k));
    const T* const others = meeting.others.at(k, 0);
    vec::each_place(d, 0, meeting.count, [=](auto at) HWY_ATTR {
      at.store(norm.fold(at.load(to), hn::Abs(own - at.load(others))), to);
    });
  }
  if constexpr (Kind == Order::two || Kind == Order::other) {
    const auto least = hn::Set(d, cpu::least_safe_sum<T>);
    const auto most = hn::Set(d, std::numeric_limits<T>::max());
    vec::each_place(d, 0, meeting.count, [&](auto at) HWY_ATTR {
      const auto total = at.load(to, least);
      at.store(norm.root(total), to);
      if (const auto is_unsafe = hn::Or(total<least, total> most); !hn::AllFalse(d, is_unsafe)) {
        for (int64_t lane = 0; lane < vec::lanes<decltype(d)>; ++lane) {
          if (const T each = hn::ExtractLane(total, lane);
              !std::isnan(each) && !cpu::in_safe_range(each)) {
            to[at.offset + lane] = rescaled_distance(norm.p, meeting, at.offset + lane);
          }
        }
      }
    });
  }
}

template <class T, Order Kind>
void pull_back(Norm<Kind> norm, const Meeting<T>& meeting, const T* grad, const T* distances,
               T* to) {
  const hn::ScalableTag<T> d;
  const auto zero = hn::Zero(d);
  for (int64_t k = 0; k < meeting.depth; ++k) {
    const auto own = hn::Set(d, *meeting.point.at(0, k));
    const T* const others = meeting.others.at(k, 0);
    auto total = zero;
    vec::each_place(d, 0, meeting.count, [&](auto at) HWY_ATTR {
      const auto difference = own - at.load(others);
      const auto distance = at.load(distances);  // 0 in the spare lanes.
      const auto slope = hn::CopySign(norm.slope(hn::Abs(difference), distance), difference);
      const auto is_flat = hn::Or(difference == zero, distance == zero);
      total = hn::MulAdd(hn::IfThenZeroElse(is_flat, slope), at.load(grad), total);
    });
    to[k] = vec::sum_of_lanes(total);
  }
}

/// The forward pass if `grad` is undefined. `others` is the transpose of `x2`.
template <class T>
void run_as(const Tensor& grad, const Tensor& x1, const Tensor& others, double p,
            const Tensor& distances, const Tensor& out) {
  const MatrixStack left(x1);
  const MatrixStack right(others);
  const T* const g = grad.defined() ? grad.borrowed_data<T>() : nullptr;
  const T* const known = grad.defined() ? distances.borrowed_data<T>() : nullptr;
  T* const to = out.borrowed_data<T>();
  const int64_t depth = right.rows();
  const int64_t count = right.columns();
  const auto run = [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t index = row / left.rows();
      const Meeting<T> meeting{left.matrix<T>(index, row % left.rows()), right.matrix<T>(index),
                               depth, count};
      visit_norm(p, [&](auto norm) HWY_ATTR {
        if (g == nullptr) {
          measure(norm, meeting, to + (row * count));
        } else {
          pull_back(norm, meeting, g + (row * count), known + (row * count), to + (row * depth));
        }
      });
    }
  };
  constexpr int64_t elements_per_thread = 32768;
  parallel_for(x1.numel() / depth, 1 + (elements_per_thread / (depth * count)), run);
}

void distance_rows(const Tensor& grad, const Tensor& x1, const Tensor& others, double p,
                   const Tensor& distances, const Tensor& out) {
  const auto run = out.dtype() == DType::float64 ? run_as<double> : run_as<float>;
  run(grad, x1, others, p, distances, out);
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {
namespace {

HWY_EXPORT(distance_rows);

void run_broadcast(const Tensor& grad, const Tensor& x1, const Tensor& x2, double p,
                   const Tensor& distances, const Tensor& out) {
  if (x1.numel() == 0 || x2.numel() == 0) {
    zero_(out);
    return;
  }
  const auto for_each_result = [&](const Tensor& x) {
    Shape shape = out.sym_sizes();
    std::copy_n(x.sym_sizes().end() - 2, 2, shape.end() - 2);
    return expand(x, shape);
  };
  HWY_DYNAMIC_DISPATCH(distance_rows)(grad, for_each_result(x1),
                                      for_each_result(contiguous(transpose(x2, -2, -1))), p,
                                      distances, out);
}

}  // namespace

void cpu::cdist(const Tensor& x1, const Tensor& x2, double p, const Tensor& out) {
  run_broadcast({}, x1, x2, p, {}, out);
}

void cpu::cdist_backward(const Tensor& grad, const Tensor& x1, const Tensor& x2, double p,
                         const Tensor& distances, Tensor& out) {
  run_broadcast(contiguous(grad), x1, x2, p, contiguous(distances), out);
}

}  // namespace strata
#endif
