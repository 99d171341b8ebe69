#include <strata/kernels/detail/packed_layer.h>
#include <strata/kernels/detail/small_product.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>

#include <algorithm>
#include <cmath>

#include "buffers.h"
#include "plan_builder.h"
#include "unfused.h"

// The one part of planning that knows operators by name.
namespace strata::planning {
namespace {

using Activation = detail::LayerDescription::Activation;

bool calls(const Node& node, std::string_view full_name) {
  const std::optional<Op>& op = node.op();
  return op && op->full_name() == full_name && is_ordinary_call(node);
}

const Value& literal(const Node& node, size_t index) { return *node.operands()[index].literal(); }

bool is_absent(const Operand& operand) {
  return operand.literal() != nullptr || operand.ports()[0].node == nullptr;
}

bool is_fixed(const Operand& operand) {
  return is_absent(operand) || constant_of(operand).defined();
}

/// Null unless `port` is a float32 tensor of known sizes that has elements.
const TensorSpec* float_spec(const Port& port) {
  const TensorSpec* const spec = known_spec(port);
  return spec != nullptr && spec->dtype == DType::float32 && spec->numel().word() > 0 ? spec
                                                                                      : nullptr;
}

// Folding moves a scale into the weights, and merges shifts. It is done only within these bounds,
// and on inputs within `largest_input`. Then no sum of 2^31 products overflows, scaled or not, and
// no shift is large enough to round a result away.
constexpr float largest_weight = 0x1p30F;
constexpr float largest_input = 0x1p40F;
constexpr float largest_scale = 0x1p16F;
constexpr float smallest_scale = 0x1p-60F;
constexpr float largest_shift = 0x1p8F;

bool is_moderate_scale(const Tensor& factors) {
  return std::ranges::all_of(factors.to_vector<float>(), [](float factor) {
    return factor == 0 || (std::abs(factor) >= smallest_scale && std::abs(factor) <= largest_scale);
  });
}

bool is_moderate_shift(const Tensor& amounts) {
  return !amounts.defined() || is_within(amounts.to(DType::float32).contiguous(), largest_shift);
}

TensorSpec channels_last(const Shape& shape) {
  Dims order = {0};
  for (int64_t d = 2; d < std::ssize(shape); ++d) {
    order.push_back(d);
  }
  order.push_back(1);
  return {shape, dense_strides(shape, order), DType::float32};
}

/// A convolution or a product, which takes in the calls that follow it for as long as it can.
class Layer {
 public:
  /// Nothing unless `node` is one, with constant weights.
  static std::optional<Layer> starting_at(Node& node) {
    if (calls(node, "aten::convolution")) {
      return convolution(node);
    }
    if (calls(node, "aten::mm")) {
      return product(node, 0);
    }
    if (calls(node, "aten::addmm") && literal(node, 3).as<Scalar>().is(1) &&
        literal(node, 4).as<Scalar>().is(1)) {
      std::optional<Layer> layer = product(node, 1);
      return layer && layer->shift_by(layer->per_channel(node.operands()[0])) ? layer
                                                                              : std::nullopt;
    }
    return std::nullopt;
  }

  void grow() {
    while (Node* const next = sole_reader()) {
      if (!take(*next)) {
        break;
      }
      nodes_.push_back(next);
    }
  }

  void install(PlanBuilder& builder) const {
    const auto packed = detail::PackedLayer::make(description_);
    if (!packed) {
      return;
    }
    const TensorSpec traced = result();
    const TensorSpec in = in_memory(*operands_[0].ports()[0].spec());
    const TensorSpec out = in_memory(traced);
    // A view may follow the sum, so the residual may have another shape than the result.
    const TensorSpec added = in_memory(*operands_.back().ports()[0].spec());
    const auto unfused =
        description_.scale.defined() ? std::make_shared<const Unfused>(nodes_, operands_) : nullptr;
    const auto routine = [packed, unfused, in, added, out](Arguments args) {
      const Tensor image = with_layout(args[0].as<Tensor>(), in);
      if (unfused && !is_within(image, largest_input)) [[unlikely]] {
        return Values{with_layout(unfused->run(args), out)};
      }
      Tensor features;
      if (args.size() == 1) {
        features = Tensor::allocate(out);
      } else {
        const auto& residual = args[1].as<Tensor>();
        features = recycled(is_spare(residual, added) ? residual : copy_as(residual, added), out);
      }
      packed->run(image.borrowed_data<float>(), features.borrowed_data<float>());
      return Values{std::move(features)};
    };
    Node& step = builder.fuse(nodes_, operands_, out, routine);
    if (!identical(out, traced)) {
      builder.traced_layouts.emplace(step, traced);
    }
  }

