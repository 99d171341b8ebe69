#include "normalization/standardize.h"

#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/parallel.h>
#include <strata/kernels/reductions.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <span>

#include "support/safe_range.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "normalization/standardize.cpp"
#include "simd/simd.h"
// Compiled for each target.
#include "simd/places-inl.h"

// A *row* is one group of one example: `channels` runs of `positions` elements. Vectors lie along
// the positions, or along the channels where each has only one.
HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

constexpr int64_t elements_per_thread = 8192;

struct Sizes {
  explicit Sizes(const Tensor& input)
      : examples(input.size(0)),
        groups(input.size(1)),
        channels(input.size(2)),
        positions(input.size(3)),
        length(channels * positions) {}

  int64_t examples;
  int64_t groups;
  int64_t channels;
  int64_t positions;
  int64_t length;
};

struct Sums {
  double first = 0;
  double second = 0;
};

/// Two sums over `count` elements. `step(place, first, second)` adds to the two vectors.
template <class T, class Step>
HWY_INLINE Sums two_sums(int64_t count, const Step& step) {
  using D = hn::ScalableTag<T>;
  constexpr int64_t lanes = vec::lanes<D>;
  constexpr int64_t stretch = 128 * lanes;  // Short sums keep the rounding small.
  Sums sums;
  for (int64_t i = 0; i < count;) {
    const int64_t end = std::min(count, i + stretch);
    // Two chains of additions hide half of their latency.
    auto first = hn::Zero(D());
    auto second = first;
    auto odd_first = first;
    auto odd_second = first;
    for (; i + (2 * lanes) <= end; i += 2 * lanes) {
      step(vec::WholeVector<D>{i}, first, second);
      step(vec::WholeVector<D>{i + lanes}, odd_first, odd_second);
    }
    vec::each_place(D(), i, end, [&](auto at) HWY_ATTR { step(at, first, second); });
    sums.first += vec::sum_of_lanes(first + odd_first);
    sums.second += vec::sum_of_lanes(second + odd_second);
    i = end;
  }
  return sums;
}

/// Calls `visit(place, per_channel)` all over a row. `per_channel(values)` gives the vector of that
/// place from an array with one value for each channel.
template <class T, class Visit>
HWY_INLINE void each_with_channel(const Sizes& sizes, const Visit& visit) {
  const hn::ScalableTag<T> d;
  if (sizes.positions == 1) {
    vec::each_place(d, 0, sizes.channels, [&](auto at) HWY_ATTR {
      visit(at, [at](const T* values) HWY_ATTR { return at.load(values); });
    });
    return;
  }
  for (int64_t c = 0; c < sizes.channels; ++c) {
    vec::each_place(d, c * sizes.positions, (c + 1) * sizes.positions, [&](auto at) HWY_ATTR {
      visit(at, [d, c](const T* values) HWY_ATTR { return hn::Set(d, values[c]); });
    });
  }
}

/// The statistics of a row. The mean is rounded, which matters when it is large beside the spread,
/// so `residue` is what centring leaves of it.
template <class T>
struct Moments {
  T rough;
  T residue;
  T rstd;
};

/// For a row whose sums `T` has no room for. A long double holds the square of any double.
template <class T>
Moments<T> extended_moments(std::span<const T> row, bool centres, double eps) {
  const auto count = static_cast<long double>(row.size());
  const long double mean = centres ? std::accumulate(row.begin(), row.end(), 0.0L) / count : 0;
  long double squares = 0;
  for (const T x : row) {
    squares += (x - mean) * (x - mean);
  }
  const auto rough = static_cast<T>(mean);
  return {rough, static_cast<T>(mean - rough),
          static_cast<T>(1 / std::sqrt((squares / count) + eps))};
}

template <class T>
struct Forward {
  /// Empty if the sums are out of range.
  HWY_INLINE std::optional<Moments<T>> moments_of(const T* x, const T* upcoming) const {
    const auto count = static_cast<double>(sizes.length);
    const auto add = [x](auto at, auto& total, auto& /*unused*/)
                         HWY_ATTR { total = total + at.load(x); };
    const T rough = centres ? static_cast<T>(two_sums<T>(sizes.length, add).first / count) : 0;
    const auto centre = hn::Set(hn::ScalableTag<T>(), rough);
    const Sums sums = two_sums<T>(sizes.length, [&](auto at, auto& total, auto& squares) HWY_ATTR {
      at.prefetch(upcoming);
      const auto deviation = at.load(x, centre) - centre;
      total = total + deviation;
      squares = hn::MulAdd(deviation, deviation, squares);
    });
    const double residue = centres ? sums.first / count : 0;
    const double padded = std::max((sums.second / count) - (residue * residue), 0.0) + eps;
    if (!cpu::in_safe_range(static_cast<T>(padded))) [[unlikely]] {
      return std::nullopt;
    }
    return Moments<T>{rough, static_cast<T>(residue), static_cast<T>(1 / std::sqrt(padded))};
  }

