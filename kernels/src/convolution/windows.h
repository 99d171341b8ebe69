#pragma once

#include <strata/kernels/copy.h>
#include <strata/ops/sliding_window.h>

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>

// What convolution and pooling share: windows that slide over images.
namespace strata::cpu {

/// Along one dimension, element `k` of window `i` lies at `i * stride + k * dilation - padding`.
struct WindowAxis {
  auto operator<=>(const WindowAxis&) const = default;

  /// How many elements of the image lie between a window's first and its last, both included.
  [[nodiscard]] int64_t reach() const { return ((kernel - 1) * dilation) + 1; }

  /// The image's size, and the number of windows.
  int64_t size = 1;
  int64_t count = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
};

/// Depth, height and width. An image with fewer dimensions leaves the first at their defaults.
using Windows = std::array<WindowAxis, 3>;

/// Only the spatial sizes of the two shapes are read.
[[nodiscard]] inline Windows windows_of(const SlidingWindow& window, const Shape& image,
                                        const Shape& counts) {
  Windows axes;
  for (int64_t back = 1; back <= window.rank(); ++back) {
    const auto at = [back](const Shape& values) { return (values.end() - back)->guard(); };
    *(axes.end() - back) = {at(image),         at(counts),         at(window.kernel),
                            at(window.stride), at(window.padding), at(window.dilation)};
  }
  return axes;
}

struct Steps {
  int64_t first;
  int64_t count;
};

/// Those `i` below `count` for which `start + i * step` lies in [0, size).
[[nodiscard]] inline Steps steps_inside(int64_t start, int64_t step, int64_t count, int64_t size) {
  const auto short_of = [&](int64_t bound) {
    return start >= bound ? 0 : std::min(count, ((bound - start - 1) / step) + 1);
  };
  return {short_of(0), short_of(size) - short_of(0)};
}

/// The dtype and the layout in which a loop takes its tensors.
struct Staging {
  [[nodiscard]] bool suits(const Tensor& x) const {
    return x.dtype() == dtype && x.is_contiguous(layout);
  }

  /// `x` itself if it suits, and otherwise a copy that does.
  [[nodiscard]] Tensor input(const Tensor& x) const {
    return suits(x) ? x : to_copy(x, dtype, std::nullopt, layout);
  }

  /// Calls `fill` with a tensor that suits, whose elements end up in `out`.
  template <class Fill>
  void output(const Tensor& out, const Fill& fill) const {
    const Tensor stage = suits(out) ? out : Tensor::allocate(out.spec().like(dtype, layout));
    fill(stage);
    if (!stage.is_same(out)) {
      copy_(out, stage);
    }
  }

  DType dtype;
  MemoryFormat layout = MemoryFormat::contiguous;
};

}  // namespace strata::cpu
