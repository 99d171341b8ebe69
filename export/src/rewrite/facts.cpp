#include <strata/core/detail/nested_env.h>
#include <strata/graph/detail/outside_effects.h>
#include <strata/graph/detail/splice.h>

#include <algorithm>

#include "rewrite/fragment.h"
#include "tensors.h"
#include "training/mode_calls.h"

// What can be read off specs, nodes and fragments without a trace.
namespace strata::rewriting {

std::string key_of(std::span<const Example> examples) {
  std::string key;
  for (const Example& example : examples) {
    key += example.number ? to_string(*example.number) + ';'
                          : fmt::format("{} on {}{};", example.spec, example.device,
                                        example.lies_anyhow ? "?" : "");
  }
  return key;
}

Port Fragment::result(size_t index) const {
  const std::span<const Port> ports = graph.output().operands()[index].ports();
  return ports.empty() ? Port() : ports[0];
}

std::string Fragment::text() const {
  std::string text;
  for (const Node* const node : graph.nodes()) {
    text += node->op() ? node->op()->full_name() : node->name();
    text += node->constant().defined() ? detail::constant_key(node->constant()) : "";
    for (const Operand& operand : node->operands()) {
      text += ' ' + to_string(operand);
    }
    text += '\n';
  }
  return text;
}

std::vector<Port> result_ports(Node& node) {
  std::vector<Port> ports;
  for (uint32_t result = 0; result < node.results().size(); ++result) {
    if (const auto* const list = std::get_if<std::vector<TensorSpec>>(&node.results()[result])) {
      for (uint32_t item = 0; item < list->size(); ++item) {
        ports.emplace_back(node, result, item);
      }
    } else {
      ports.emplace_back(node, result);
    }
  }
  return ports;
}

bool is_traceable(const Node& node) {
  bool is_known = node.op() && node.results().size() == node.op()->schema().results.size();
  detail::for_each_port(node.operands(),
                        [&](const Port& port) { is_known = is_known && port.spec() != nullptr; });
  return is_known && std::ranges::none_of(node.operands(), [](const Operand& operand) {
           return operand.literal() != nullptr &&
                  operand.literal()->kind() == Value::Kind::callable;
         });
}

bool is_idle_draw(const Node& node) {
  return node.op() && node.op()->has_tag(Tag::random) && detail::is_mode_call(node) &&
         !detail::is_attention(*node.op()) && !detail::ModeCall{&node, {}, nullptr}.is_training();
}

void refuse_outside_effects(const Fragment& fragment, std::string_view subject) {
  if (const std::string effect = detail::outside_effect_of(fragment.graph); !effect.empty()) {
    throw GraphError("{} {}; it may change only tensors that it makes", subject, effect);
  }
  for (const Node* const question : fragment.graph.calls_of("strata::assert_requires_grad")) {
    if (question->operands()[0].ports()[0].node->kind() != Node::Kind::constant) {
      throw GraphError(
          "{} asks whether a tensor requires grad, which a graph does not know before it runs; "
          "give it a gradient of its own with custom_vjp()",
          subject);
    }
  }
}

bool adds_hook(const Op& op) {
  return op.name() == "strata::register_hook" || op.name() == "strata::forbid_gradient";
}

bool shows_constant(Port port) {
  while (port.node->op() && !port.node->operands().empty() &&
         !port.node->operands()[0].ports().empty() &&
         (port.node->op()->schema().returns_views() || port.node->op()->schema().is_mutating() ||
          port.node->op()->has_tag(Tag::hides_view))) {
    port = port.node->operands()[0].ports()[0];
  }
  return port.node->kind() == Node::Kind::constant;
}

bool is_known_if(SymBool condition, const std::function<bool(const Scalar&)>& is_positive) {
  if (!condition.is_symbolic() || is_known(condition)) {
    return is_known(condition);
  }
  const detail::NestedEnv::Pause as_written;
  const ShapeEnv trial;
  Bindings bindings(ShapeEnv::of(condition).value());
  for (const Scalar& symbol : symbols_of(condition)) {
    if (!symbol.is_integer()) {
      return false;
    }
    SymRange range = range_of(symbol.to_sym_int());
    range.min = range.min == 0 && range.max > 0 && is_positive(symbol) ? 1 : range.min;
    (void)bindings.bind(symbol, trial.new_unbacked_int("a trial", range));
  }
  return is_known(bindings.evaluate(condition).to_sym_bool());
}

bool are_same_steps(SymInt a, SymInt b) {
  return a.word() == b.word() || is_known_if(a == b, [](const Scalar&) { return true; });
}

Dims example_order(const TensorSpec& spec) {
  const auto plain = [](Shape numbers) {
    for (SymInt& number : numbers) {
      number = example_of(number).value_or(2).to_sym_int();
    }
    return numbers;
  };
  return TensorSpec(plain(spec.shape), plain(spec.strides), spec.dtype).dim_order();
}

bool have_same_type(const TensorSpec& a, const TensorSpec& b) {
  return a.dtype == b.dtype &&
         std::ranges::equal(a.shape, b.shape, [](SymInt x, SymInt y) { return is_known(x == y); });
}

bool have_same_strides(const TensorSpec& a, const TensorSpec& b) {
  for (int64_t d = 0; d < std::min(a.dim(), b.dim()); ++d) {
    if (!is_known(a.shape[d] <= 1) && !are_same_steps(a.strides[d], b.strides[d])) {
      return false;
    }
  }
  return a.dim() == b.dim();
}

Places::Places(const Graph& graph, Device otherwise, std::span<const Example> inputs) {
  const std::vector<std::optional<Device>> given = detail::input_devices(graph);
  size_t next = 0;
  for (Node* const node : graph.nodes()) {
    Device device = node->op() ? Device() : otherwise;
    bool lies_anyhow = false;
    if (node->kind() == Node::Kind::input && !inputs.empty()) {
      device = inputs[next].device;
      lies_anyhow = inputs[next++].lies_anyhow;
    } else if (node->kind() == Node::Kind::input) {
      device = given[next++].value_or(otherwise);
      // PyTorch's bodies take their operands as they lie, and so have strides without a range.
      const TensorSpec* const spec = Port(*node).spec();
      lies_anyhow = spec != nullptr && spec->dim() > 0 && range_of(spec->strides[0]).min < 0;
    } else if (node->kind() == Node::Kind::constant) {
      device = node->constant().device();
    }
    detail::for_each_port(node->operands(), [&](const Port& port) {
      device = device.is_cpu() ? device_of(*port.node) : device;
      lies_anyhow = lies_anyhow || places_.at(port.node).second;
    });
    for (const Operand& operand : node->operands()) {
      if (operand.literal() != nullptr && operand.literal()->kind() == Value::Kind::device) {
        device = operand.literal()->as<Device>();
      }
    }
    places_.try_emplace(node, device, lies_anyhow);
  }
}

bool may_view_unseen(const Op& op, std::span<const Example> examples, const Fragment& parts) {
  return op.schema().returns_views() && examples[0].lies_anyhow && parts.result_count() == 1 &&
         !parts.sources[0] && parts.result(0).spec()->dtype == examples[0].spec.dtype;
}

}  // namespace strata::rewriting
