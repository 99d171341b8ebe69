// Shares the lines of a transform among lanes and threads.
#include "fft/transform.h"

#include <strata/kernels/parallel.h>

#include <algorithm>

#include "fft/split_transform.h"
#include "support/geometry.h"

namespace strata::cpu::fft {
namespace {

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
      if (all.axes.size() == 1) {
        space_evenly(from, block * loop.lanes, all.axes[0].strides[0]);
        space_evenly(to, block * loop.lanes, all.axes[0].strides[1]);
      } else {
        for (int64_t i = 0; i < from.count; ++i, position.advance()) {
          from.starts[i] = position.offsets()[0];
          to.starts[i] = position.offsets()[1];
        }
        find_spacing(from);
        find_spacing(to);
      }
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
