#pragma once

#include <strata/core/allocator.h>
#include <strata/kernels/parallel.h>

#include <algorithm>

#include "fft/loops.h"
#include "support/geometry.h"

namespace strata::cpu::fft {

/// The points that are worth a thread.
inline constexpr int64_t fft_grain = 8192;

/// Aligned and uninitialised.
template <class T>
class FftBuffer {
 public:
  explicit FftBuffer(int64_t count)
      : bytes_(count * sizeof(T)), data_(static_cast<T*>(detail::allocate_buffer(bytes_))) {}
  FftBuffer(const FftBuffer&) = delete;
  FftBuffer& operator=(const FftBuffer&) = delete;
  ~FftBuffer() { detail::free_buffer(data_, bytes_); }

  [[nodiscard]] T* data() const { return data_; }

 private:
  size_t bytes_;
  T* data_;
};

/// Makes `lines` those from number `first` on, of a series that lie `spacing` apart.
template <class T>
void space_evenly(Lines<T>& lines, int64_t first, int64_t spacing) {
  lines.spacing = spacing;
  for (int64_t i = 0; i < lines.count; ++i) {
    lines.starts[i] = (first + i) * spacing;
  }
}

/// Transforms one line at a time, as a matrix: down its columns, and then along its rows. Each step
/// is shared among threads, unless the lines are.
template <class T>
class SplitTransform {
 public:
  explicit SplitTransform(const Plan<T>& plan)
      : plan_(plan),
        loops_(loops<T>()),
        input_(2 * (plan.padded() + 1)),
        output_(2 * (plan.padded() + 1)) {}

  void run(const Line<T>& from, const Line<T>& to, bool is_inverse, T scale) const {
    const Problem& problem = plan_.problem;
    const bool is_plain = !plan_.is_convolution() && !is_inverse;
    const bool reads_directly = is_plain && problem.kind != Kind::to_real && from.is_adjacent();
    if (!reads_directly) {
      gather(from, is_inverse);
    }
    T* const source = reads_directly ? from.data : input_.data();
    if (is_plain && problem.kind != Kind::from_real && to.is_adjacent()) {
      transform_matrix(source, nullptr, output_.data(), to.data, scale);
      return;
    }
    T* result = output_.data();
    transform_matrix(source, nullptr, result, result, 1);
    if (plan_.is_convolution()) {
      result = input_.data();
      transform_matrix(output_.data(), plan_.filter.data(), result, result, 1);
    }
    scatter(result, to, is_inverse, scale);
  }

 private:
  [[nodiscard]] const std::complex<T>* chirp() const {
    return plan_.is_convolution() ? plan_.chirp.data() : nullptr;
  }

  /// An inverse is the conjugate of the forward transform of the conjugate.
  void gather(const Line<T>& from, bool is_inverse) const {
    const Problem& problem = plan_.problem;
    const int64_t inputs = problem.inputs();
    T* const data = input_.data();
    const auto line = Line<T>::adjacent(data);
    if (problem.kind == Kind::to_real && problem.is_packed()) {
      copy(from, line, {}, inputs + 1);
      data[1] = data[0] - data[2 * inputs];
      data[0] += data[2 * inputs];
      mirror(data);
      if (plan_.is_convolution()) {
        copy(line, line, {.factors = chirp()}, inputs);
      }
    } else {
      copy(from, line, {.conjugates_before = is_inverse, .factors = chirp()}, inputs);
      if (problem.kind == Kind::to_real) {
        data[0] = from.data[0] / 2;
        data[1] = 0;
      }
    }
    std::fill(data + (2 * inputs), data + (2 * plan_.padded()), 0);
  }

  void scatter(T* data, const Line<T>& to, bool is_inverse, T scale) const {
    const Problem& problem = plan_.problem;
    const int64_t outputs = problem.outputs();
    const auto line = Line<T>::adjacent(data);
    if (problem.kind == Kind::from_real && problem.is_packed()) {
      if (plan_.is_convolution()) {
        copy(line, line, {.factors = chirp()}, outputs);
      }
      data[2 * outputs] = data[0] - data[1];
      data[0] += data[1];
      data[1] = data[(2 * outputs) + 1] = 0;
      mirror(data);
      copy(line, to, {.scale = scale}, outputs + 1);
    } else {
      copy(line, to, {.factors = chirp(), .conjugates_after = is_inverse, .scale = scale}, outputs);
      if (problem.kind == Kind::from_real) {
        to.data[to.imag] = 0;
      }
    }
  }

  /// Shares whole vectors among the threads, so that their number does not change the rounding.
  template <class Body>
  void for_vectors(int64_t count, const Body& body) const {
    parallel_for(divide_up(count, max_lanes), 4 * fft_grain / max_lanes,
                 [&](int64_t begin, int64_t end) {
                   body(begin * max_lanes, std::min(count, end * max_lanes));
                 });
  }

  void copy(const Line<T>& from, const Line<T>& to, const LineMap<T>& map, int64_t count) const {
    for_vectors(count,
                [&](int64_t begin, int64_t end) { loops_.copy_line(from, to, map, begin, end); });
  }

  void mirror(T* data) const {
    for_vectors(plan_.problem.points() / 2, [&](int64_t begin, int64_t end) {
      loops_.mirror_line(plan_, data, begin + 1, end + 1);
    });
  }

  /// `middle` may be `to`, but not `from`. The first step stores its columns as rows, so that the
  /// second too finds its lines side by side, and leaves the outputs in order.
  void transform_matrix(T* from, const std::complex<T>* factors, T* middle, T* to, T scale) const {
    const int64_t height = plan_.first.length;
    const int64_t width = plan_.second.length;
    transform_columns(plan_.first, width, from, factors, {middle, 2}, 2 * height, 1);
    transform_columns(plan_.second, height, middle, plan_.twiddles.data(), {to, 2 * height}, 2,
                      scale);
  }

  void transform_columns(const RadixPlan<T>& plan, int64_t columns, T* from,
                         const std::complex<T>* factors, const Line<T>& to, int64_t spacing,
                         T scale) const {
    const int64_t lanes = loops_.lanes;
    const auto run_blocks = [&](int64_t begin, int64_t end) {
      const FftBuffer<T> work(loops_.work_size(plan.length));
      Lines<T> source{.line = {from, 2 * columns}, .length = plan.length};
      Lines<T> target{.line = to, .length = plan.length};
      for (int64_t first = begin * lanes; first < end * lanes; first += lanes) {
        source.count = target.count = std::min(lanes, columns - first);
        space_evenly(source, first, 2);
        space_evenly(target, first, spacing);
        loops_.transform_columns(plan, source, factors, target, scale, work.data());
      }
    };
    parallel_for(divide_up(columns, lanes), divide_up(2 * fft_grain, lanes * plan.length),
                 run_blocks);
  }

  const Plan<T>& plan_;
  const Loops<T>& loops_;
  FftBuffer<T> input_;
  FftBuffer<T> output_;
};

}  // namespace strata::cpu::fft