 private:
  Layer(Node& head, Port input, detail::LayerDescription description, bool is_product)
      : nodes_{&head},
        operands_{input},
        description_(std::move(description)),
        is_product_(is_product) {}

  static std::optional<Layer> convolution(Node& node) {
    const Port input = node.operands()[0].ports()[0];
    const Tensor weight = constant_of(node.operands()[1]);
    const bool is_transposed = literal(node, 6).as<bool>();
    if (!weight.defined() || !is_fixed(node.operands()[2]) || is_transposed ||
        float_spec(input) == nullptr || float_spec(node) == nullptr) {
      return std::nullopt;
    }
    return Layer(node, input,
                 {.image = input.spec()->shape,
                  .features = Port(node).spec()->shape,
                  .weight = weight,
                  .shift = constant_of(node.operands()[2]),
                  .stride = literal(node, 3).as<Shape>(),
                  .padding = literal(node, 4).as<Shape>(),
                  .dilation = literal(node, 5).as<Shape>(),
                  .groups = literal(node, 8).as<int64_t>()},
                 false);
  }

  /// `left` is the position of the first of the two matrices.
  static std::optional<Layer> product(Node& node, size_t left) {
    const Port input = node.operands()[left].ports()[0];
    const Tensor weight = constant_of(node.operands()[left + 1]);
    if (!weight.defined() || float_spec(input) == nullptr) {
      return std::nullopt;
    }
    const int64_t rows = input.spec()->shape[0].word();
    if (static_cast<double>(rows) * static_cast<double>(weight.numel()) <= detail::small_product) {
      return std::nullopt;
    }
    return Layer(node, input,
                 {.image = {1, weight.size(0), rows},
                  .features = {1, weight.size(1), rows},
                  .weight = weight.t().unsqueeze(2)},
                 true);
  }

  [[nodiscard]] const TensorSpec& result() const { return *Port(*nodes_.back()).spec(); }
  [[nodiscard]] int64_t channels() const { return description_.features[1].word(); }
  [[nodiscard]] bool is_activated() const { return description_.activation != Activation::none; }

  [[nodiscard]] TensorSpec in_memory(const TensorSpec& spec) const {
    return is_product_ ? TensorSpec(spec.shape, spec.dtype) : channels_last(spec.shape);
  }

  [[nodiscard]] bool is_result(const Operand& operand) const {
    return operand.ports().size() == 1 && operand.ports()[0] == Port(*nodes_.back());
  }

  /// The only node that reads the result so far, if only its first result is read in turn.
  [[nodiscard]] Node* sole_reader() const {
    const std::span<Node* const> users = nodes_.back()->users();
    if (users.size() != 1 || !users[0]->op() || users[0]->results().empty()) {
      return nullptr;
    }
    bool gives_one = float_spec(*users[0]) != nullptr;
    for (const Node* const later : users[0]->users()) {
      detail::for_each_port(later->operands(), [&](const Port& port) {
        gives_one = gives_one && (port.node != users[0] || port == Port(*users[0]));
      });
    }
    return gives_one ? users[0] : nullptr;
  }

  /// A constant that broadcasts along all but the channels, as a vector. Otherwise undefined.
  [[nodiscard]] Tensor per_channel(const Operand& operand) const {
    const Tensor tensor = constant_of(operand);
    if (!tensor.defined() || tensor.dim() > result().dim()) {
      return {};
    }
    const int64_t from_end = is_product_ ? 1 : result().dim() - 1;
    const bool is_aligned = tensor.dim() >= from_end && tensor.size(-from_end) == channels() &&
                            tensor.numel() == channels() &&
                            result().shape[result().dim() - from_end].word() == channels();
    return is_aligned || tensor.numel() == 1
               ? tensor.to(DType::float32).reshape({-1}).expand({channels()})
               : Tensor();
  }

  bool shift_by(const Tensor& amounts) {
    if (amounts.defined()) {
      description_.shift = description_.shift.defined() ? description_.shift + amounts : amounts;
    }
    return amounts.defined();
  }

