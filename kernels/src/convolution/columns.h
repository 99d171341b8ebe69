#pragma once

#include "convolution/windows.h"

// Both tensors have one dtype, and any shape that holds these elements in row-major order: `image`
// is [planes, depth, height, width] and `columns` is [planes, elements of a window, windows].
namespace strata::cpu {

void image_to_columns(const Windows& windows, const Tensor& image, const Tensor& columns);

/// Overwrites `image` with the sums of the windows' elements that fall on it.
void columns_to_image(const Windows& windows, const Tensor& columns, const Tensor& image);

}  // namespace strata::cpu
