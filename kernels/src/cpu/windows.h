#pragma once

#include <strata/kernels/copy.h>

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

/// Channels-last if `x` is a batch of images with two or three spatial dimensions, as `rank` says,
/// and each position's channels are adjacent. Where both layouts fit, it is contiguous, so that the
/// stride of a dimension of size 1 never matters.
[[nodiscard]] inline MemoryFormat layout_of(const TensorSpec& x, int64_t rank) {
  if (rank < 2 || x.dim() != rank + 2 || !is_known(x.strides[1] == 1) ||
      !guard_or_false((x.shape[1] > 1) & (numel({x.shape.begin() + 2, x.shape.end()}) > 1))) {
    return MemoryFormat::contiguous;
  }
  return rank == 2 ? MemoryFormat::channels_last : MemoryFormat::channels_last_3d;
}

/// Channels-last if either operand of a convolution is.
[[nodiscard]] inline MemoryFormat layout_of(const TensorSpec& a, const TensorSpec& b) {
  const MemoryFormat first = layout_of(a, a.dim() - 2);
  return first == MemoryFormat::contiguous ? layout_of(b, b.dim() - 2) : first;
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
