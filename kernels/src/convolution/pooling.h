#pragma once

#include <optional>

#include "convolution/windows.h"

// The tensors to fill are dense, in the layout of the images that are pooled.
namespace strata::cpu {

struct Pooling {
  /// How many of the last dimensions are pooled.
  int64_t rank;
  Windows windows;
  /// Whether the windows share out the image evenly, so that only their count matters.
  bool is_adaptive = false;
  // What a sum is divided by.
  bool counts_padding = false;
  std::optional<int64_t> divisor = std::nullopt;
};

/// A window that holds only padding gives the dtype's lowest value, and the index -1.
void max_pool(const Pooling& pooling, const Tensor& images, const Tensor& out,
              const Tensor& indices);

/// Throws IndexError for an index outside the image, other than -1.
void max_pool_backward(int64_t rank, const Tensor& grad, const Tensor& indices, const Tensor& out);

void average_pool(const Pooling& pooling, const Tensor& images, const Tensor& out);
void average_pool_backward(const Pooling& pooling, const Tensor& grad, const Tensor& out);

}  // namespace strata::cpu
