// Shares the lines of a transform among lanes and threads.
#include "fft/transform.h"

#include <strata/core/allocator.h>
#include <strata/kernels/parallel.h>

#include <algorithm>

#include "fft/loops.h"
#include "support/geometry.h"

namespace strata::cpu::fft {
namespace {

/// The points that are worth a thread.
constexpr int64_t fft_grain = 8192;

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
      Lines<T> source{.line = {from, 2 * columns}, .length = plan.length, .spacing = 2};
      Lines<T> target{.line = to, .length = plan.length, .spacing = spacing};
      for (int64_t first = begin * lanes; first < end * lanes; first += lanes) {
        source.count = target.count = std::min(lanes, columns - first);
        source.starts[0] = 2 * first;
        for (int64_t i = 0; i < target.count; ++i) {
          target.starts[i] = (first + i) * spacing;
        }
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

/// All the lines of a transform. Operand 0 of `axes` is `from` and 1 is `to`, in real numbers.
template <class T>
struct LineSet {
  Lines<T> from;
  Lines<T> to;
  Axes axes;
  bool is_inverse;
  T scale;
};

template <class T>
void find_spacing(Lines<T>& lines) {
  lines.spacing = lines.count > 1 ? lines.starts[1] - lines.starts[0] : 0;
  for (int64_t i = 2; i < lines.count; ++i) {
    lines.spacing = lines.starts[i] - lines.starts[i - 1] == lines.spacing ? lines.spacing : 0;
  }
}

template <class T>
void transform_in_lanes(const Plan<T>& plan, const LineSet<T>& all) {
  const Loops<T>& loop = loops<T>();
  const int64_t count = count_positions(all.axes);
  const int64_t points = (plan.padded() * (plan.is_convolution() ? 2 : 1)) + 1;
  const auto run_blocks = [&](int64_t begin, int64_t end) {
    const FftBuffer<T> work(loop.work_size(points));
    Lines<T> from = all.from;
    Lines<T> to = all.to;
    Odometer position(all.axes, begin * loop.lanes);
    for (int64_t block = begin; block < end; ++block) {
      from.count = to.count = std::min(loop.lanes, count - (block * loop.lanes));
      for (int64_t i = 0; i < from.count; ++i, position.advance()) {
        from.starts[i] = position.offsets()[0];
        to.starts[i] = position.offsets()[1];
      }
      find_spacing(from);
      find_spacing(to);
      loop.transform_lines(plan, from, to, all.is_inverse, all.scale, work.data());
    }
  };
  parallel_for(divide_up(count, loop.lanes), divide_up(fft_grain, loop.lanes * points), run_blocks);
}

template <class T>
void transform_split(const Plan<T>& plan, const LineSet<T>& all) {
  const int64_t count = count_positions(all.axes);
  const auto run_lines = [&](int64_t begin, int64_t end) {
    const SplitTransform<T> split(plan);
    Odometer position(all.axes, begin);
    for (int64_t i = begin; i < end; ++i, position.advance()) {
      Line<T> from = all.from.line;
      Line<T> to = all.to.line;
      from.data += position.offsets()[0];
      to.data += position.offsets()[1];
      split.run(from, to, all.is_inverse, all.scale);
    }
  };
  const int64_t threads = num_threads();
  if (count < 4 * threads && plan.padded() >= 2 * fft_grain * threads) {
    run_lines(0, count);
  } else {
    parallel_for(count, divide_up(fft_grain, plan.padded()), run_lines);
  }
}

/// A lane for each line is quickest while there are lines to fill a vector, and their block fits
/// the second cache. Lines that lie side by side gain more by it, as they share lines of the cache.
template <class T>
bool should_split(const Problem& problem, const LineSet<T>& all) {
  const int64_t points =
      problem.is_smooth() ? problem.points() : 2 * (problem.inputs() + problem.outputs());
  const int64_t lanes = loops<T>().lanes;
  const int64_t count = count_positions(all.axes);
  const int64_t bytes = points * lanes * int64_t{2 * sizeof(T)};
  if (points < 128) {
    return false;
  }
  if (count > 1 && count >= lanes && all.to.line.step > 2) {
    return bytes > int64_t{8} << 20;
  }
  return bytes > int64_t{512} << 10 || (2 * count < lanes && points > 64 * count);
}

template <class T>
Lines<T> lines_of(const Tensor& x, int64_t dim, const Problem& problem) {
  T* const data = reinterpret_cast<T*>(x.borrowed_raw_data());
  const int64_t stride = x.size(dim) == 1 ? 1 : x.stride(dim);
  if (is_complex(x.dtype())) {
    const bool is_half = problem.kind != Kind::complex;
    return {{data, 2 * stride}, is_half ? (problem.length / 2) + 1 : problem.length};
  }
  return {problem.is_packed() ? Line<T>{data, 2 * stride, stride} : Line<T>{data, stride, 0, true},
          problem.points()};
}

template <class T>
void transform_as(const Transform& how, const Tensor& from, const Tensor& to) {
  Problem problem;
  problem.kind = how.kind;
  problem.length = (how.kind == Kind::to_real ? to : from).size(how.dim);
  // A real signal of odd length is twice the real part of the inverse of half its spectrum, in
  // which the first number counts half.
  const bool is_doubled = how.kind == Kind::to_real && !problem.is_packed();
  LineSet<T> all{.from = lines_of<T>(from, how.dim, problem),
                 .to = lines_of<T>(to, how.dim, problem),
                 .axes = {},
                 .is_inverse = how.kind == Kind::complex ? how.is_inverse : is_doubled,
                 .scale = static_cast<T>(is_doubled ? 2 * how.scale : how.scale)};
  for (int64_t d = to.dim() - 1; d >= 0; --d) {
    if (d != how.dim) {
      all.axes.push_back({to.size(d),
                          {from.stride(d) * (is_complex(from.dtype()) ? 2 : 1),
                           to.stride(d) * (is_complex(to.dtype()) ? 2 : 1)}});
    }
  }
  simplify(all.axes, 1);
  problem.is_split = should_split(problem, all);
  const std::shared_ptr<const Plan<T>> plan = cached_plan<T>(problem);
  if (problem.is_split) {
    transform_split(*plan, all);
  } else {
    transform_in_lanes(*plan, all);
  }
}

}  // namespace

void transform(const Transform& how, const Tensor& from, const Tensor& to) {
  if (to_real(to.dtype()) == DType::float64) {
    transform_as<double>(how, from, to);
  } else {
    transform_as<float>(how, from, to);
  }
}

void transform_once(Table<double>& data, double scale) {
  const Plan<double> plan = make_plan<double>({Kind::complex, std::ssize(data), true});
  const auto line = Line<double>::adjacent(reinterpret_cast<double*>(data.data()));
  SplitTransform<double>(plan).run(line, line, false, scale);
}

}  // namespace strata::cpu::fft
