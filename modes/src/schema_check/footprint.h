#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <span>
#include <utility>

namespace strata {

template <class Visit>
void for_each_start(std::span<const std::pair<int64_t, int64_t>> outer, int64_t start,
                    const Visit& visit) {
  if (outer.empty()) {
    visit(start);
    return;
  }
  const auto [size, stride] = outer.back();
  for (int64_t i = 0; i < size; ++i) {
    for_each_start(outer.first(outer.size() - 1), start + (i * stride), visit);
  }
}

/// Calls `visit(begin, end)` with the byte offsets of each stretch that the elements of `view`
/// fill, joining stretches that lie at most `slack` bytes apart.
template <class Visit>
void for_each_stretch(const TensorSpec& view, int64_t slack, const Visit& visit) {
  if (view.numel() == 0) {
    return;
  }
  const int64_t width = element_size(view.dtype);
  const Dims order = view.dim_order();
  int64_t length = width;
  SmallVector<std::pair<int64_t, int64_t>, 6> outer;
  for (size_t position = order.size(); position-- > 0;) {
    const int64_t size = view.shape[order[position]].guard();
    const int64_t stride = size == 1 ? 0 : view.strides[order[position]].guard() * width;
    if (stride <= length + slack) {
      length += (size - 1) * stride;
    } else {
      outer.emplace_back(size, stride);
    }
  }
  for_each_start(outer, view.offset.guard() * width,
                 [&](int64_t start) { visit(start, start + length); });
}

/// The addresses of a tensor's elements. It does not keep the tensor alive.
struct Footprint {
  /// For a tensor that `occupies_memory`.
  explicit Footprint(const Tensor& tensor);

  /// Whether some byte belongs to an element of both. Two columns of a matrix have none.
  [[nodiscard]] bool overlaps(const Footprint& other) const;

  TensorSpec spec;
  Device device;
  /// The first byte of the storage.
  uintptr_t origin;
  /// The first byte of the first element, and the one after the last element.
  uintptr_t begin;
  uintptr_t end;
};

[[nodiscard]] inline bool occupies_memory(const Tensor& tensor) {
  return tensor.defined() && tensor.has_data() && tensor.numel() > 0;
}

/// Whether two tensors with different storages have elements at one address, as after `from_blob`.
[[nodiscard]] bool alias_by_address(const Tensor& a, const Tensor& b);

}  // namespace strata
