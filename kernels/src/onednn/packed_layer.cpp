#include <strata/core/detail/stack.h>
#include <strata/kernels/activations.h>
#include <strata/kernels/detail/packed_layer.h>
#include <strata/kernels/parallel.h>
#include <strata/kernels/pointwise.h>

#include <bit>
#include <optional>

#include "onednn/onednn_cache.h"
#include "onednn/onednn_convolution_key.h"

namespace strata::detail {
namespace {

namespace onednn = cpu::onednn;
using enum cpu::Convolution::Part;
using onednn::ConvolutionKey;
using onednn::Descriptor;

ConvolutionKey key_of(const LayerDescription& layer) {
  const int64_t rank = layer.weight.dim() - 2;
  const SlidingWindow window(rank, spatial_sizes(layer.weight.sym_sizes(), rank), layer.stride,
                             layer.padding, layer.dilation);
  return {.result = features,
          .type = onednn::DataType::f32,
          .batch = layer.image[0].guard(),
          .in = layer.image[1].guard(),
          .out = layer.features[1].guard(),
          .groups = layer.groups,
          .windows = cpu::windows_of(window, layer.image, layer.features),
          .is_volume = rank == 3,
          .is_channels_last = true,
          .is_weight_channels_last = false,
          .has_bias = layer.shift.defined(),
          .threads = num_threads()};
}

bool needs_own_gelu(const LayerDescription& layer) {
  return layer.activation == LayerDescription::Activation::gelu && !onednn::has_sound_gelu;
}

/// All that a layer's primitive is generated for.
struct LayerKey {
  explicit LayerKey(const LayerDescription& layer)
      : convolution(key_of(layer)),
        has_residual(layer.has_residual),
        activation(needs_own_gelu(layer) ? LayerDescription::Activation::none : layer.activation),
        slope_bits(std::bit_cast<uint32_t>(layer.negative_slope)) {}
  auto operator<=>(const LayerKey&) const = default;

  ConvolutionKey convolution;
  bool has_residual;
  LayerDescription::Activation activation;
  /// Not a float, since NaN has no place in an order.
  uint32_t slope_bits;
};

dnnl::post_ops steps_after(const LayerKey& layer) {
  using enum LayerDescription::Activation;
  using enum dnnl::algorithm;
  dnnl::post_ops after;
  if (layer.has_residual) {
    after.append_sum();
  }
  const auto apply = [&](dnnl::algorithm function, float alpha = 0, float beta = 0) {
    onednn::append_function(after, function, alpha, beta);
  };
  switch (layer.activation) {
    case none: break;
    case relu:
      // oneDNN's own relu turns NaN into 0. An elu with no negative part keeps it, and adding 0
      // takes the sign off its zeros.
      apply(eltwise_elu);
      apply(eltwise_linear, 1);
      break;
    case leaky_relu: apply(eltwise_relu, std::bit_cast<float>(layer.slope_bits)); break;
    case gelu: apply(eltwise_gelu_erf); break;
    case gelu_tanh: apply(eltwise_gelu_tanh); break;
    case silu: apply(eltwise_swish, 1); break;
    case hardswish: apply(eltwise_hardswish, 1.0F / 6, 0.5F); break;
  }
  return after;
}

/// Layers of one shape share it, within a plan and among plans.
struct LayerPrimitive {
  explicit LayerPrimitive(const LayerKey& key) {
    const dnnl::primitive_desc choice = key.convolution.choose(steps_after(key));
    if (onednn::is_fast(choice)) {
      primitive.emplace(choice);
      weight_layout = choice.weights_desc(0);
    }
  }

  [[nodiscard]] size_t bytes() const { return primitive ? primitive->bytes() : 0; }

  /// Empty if oneDNN has no fast way.
  std::optional<onednn::Primitive> primitive;
  Descriptor weight_layout;
};

/// A layer's scaled weights in a layout that oneDNN chose, with what they were made from.
class PackedWeights {
 public:
  PackedWeights(const LayerDescription& layer, const Descriptor& plain, const Descriptor& layout)
      : source_(layer.weight.shallow_copy()),
        version_(source_.storage().version()),
        scale_(values_of(layer.scale)),
        layout_(layout),
        packed_(Tensor::allocate({{layout.get_size()}, DType::uint8})) {
    Shape per_filter(source_.sym_sizes().size(), 1);
    per_filter[0] = source_.size(0);
    const Tensor scaled =
        (layer.scale.defined() ? source_ * layer.scale.reshape(per_filter) : source_).contiguous();
    const onednn::Primitive reorder(dnnl::reorder::primitive_desc(
        onednn::engine(), plain, onednn::engine(), layout, onednn::attributes()));
    reorder.run({{DNNL_ARG_FROM, onednn::wrap(plain, scaled.borrowed_raw_data())},
                 {DNNL_ARG_TO, memory()}});
  }

