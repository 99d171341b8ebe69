#include <strata/core/half.h>
#include <strata/kernels/parallel.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "special/registration.h"
#include "support/elementwise.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

/// One pooled dimension. Planes with fewer than three have leading ones of size 1.
struct FractionalAxis {
  /// Each step is rounded to `dtype`, as in PyTorch, since that decides where windows fall.
  void place_windows(double sample, DType dtype) {
    if (std::isnan(sample) || sample < 0 || sample > 1) {
      throw ValueError(
          "argument 'random_samples' holds {}, but its elements must lie between 0 and 1", sample);
    }
    const auto rounded = [dtype](double x) -> double {
      switch (dtype) {
        case DType::float16: return Half(static_cast<float>(x));
        case DType::bfloat16: return BFloat16(static_cast<float>(x));
        case DType::float32: return static_cast<float>(x);
        default: return x;
      }
    };
    const auto last = static_cast<double>(size - kernel);
    const int64_t steps = std::ssize(starts) - 1;
    starts.back() = size - kernel;
    if (steps > 0) {
      const double pace = rounded(rounded(last) / rounded(static_cast<double>(steps)));
      const double first = std::trunc(rounded(sample * pace));
      for (int64_t i = 0; i < steps; ++i) {
        const double place = rounded(rounded(rounded(static_cast<double>(i)) + sample) * pace);
        starts[i] = static_cast<int64_t>(std::fmax(std::fmin(std::trunc(place) - first, last), 0));
      }
    }
  }

  int64_t size = 1;
  int64_t kernel = 1;
  std::vector<int64_t> starts = {0};
};

using FractionalAxes = std::array<FractionalAxis, 3>;

/// The first of the greatest elements, or the last NaN.
template <class T>
int64_t window_argmax(const T* plane, const FractionalAxes& axes, int64_t corner) {
  int64_t best = corner;
  for (int64_t z = 0; z < axes[0].kernel; ++z) {
    for (int64_t y = 0; y < axes[1].kernel; ++y) {
      const int64_t row = corner + (((z * axes[1].size) + y) * axes[2].size);
      for (int64_t at = row; at < row + axes[2].kernel; ++at) {
        best = plane[at] > plane[best] || std::isnan(plane[at]) ? at : best;
      }
    }
  }
  return best;
}

template <class T>
void pool_fractional_plane(const T* plane, const FractionalAxes& axes, int64_t* out) {
  for (const int64_t z : axes[0].starts) {
    for (const int64_t y : axes[1].starts) {
      for (const int64_t x : axes[2].starts) {
        *out++ = window_argmax(plane, axes, (((z * axes[1].size) + y) * axes[2].size) + x);
      }
    }
  }
}

void fractional_argmax_cpu(const Tensor& self, const Dims& kernel_size, const Dims& output_size,
                           const Tensor& random_samples, Tensor& out) {
  if (out.numel() == 0) {
    return;
  }
  const int64_t rank = std::ssize(kernel_size);
  FractionalAxes layout;
  for (int64_t d = 0; d < rank; ++d) {
    layout[3 - rank + d] = {self.size(d - rank), kernel_size[d],
                            std::vector<int64_t>(output_size[d])};
  }
  const Tensor samples = staged_contiguous<double>(random_samples);
  const int64_t planes = samples.numel() / rank;
  const int64_t area = self.numel() / planes;
  visit_floating_accumulator(self.dtype(), [&]<class T>(std::type_identity<T>) {
    const Tensor source = staged_contiguous<T>(self);
    parallel_for(planes, 1 + (elementwise_grain / 4 / area), [&](int64_t begin, int64_t end) {
      FractionalAxes axes = layout;
      for (int64_t plane = begin; plane < end; ++plane) {
        for (int64_t d = 0; d < rank; ++d) {
          axes[3 - rank + d].place_windows(samples.borrowed_data<double>()[(plane * rank) + d],
                                           self.dtype());
        }
        pool_fractional_plane(source.borrowed_data<T>() + (plane * area), axes,
                              out.borrowed_data<int64_t>() + (out.numel() / planes * plane));
      }
    });
  });
}

}  // namespace

void register_fractional_pooling_kernel(Library& lib) {
  lib.extend("strata::fractional_argmax").kernel(Key::cpu, fractional_argmax_cpu);
}

}  // namespace strata::cpu
