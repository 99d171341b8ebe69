#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <memory>

namespace strata::detail {

/// A float32 convolution with fixed weights, and what follows it:
///
///     activation(convolution(image, weight) * scale + shift + residual)
///
/// A matrix product is one whose kernel has one element, over an image with a position for each
/// row.
struct LayerDescription {
  enum class Activation : uint8_t { none, relu, leaky_relu, gelu, gelu_tanh, silu, hardswish };

  /// [batch, in, sizes...] and [batch, out, counts...], with no size of 0.
  Shape image;
  Shape features;
  /// [out, in / groups, kernel...]
  Tensor weight;
  /// Each is [out], or undefined.
  Tensor scale = {};
  Tensor shift = {};
  Shape stride = {1};
  Shape padding = {0};
  Shape dilation = {1};
  int64_t groups = 1;
  bool has_residual = false;
  Activation activation = Activation::none;
  float negative_slope = 0;
};

/// One oneDNN primitive for such a layer, with the weights in the order in which it reads them.
/// Layers of the same weights share that copy. Several threads may run one at once.
class PackedLayer {
 public:
  /// The number of threads that a layer made here is for, and that it must be run with. It is 0
  /// inside a parallel loop, where none can run.
  [[nodiscard]] static int threads();

  /// Null if oneDNN has no fast way to run it.
  [[nodiscard]] static std::shared_ptr<const PackedLayer> make(const LayerDescription& description);

  PackedLayer() = default;
  PackedLayer(const PackedLayer&) = delete;
  PackedLayer& operator=(const PackedLayer&) = delete;
  virtual ~PackedLayer() = default;

  /// Both are dense, with the channels last. `features` holds the residual, if there is one.
  virtual void run(const float* image, float* features) const = 0;
};

}  // namespace strata::detail
