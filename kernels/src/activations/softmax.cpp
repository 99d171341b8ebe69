#include "activations/softmax.h"

#include <strata/kernels/parallel.h>

#include <algorithm>
#include <limits>

#include "support/staging.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "activations/softmax.cpp"
#include "simd/simd.h"
// Compiled for each target.
#include "simd/places-inl.h"
#include "simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

using cpu::SoftmaxKind;

// A formula is written once, over a *line*: a series of vectors that holds all the elements that
// are normalised together. `each` hands it the place of each vector in turn.

/// How many vectors are added up plainly.
constexpr int64_t stretch = 128;

/// One run of adjacent elements.
template <class D>
struct Row {
  using V = hn::Vec<D>;

  template <class F>
  HWY_INLINE void each(const F& visit) const {
    vec::each_place(D(), start, start + length, visit);
  }

  /// At most `stretch` vectors, from element `first` on.
  [[nodiscard]] Row part(int64_t first) const {
    return {start + first, std::min(stretch * vec::lanes<D>, length - first), ahead};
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

  [[nodiscard]] Columns part(int64_t first) const {
    return {start + (first * stride), std::min(stretch, length - first), stride, width};
  }

  int64_t start;
  int64_t length;
  int64_t stride;
  int64_t width;
  static constexpr int64_t ahead = 0;
};

/// The sum of `term(place)` over a line. Stretches are joined by Kahan's summation, since a plain
/// sum drifts as it grows, and stalls at 2^24 terms.
template <class Line, class Term>
HWY_INLINE auto sum_over(const Line& line, const Term& term) {
  const auto zero = hn::Zero(hn::DFromV<typename Line::V>());
  auto total = zero;
  auto lost = zero;
  for (int64_t first = 0; first < line.length;) {
    const Line part = line.part(first);
    auto added = lost;
    part.each([&](auto at) HWY_ATTR { added = added + term(at); });
    const auto before = total;
    total = before + added;
    lost = hn::IfThenElseZero(hn::IsFinite(total), added - (total - before));
    first += part.length;
  }
  return line.sum(total);
}

template <class T, class Line>
void forward(SoftmaxKind kind, const Line line, const T* x, T* y) {
  const hn::ScalableTag<T> d;
  const auto one = hn::Set(d, 1);
  const auto lowest = hn::Set(d, -std::numeric_limits<T>::infinity());
  // The maximum may lose a NaN, but the sums below do not.
  const auto peak = line.max(x, lowest);
  const auto shifted = [&](auto at) HWY_ATTR {
    at.prefetch(x + line.ahead);
    at.prefetch(y + line.ahead);
    return at.load(x, lowest) - peak;
  };
  if (kind == SoftmaxKind::plain) {
    const auto scale = one / sum_over(line, [&](auto at) HWY_ATTR {
                         const auto power = vec::exp(shifted(at));
                         at.store(power, y);
                         return power;
                       });
    line.each([&](auto at) HWY_ATTR { at.store(at.load(y, scale) * scale, y); });
    return;
  }
  // The peak's own power, 1, would round away the others, which are all there is to the loss of a
  // confident prediction. So each lane leaves out the first peak that it meets.
  auto left_out = hn::Zero(d);
  const auto rest = sum_over(line, [&](auto at) HWY_ATTR {
    const auto gap = shifted(at);
    const auto is_first = hn::And(gap == hn::Zero(d), left_out == hn::Zero(d));
    left_out = hn::IfThenElse(is_first, one, left_out);
    return hn::IfThenZeroElse(is_first, vec::exp(gap));
  });
  // Adding the logarithm to a large peak first would round it away.
  const auto log_total = vec::log1p(rest + (line.sum(left_out) - one));
  line.each([&](auto at) HWY_ATTR { at.store(at.load(x, peak) - peak - log_total, y); });
}

template <class T, class Line>
void backward(SoftmaxKind kind, const Line line, const T* grad, const T* y, T* out) {
  const hn::ScalableTag<T> d;
  const auto zero = hn::Zero(d);
  if (kind == SoftmaxKind::plain) {
    const auto total =
        sum_over(line, [&](auto at) HWY_ATTR { return at.load(grad, zero) * at.load(y, zero); });
    line.each([&](auto at)
                  HWY_ATTR { at.store(at.load(y, zero) * (at.load(grad, zero) - total), out); });
    return;
  }
  const auto total = sum_over(line, [&](auto at) HWY_ATTR { return at.load(grad, zero); });
  const auto likely = hn::Set(d, -0.125);
  line.each([&](auto at) HWY_ATTR {
    const auto log_p = at.load(y, likely);
    const auto own = at.load(grad, zero);
    auto result = hn::NegMulAdd(vec::exp(log_p), total, own);
    // A probability near 1 has rounded away how far from 1 it is.
    if (const auto is_likely = log_p > likely; !hn::AllFalse(d, is_likely)) {
      result =
          hn::IfThenElse(is_likely, hn::NegMulAdd(vec::expm1(log_p), total, own - total), result);
    }
    at.store(result, out);
  });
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
  parallel_for(lines, 1 + (elements_per_thread / (length * width)),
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