  /// `shifts` are those that come with the scale, in the units of its result.
  bool scale_by(const Tensor& factors, std::initializer_list<Tensor> shifts = {}) {
    if (!factors.defined() || description_.scale.defined() || !is_moderate_scale(factors)) {
      return false;
    }
    const Tensor scaled = description_.shift.defined() ? description_.shift * factors : Tensor();
    if (!is_moderate_shift(description_.shift) || !is_moderate_shift(scaled) ||
        !std::ranges::all_of(shifts, is_moderate_shift) ||
        !is_within(description_.weight.clone(), largest_weight)) {
      return false;
    }
    description_.scale = factors;
    description_.shift = scaled;
    for (const Tensor& amounts : shifts) {
      shift_by(amounts);
    }
    return true;
  }

  /// A second shift is not merged, since it may be there to cancel the first.
  bool take_bias(const Tensor& amounts) {
    return !description_.shift.defined() && is_moderate_shift(amounts) && shift_by(amounts);
  }

  /// For a call of two tensors: the one that is not the result so far.
  [[nodiscard]] const Operand& other_operand(const Node& node) const {
    return node.operands()[is_result(node.operands()[0]) ? 1 : 0];
  }

  static bool is_plain_sum(const Node& node) {
    return calls(node, "aten::add.Tensor") && literal(node, 2).as<Scalar>().is(1);
  }

  /// In the order in which the primitive works: scale and shift, a residual, an activation.
  bool take(Node& node) {
    if (take_view(node)) {
      return true;
    }
    if (is_activated()) {
      return false;
    }
    return (!description_.has_residual && (take_affine(node) || take_residual(node))) ||
           take_activation(node);
  }

  /// The rows of a product are contiguous, so another shape changes nothing in memory.
  [[nodiscard]] bool take_view(Node& node) const {
    return is_product_ && (calls(node, "aten::view") || calls(node, "aten::_unsafe_view")) &&
           result().is_contiguous();
  }

  bool take_affine(Node& node) {
    if (!identical(Port(node).spec()->shape, result().shape)) {
      return false;
    }
    if (calls(node, "aten::_native_batch_norm_legit_no_training")) {
      return take_batch_norm(node);
    }
    return (is_plain_sum(node) && take_bias(per_channel(other_operand(node)))) ||
           (calls(node, "aten::mul.Tensor") && scale_by(per_channel(other_operand(node))));
  }

  bool take_batch_norm(const Node& node) {
    const std::span<const Operand> operands = node.operands();
    if (!std::ranges::all_of(operands.subspan(1, 4), is_fixed) ||
        (is_product_ && !identical(result().shape, {description_.features[2], channels()}))) {
      return false;
    }
    const Tensor weight = constant_of(operands[1]);
    const Tensor invstd = rsqrt(constant_of(operands[4]) + literal(node, 6).as<double>());
    const Tensor factors = weight.defined() ? invstd * weight : invstd;
    return scale_by(factors, {-constant_of(operands[3]) * factors, constant_of(operands[2])});
  }

  bool take_residual(const Node& node) {
    const TensorSpec* const other =
        is_plain_sum(node) ? float_spec(other_operand(node).ports()[0]) : nullptr;
    if (other == nullptr || !identical(other->shape, result().shape)) {
      return false;
    }
    description_.has_residual = true;
    operands_.push_back(other_operand(node));
    return true;
  }

  bool take_activation(const Node& node) {
    Activation& activation = description_.activation;
    if (calls(node, "aten::relu")) {
      activation = Activation::relu;
    } else if (calls(node, "aten::silu")) {
      activation = Activation::silu;
    } else if (calls(node, "aten::hardswish")) {
      activation = Activation::hardswish;
    } else if (calls(node, "aten::gelu")) {
      const bool is_exact = literal(node, 1).as<std::string>() == "none";
      activation = is_exact ? Activation::gelu : Activation::gelu_tanh;
    } else if (calls(node, "aten::leaky_relu")) {
      description_.negative_slope = literal(node, 1).as<Scalar>().to<float>();
      // With no slope, oneDNN would use its relu.
      activation = description_.negative_slope != 0 ? Activation::leaky_relu : Activation::none;
    }
    return is_activated();
  }

  std::vector<Node*> nodes_;
  /// The input, and then the residual if there is one.
  std::vector<Operand> operands_;
  detail::LayerDescription description_;
  bool is_product_;
};

}  // namespace

void fuse_layers(PlanBuilder& builder) {
  // Listed first, since fusing erases other nodes.
  std::vector<Node*> heads = builder.graph.nodes();
  std::erase_if(heads, [](Node* node) { return !Layer::starting_at(*node); });
  for (Node* const head : heads) {
    Layer layer = Layer::starting_at(*head).value();
    layer.grow();
    layer.install(builder);
  }
}

}  // namespace strata::planning