  HWY_NOINLINE void run_row(int64_t row) const {
    const int64_t start = row * sizes.length;
    const int64_t ahead = vec::lookahead(sizes.length, row, sizes.examples * sizes.groups);
    if (const auto moments = moments_of(input + start, out + start + ahead)) [[likely]] {
      write_row(row, *moments, ahead);
    } else {
      run_extended_row(row);
    }
  }

  // Kept apart: a call between the loops of `run_row` makes GCC hold one of their sums in memory.
  HWY_NOINLINE void run_extended_row(int64_t row) const {
    const std::span x(input + (row * sizes.length), static_cast<size_t>(sizes.length));
    write_row(row, extended_moments(x, centres, eps), 0);
  }

  HWY_INLINE void write_row(int64_t row, const Moments<T>& moments, int64_t ahead) const {
    const hn::ScalableTag<T> d;
    const T* const x = input + (row * sizes.length);
    T* const y = out + (row * sizes.length);
    mean[row] = std::isinf(moments.rough) ? moments.rough : moments.rough + moments.residue;
    rstd[row] = moments.rstd;
    const auto centre = hn::Set(d, moments.rough);
    const auto rest = hn::Set(d, moments.residue);
    const auto scale = hn::Set(d, rstd[row]);
    const T* const w = weight + (row % sizes.groups * sizes.channels);
    const T* const b = bias + (row % sizes.groups * sizes.channels);
    each_with_channel<T>(sizes, [=](auto at, auto per_channel) HWY_ATTR {
      at.prefetch(x + ahead);
      const auto standard = (at.load(x) - centre - rest) * scale;
      at.store(hn::MulAdd(standard, per_channel(w), per_channel(b)), y);
    });
  }

  Sizes sizes;
  bool centres;
  double eps;
  const T* input;
  const T* weight;
  const T* bias;
  T* out;
  T* mean;
  T* rstd;
};

template <class T>
struct Backward {
  /// Also adds the row's share to `of_weight` and `of_bias`, which start at its group.
  HWY_NOINLINE void run_row(int64_t row, T* of_weight, T* of_bias) const {
    const hn::ScalableTag<T> d;
    const T* const x = input + (row * sizes.length);
    const T* const g = grad + (row * sizes.length);
    const T* const w = weight + (row % sizes.groups * sizes.channels);
    const auto centre = hn::Set(d, mean[row]);
    const auto scale = hn::Set(d, rstd[row]);
    const auto standard = [=](auto at, const T* from)
                              HWY_ATTR { return (at.load(from, centre) - centre) * scale; };
    // Of the weighted gradient, and of its product with the standardized input.
    Sums sums;
    if (sizes.positions == 1) {
      sums = two_sums<T>(sizes.length, [=](auto at, auto& total, auto& products) HWY_ATTR {
        const auto incoming = at.load(g);
        const auto product = incoming * standard(at, x);
        total = hn::MulAdd(incoming, at.load(w), total);
        products = hn::MulAdd(product, at.load(w), products);
        at.store(at.load(of_bias) + incoming, of_bias);
        at.store(at.load(of_weight) + product, of_weight);
      });
    } else {
      for (int64_t c = 0; c < sizes.channels; ++c) {
        const int64_t start = c * sizes.positions;
        const Sums own =
            two_sums<T>(sizes.positions, [=](auto at, auto& total, auto& products) HWY_ATTR {
              total = total + at.load(g + start);
              products = hn::MulAdd(at.load(g + start), standard(at, x + start), products);
            });
        of_bias[c] += static_cast<T>(own.first);
        of_weight[c] += static_cast<T>(own.second);
        sums = {sums.first + (own.first * w[c]), sums.second + (own.second * w[c])};
      }
    }

    const double r = rstd[row];
    const auto share = [&](double total) HWY_ATTR {
      return hn::Set(d, static_cast<T>(total / static_cast<double>(sizes.length)));
    };
    const auto via_mean = share(centres ? grad_mean[row] - (r * sums.first) : 0);
    const auto via_rstd = share(r * (sums.second + (grad_rstd[row] * r)));
    T* const to = of_input + (row * sizes.length);
    each_with_channel<T>(sizes, [=](auto at, auto per_channel) HWY_ATTR {
      const auto direct = hn::MulAdd(at.load(g) * per_channel(w), scale, via_mean);
      at.store(hn::NegMulAdd(standard(at, x), via_rstd, direct), to);
    });
  }

  Sizes sizes;
  bool centres;
  const T* grad;
  const T* grad_mean;
  const T* grad_rstd;
  const T* input;
  const T* mean;
  const T* rstd;
  const T* weight;
  T* of_input;
};

/// Holds contiguous forms of tensors while a loop reads them.
template <class T>
class Operands {
 public:
  const T* read(const Tensor& x) {
    return held_.emplace_back(contiguous(x)).template borrowed_data<T>();
  }

  /// A weight or a bias, with `neutral` everywhere if it is undefined.
  const T* read_or(const Tensor& x, const Sizes& sizes, int neutral) {
    return read(x.defined() ? x : full({sizes.groups, sizes.channels}, neutral, dtype_of<T>));
  }

 private:
  SmallVector<Tensor, 8> held_;
};

