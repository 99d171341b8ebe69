#pragma once

#include <strata/kernels/activations.h>
#include <strata/nn/convolution.h>
#include <strata/nn/linear.h>
#include <strata/nn/normalization.h>

namespace strata {

/// Sorts images of [3, 8, 8] into five classes, with oneDNN's kernels and with Strata's own.
struct SmallModel : nn::Module<SmallModel> {
  nn::Conv2d& conv = add_module("conv", nn::Conv2d(3, 16, 3, {.padding = 1}));
  nn::BatchNorm2d& norm = add_module("norm", nn::BatchNorm2d(16));
  nn::Linear& head = add_module("head", nn::Linear(1024, 5));

  [[nodiscard]] Tensor forward(const Tensor& images) const {
    return head(relu(norm(conv(images))).flatten(1));
  }
};

}  // namespace strata
