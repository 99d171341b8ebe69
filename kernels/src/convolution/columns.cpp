#include "convolution/columns.h"

#include <strata/kernels/parallel.h>

#include <type_traits>

#include "support/staging.h"

namespace strata::cpu {
namespace {

/// Calls `visit(in_columns, in_image, count)` for each run of one plane's columns that lies inside
/// the image, where its elements are the last axis' stride apart.
template <class Visit>
void for_each_run(const Windows& windows, const Visit& visit) {
  struct Tap {
    Tap(const WindowAxis& axis, int64_t k)
        : start((k * axis.dilation) - axis.padding),
          inside(steps_inside(start, axis.stride, axis.count, axis.size)) {}
    [[nodiscard]] int64_t end() const { return inside.first + inside.count; }

    int64_t start;
    Steps inside;
  };
  const auto& [depth, height, width] = windows;
  for (int64_t k = 0; k < depth.kernel * height.kernel * width.kernel; ++k) {
    const Tap z(depth, k / width.kernel / height.kernel);
    const Tap y(height, k / width.kernel % height.kernel);
    const Tap x(width, k % width.kernel);
    for (int64_t i = z.inside.first; i < z.end() && x.inside.count > 0; ++i) {
      for (int64_t j = y.inside.first; j < y.end(); ++j) {
        const int64_t row =
            ((z.start + (i * depth.stride)) * height.size) + (y.start + (j * height.stride));
        visit((((((k * depth.count) + i) * height.count) + j) * width.count) + x.inside.first,
              (row * width.size) + (x.start + (x.inside.first * width.stride)), x.inside.count);
      }
    }
  }
}

/// Zeroes each plane of `to`, and then calls `fill(from_plane, to_plane)`.
template <class Fill>
void fill_planes(const Tensor& from, const Tensor& to, int64_t planes, const Fill& fill) {
  constexpr int64_t elements_per_thread = 1 << 15;
  const int64_t from_size = from.numel() / planes;
  const int64_t to_size = to.numel() / planes;
  const int64_t grain = (elements_per_thread / std::max(from_size, to_size)) + 1;
  const Staging staging{accumulation_dtype(to.dtype())};
  const Tensor source = staging.input(from);
  staging.output(to, [&](const Tensor& target) {
    visit_accumulator(staging.dtype, [&]<class T>(std::type_identity<T>) {
      using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
      const auto* const in = reinterpret_cast<const Wrapping*>(source.borrowed_data<T>());
      auto* const out = reinterpret_cast<Wrapping*>(target.borrowed_data<T>());
      parallel_for(planes, grain, [&](int64_t begin, int64_t end) {
        for (int64_t plane = begin; plane < end; ++plane) {
          std::fill_n(out + (plane * to_size), to_size, 0);
          fill(in + (plane * from_size), out + (plane * to_size));
        }
      });
    });
  });
}

int64_t count_planes(const Windows& windows, const Tensor& image) {
  return image.numel() / (windows[0].size * windows[1].size * windows[2].size);
}

}  // namespace

void image_to_columns(const Windows& windows, const Tensor& image, const Tensor& columns) {
  if (image.numel() == 0) {
    return;
  }
  const int64_t stride = windows.back().stride;
  fill_planes(image, columns, count_planes(windows, image), [&](const auto* from, auto* to) {
    for_each_run(windows, [&](int64_t in_columns, int64_t in_image, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        to[in_columns + i] = from[in_image + (i * stride)];
      }
    });
  });
}

void columns_to_image(const Windows& windows, const Tensor& columns, const Tensor& image) {
  if (image.numel() == 0) {
    return;
  }
  const int64_t stride = windows.back().stride;
  fill_planes(columns, image, count_planes(windows, image), [&](const auto* from, auto* to) {
    for_each_run(windows, [&](int64_t in_columns, int64_t in_image, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        to[in_image + (i * stride)] += from[in_columns + i];
      }
    });
  });
}

}  // namespace strata::cpu