template <class T>
void forward_as(const Tensor& input, const Tensor& weight, const Tensor& bias, bool centres,
                double eps, const Tensor& out, const Tensor& mean, const Tensor& rstd) {
  const Sizes sizes(input);
  Operands<T> in;
  const Forward<T> task{sizes,
                        centres,
                        eps,
                        in.read(input),
                        in.read_or(weight, sizes, 1),
                        in.read_or(bias, sizes, 0),
                        out.borrowed_data<T>(),
                        mean.borrowed_data<T>(),
                        rstd.borrowed_data<T>()};
  parallel_for(mean.numel(), 1 + (elements_per_thread / sizes.length),
               [&](int64_t begin, int64_t end) HWY_ATTR {
                 for (int64_t row = begin; row < end; ++row) {
                   task.run_row(row);
                 }
               });
}

template <class T>
void backward_as(const Tensor& grad, const Tensor& grad_mean, const Tensor& grad_rstd,
                 const Tensor& input, const Tensor& mean, const Tensor& rstd, const Tensor& weight,
                 bool centres, const Tensor& of_input, const Tensor& of_weight,
                 const Tensor& of_bias) {
  const Sizes sizes(input);
  Operands<T> in;
  const Backward<T> task{sizes,
                         centres,
                         in.read(grad),
                         in.read(grad_mean),
                         in.read(grad_rstd),
                         in.read(input),
                         in.read(mean),
                         in.read(rstd),
                         in.read_or(weight, sizes, 1),
                         of_input.borrowed_data<T>()};
  // Each block of examples has its own sums for the parameters, so they do not depend on how the
  // threads share the work.
  const int64_t block = std::max<int64_t>(32 / sizes.positions, 1);
  const int64_t blocks = (sizes.examples + block - 1) / block;
  const auto room = [&](const Tensor& total) {
    return blocks == 1 ? zero_(total)
                       : zeros({blocks, sizes.groups, sizes.channels, 1}, dtype_of<T>);
  };
  const Tensor weight_sums = room(of_weight);
  const Tensor bias_sums = room(of_bias);
  T* const to_weight = weight_sums.borrowed_data<T>();
  T* const to_bias = bias_sums.borrowed_data<T>();
  parallel_for(blocks * sizes.groups, 1 + (elements_per_thread / sizes.length / block),
               [&](int64_t begin, int64_t end) HWY_ATTR {
                 for (int64_t item = begin; item < end; ++item) {
                   const int64_t first = item / sizes.groups * block;
                   for (int64_t n = first; n < std::min(first + block, sizes.examples); ++n) {
                     task.run_row((n * sizes.groups) + (item % sizes.groups),
                                  to_weight + (item * sizes.channels),
                                  to_bias + (item * sizes.channels));
                   }
                 }
               });
  if (blocks != 1) {
    copy_(of_weight, sum(weight_sums, 0));
    copy_(of_bias, sum(bias_sums, 0));
  }
}

void forward_rows(const Tensor& input, const Tensor& weight, const Tensor& bias, bool centres,
                  double eps, const Tensor& out, const Tensor& mean, const Tensor& rstd) {
  const auto run = input.dtype() == DType::float64 ? forward_as<double> : forward_as<float>;
  run(input, weight, bias, centres, eps, out, mean, rstd);
}

void backward_rows(const Tensor& grad, const Tensor& grad_mean, const Tensor& grad_rstd,
                   const Tensor& input, const Tensor& mean, const Tensor& rstd,
                   const Tensor& weight, bool centres, const Tensor& of_input,
                   const Tensor& of_weight, const Tensor& of_bias) {
  const auto run = input.dtype() == DType::float64 ? backward_as<double> : backward_as<float>;
  run(grad, grad_mean, grad_rstd, input, mean, rstd, weight, centres, of_input, of_weight, of_bias);
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

HWY_EXPORT(forward_rows);
HWY_EXPORT(backward_rows);

void cpu::standardize(const Tensor& input, const Tensor& weight, const Tensor& bias, bool centres,
                      double eps, const Tensor& out, const Tensor& mean, const Tensor& rstd) {
  if (input.numel() == 0) {  // What ATen gives for rows of no elements.
    zero_(mean);
    fill_(rstd, std::numeric_limits<double>::quiet_NaN());
    return;
  }
  HWY_DYNAMIC_DISPATCH(forward_rows)(input, weight, bias, centres, eps, out, mean, rstd);
}

void cpu::standardize_backward(const Tensor& grad, const Tensor& grad_mean, const Tensor& grad_rstd,
                               const Tensor& input, const Tensor& mean, const Tensor& rstd,
                               const Tensor& weight, bool centres, const Tensor& of_input,
                               const Tensor& of_weight, const Tensor& of_bias) {
  if (input.numel() == 0) {
    zero_(of_weight);
    zero_(of_bias);
    return;
  }
  HWY_DYNAMIC_DISPATCH(backward_rows)(grad, grad_mean, grad_rstd, input, mean, rstd, weight,
                                      centres, of_input, of_weight, of_bias);
}

}  // namespace strata
#endif
