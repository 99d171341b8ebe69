#include "cpu/softmax.h"

#include <algorithm>
#include <limits>

#include "cpu/staging.h"
#include "cpu/sweep.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/softmax.cpp"
#include "cpu/simd.h"
// Compiled for each target.
#include "cpu/places-inl.h"
#include "cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

using cpu::SoftmaxKind;

// A formula is written once, over a *line*: a series of vectors that holds all the elements that
// are normalised together. `each` hands it the place of each vector in turn.

/// One run of adjacent elements.
template <class D>
struct Row {
  using V = hn::Vec<D>;

  template <class F>
  HWY_INLINE void each(const F& visit) const {
    vec::each_place(D(), start, start + length, visit);
  }
  HWY_INLINE V max(const hn::TFromD<D>* x, V lowest) const {
    // Two chains hide half of the latency.
    V even = lowest;
    V odd = lowest;
    int64_t i = start;
    for (; i + (2 * vec::lanes<D>) <= start + length; i += 2 * vec::lanes<D>) {
      even = hn::Max(even, hn::LoadU(D(), x + i));
      odd = hn::Max(odd, hn::LoadU(D(), x + i + vec::lanes<D>));
    }
    vec::each_place(D(), i, start + length,
                    [&](auto at) HWY_ATTR { even = hn::Max(even, at.load(x, lowest)); });
    return hn::MaxOfLanes(D(), hn::Max(even, odd));
  }
  HWY_INLINE V sum(V v) const { return hn::SumOfLanes(D(), v); }

  int64_t start;
  int64_t length;
  int64_t ahead;
};

/// Neighbouring columns, one to a lane.
template <class D>
struct Columns {
  using V = hn::Vec<D>;

  template <class F>
  HWY_INLINE void each(const F& visit) const {
    for (int64_t i = 0; i < length; ++i) {
      visit(vec::PartOfVector<D>{start + (i * stride), width});
    }
  }
  HWY_INLINE V max(const hn::TFromD<D>* x, V lowest) const {
    V peak = lowest;
    each([&](auto at) HWY_ATTR { peak = hn::Max(peak, at.load(x, lowest)); });
    return peak;
  }
  HWY_INLINE V sum(V v) const { return v; }

  int64_t start;
  int64_t length;
  int64_t stride;
  int64_t width;
  static constexpr int64_t ahead = 0;
};

template <class T, class Line>
void forward(SoftmaxKind kind, const Line line, const T* x, T* y) {
  const hn::ScalableTag<T> d;
  const auto lowest = hn::Set(d, -std::numeric_limits<T>::infinity());
  // The maximum may lose a NaN, but the sum below does not.
  const auto peak = line.max(x, lowest);

  auto total = hn::Zero(d);
  line.each([&](auto at) HWY_ATTR {
    at.prefetch(x + line.ahead);
    at.prefetch(y + line.ahead);
    const auto power = vec::exp(at.load(x, lowest) - peak);
    total = total + power;
    at.store(power, y);
  });
  total = line.sum(total);

  if (kind == SoftmaxKind::plain) {
    const auto scale = hn::Set(d, 1) / total;
    line.each([&](auto at) HWY_ATTR { at.store(at.load(y, scale) * scale, y); });
  } else {
    // Adding the logarithm to a large peak first would round it away.
    const auto log_total = vec::log(total);
    line.each([&](auto at) HWY_ATTR { at.store(at.load(x, peak) - peak - log_total, y); });
  }
}

template <class T, class Line>
void backward(SoftmaxKind kind, const Line line, const T* grad, const T* y, T* out) {
  const auto zero = hn::Zero(hn::ScalableTag<T>());
  auto total = zero;
  if (kind == SoftmaxKind::plain) {
    line.each([&](auto at)
                  HWY_ATTR { total = hn::MulAdd(at.load(grad, zero), at.load(y, zero), total); });
    total = line.sum(total);
    line.each([&](auto at)
                  HWY_ATTR { at.store(at.load(y, zero) * (at.load(grad, zero) - total), out); });
  } else {
    line.each([&](auto at) HWY_ATTR { total = total + at.load(grad, zero); });
    total = line.sum(total);
    line.each([&](auto at) HWY_ATTR {
      at.store(hn::NegMulAdd(vec::exp(at.load(y, zero)), total, at.load(grad, zero)), out);
    });
  }
}

/// Calls `visit` on every line of a contiguous tensor like `model`, on several threads.
template <class T, class Visit>
void for_each_line(const Tensor& model, int64_t dim, const Visit& visit) {
  using D = hn::ScalableTag<T>;
  constexpr int64_t elements_per_thread = 8192;
  const int64_t length = model.dim() == 0 ? 1 : model.size(dim);
  const int64_t inner = model.dim() == 0 ? 1 : model.stride(dim);
  const int64_t width = std::min(inner, vec::lanes<D>);
  const int64_t groups = (inner + width - 1) / width;
  const int64_t lines = model.numel() / (length * inner) * groups;
  cpu::sweep(lines, 1 + (elements_per_thread / (length * width)),
             [&](int64_t begin, int64_t end) HWY_ATTR {
               for (int64_t line = begin; line < end; ++line) {
                 if (inner == 1) {
                   visit(Row<D>{line * length, length, vec::lookahead(length, line, lines)});
                 } else {
                   const int64_t column = line % groups * width;
                   visit(Columns<D>{(line / groups * length * inner) + column, length, inner,
                                    std::min(width, inner - column)});
                 }
               }
             });
}

/// The forward pass if `grad` is undefined. The tensors are contiguous, and of one dtype.
template <class T>
void run_as(SoftmaxKind kind, const Tensor& grad, const Tensor& source, int64_t dim,
            const Tensor& out) {
  const T* const g = grad.defined() ? grad.borrowed_data<T>() : nullptr;
  const T* const from = source.borrowed_data<T>();
  T* const to = out.borrowed_data<T>();
  for_each_line<T>(out, dim, [&](const auto& line) HWY_ATTR {
    if (g == nullptr) {
      forward(kind, line, from, to);
    } else {
      backward(kind, line, g, from, to);
    }
  });
}

void softmax_lines(SoftmaxKind kind, const Tensor& grad, const Tensor& source, int64_t dim,
                   const Tensor& out) {
  if (out.dtype() == DType::float64) {
    run_as<double>(kind, grad, source, dim, out);
  } else {
    run_as<float>(kind, grad, source, dim, out);
  }
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {
namespace {

HWY_EXPORT(softmax_lines);

void run_staged(cpu::SoftmaxKind kind, const Tensor& grad, const Tensor& source, int64_t dim,
                const Tensor& out) {
  if (out.numel() == 0) {
    return;
  }
  cpu::visit_floating_accumulator(source.dtype(), [&]<class T>(std::type_identity<T>) {
    cpu::fill_staged<T>(out, [&](const Tensor& stage) {
      HWY_DYNAMIC_DISPATCH(softmax_lines)(kind,
                                          grad.defined() ? cpu::staged_contiguous<T>(grad) : grad,
                                          cpu::staged_contiguous<T>(source), dim, stage);
    });
  });
}

}  // namespace

void cpu::softmax(SoftmaxKind kind, const Tensor& self, int64_t dim, const Tensor& out) {
  run_staged(kind, {}, self, dim, out);
}

void cpu::softmax_backward(SoftmaxKind kind, const Tensor& grad, const Tensor& output, int64_t dim,
                           const Tensor& out) {
  run_staged(kind, grad, output, dim, out);
}

}  // namespace strata
#endif