  [[nodiscard]] bool serves(const LayerDescription& layer, const Descriptor& layout) const {
    return layer.weight.shares_storage(source_) && source_.storage().version() == version_ &&
           identical(layer.weight.spec(), source_.spec()) && layout == layout_ &&
           values_of(layer.scale) == scale_;
  }

  [[nodiscard]] dnnl::memory memory() const {
    return onednn::wrap(layout_, packed_.borrowed_raw_data());
  }

 private:
  static std::vector<float> values_of(const Tensor& scale) {
    return scale.defined() ? scale.to_vector<float>() : std::vector<float>();
  }

  Tensor source_;
  uint64_t version_;
  std::vector<float> scale_;
  Descriptor layout_;
  Tensor packed_;
};

/// Those of a living layer if it has the right ones, and otherwise new ones.
std::shared_ptr<const PackedWeights> shared_weights(const LayerDescription& layer,
                                                    const Descriptor& plain,
                                                    const Descriptor& layout) {
  struct Living {
    Mutex mutex;
    std::vector<std::weak_ptr<const PackedWeights>> all;
  };
  // Never destroyed, so that it serves static destructors too.
  static auto* const living = new Living;

  const std::scoped_lock lock(living->mutex);
  std::erase_if(living->all, [](const auto& each) { return each.expired(); });
  for (const auto& each : living->all) {
    if (auto weights = each.lock(); weights && weights->serves(layer, layout)) {
      return weights;
    }
  }
  auto weights = std::make_shared<const PackedWeights>(layer, plain, layout);
  living->all.push_back(weights);
  return weights;
}

class OnednnLayer final : public PackedLayer {
 public:
  OnednnLayer(const LayerDescription& layer, const ConvolutionKey& key,
              std::shared_ptr<const onednn::Primitive> primitive, const Descriptor& weight_layout)
      : image_(key.given(image)),
        features_(key.given(features)),
        primitive_(std::move(primitive)),
        weights_(shared_weights(layer, key.given(weight), weight_layout)),
        fixed_{{DNNL_ARG_WEIGHTS, weights_->memory()}},
        needs_own_gelu_(needs_own_gelu(layer)) {
    if (layer.shift.defined()) {
      shift_ = layer.shift.clone(MemoryFormat::contiguous);
      fixed_.emplace(DNNL_ARG_BIAS, onednn::wrap(key.bias(), shift_.borrowed_raw_data()));
    }
  }

  void run(const float* from, float* to) const override {
    try {
      onednn::Primitive::Arguments arguments = fixed_;
      arguments.emplace(DNNL_ARG_SRC, onednn::wrap(image_, from));
      arguments.emplace(DNNL_ARG_DST, onednn::wrap(features_, to));
      with_large_stack([&] { primitive_->run(std::move(arguments)); });
    } catch (const dnnl::error& error) {
      throw Error("oneDNN failed to run a layer of a plan: {}", error.what());
    }
    if (needs_own_gelu_) {
      gelu_(from_blob(to, {features_.get_size() / sizeof(float)}));
    }
  }

 private:
  Descriptor image_;
  Descriptor features_;
  std::shared_ptr<const onednn::Primitive> primitive_;
  std::shared_ptr<const PackedWeights> weights_;
  Tensor shift_;
  onednn::Primitive::Arguments fixed_;
  bool needs_own_gelu_;
};

std::shared_ptr<const PackedLayer> make_onednn_layer(const LayerDescription& description) {
  const LayerKey key(description);
  if (PackedLayer::threads() == 0 || !key.convolution.is_safe()) {
    return nullptr;
  }
  try {
    const auto shared = onednn::cached<LayerPrimitive>(key);
    if (!shared->primitive) {
      return nullptr;
    }
    const cpu::TeamScope team(num_threads());  // For packing the weights.
    return std::make_shared<OnednnLayer>(
        description, key.convolution,
        std::shared_ptr<const onednn::Primitive>(shared, &*shared->primitive),
        shared->weight_layout);
  } catch (const dnnl::error&) {
    return nullptr;
  }
}

}  // namespace

int PackedLayer::threads() { return onednn::can_run_primitives() ? num_threads() : 0; }

std::shared_ptr<const PackedLayer> PackedLayer::make(const LayerDescription& description) {
  std::shared_ptr<const PackedLayer> layer;
  with_large_stack([&] { layer = make_onednn_layer(description); });
  return layer;
}

}  // namespace strata::detail
