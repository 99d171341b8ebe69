#include "unflatten/writes.h"

#include <strata/graph/detail/aliases.h>
#include <strata/graph/detail/ports.h>

#include <algorithm>
#include <set>

#include "tensors.h"

namespace strata::detail {
namespace {

bool is_view(const Node& node) {
  return node.op() && !node.op()->schema().is_mutating() &&
         (node.op()->schema().returns_views() || node.op()->has_tag(Tag::hides_view));
}

/// Has each reader of a parameter or buffer read its first input, rather than that for another of
/// its paths or what an in-place call passed on. Then no module need hand it to another.
void read_state_directly(ExportedProgram& program, const ProgramIndex& index) {
  const auto direct = [&](const Port& port) {
    Node* const input = index.state_input(*maker_of(port).node);
    return input != nullptr ? Port(*input) : port;
  };
  for (ModuleEntry& module : program.modules) {
    for (CallSignature& call : module.calls) {
      call.arguments = call.arguments.map(direct);
    }
  }
  for (Node* const node : program.graph.nodes()) {
    const std::vector<Operand> operands = map_ports(node->operands(), direct);
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!std::ranges::equal(operands[i].ports(), node->operands()[i].ports())) {
        program.graph.set_operand(*node, i, operands[i]);
      }
    }
  }
}

class Writer {
 public:
  Writer(ExportedProgram& program, const ProgramIndex& index)
      : graph_(program.graph), index_(index), order_(graph_.nodes()) {
    for (const Node* const node : order_) {
      positions_.emplace(node, positions_.size());
    }
  }

  /// `value`, or a copy of it if it is memory that one of the `targets` holds.
  Port safe_from(const std::set<const Node*>& targets, const Port& value) {
    const Node* source = value.node;
    while (is_view(*source) && !source->operands()[0].ports().empty()) {
      source = source->operands()[0].ports()[0].node;
    }
    if (!targets.contains(source)) {
      return value;
    }
    static const Op clone = get_op("aten::clone");
    return insert_after(position_of(*value.node), {}, clone, {value}, *value.spec());
  }

  /// Copies `value` into `target`. Values that the target held on the way there may cross a
  /// preserved signature of which they are no part; those go through the target too.
  void write(Node& target, const Port& value, bool without_grad) {
    for (const Port& step : steps_from(target)) {
      if (step != value && position_of(*step.node) < position_of(*value.node) &&
          !stray_readers(step, last_read(target, step)).empty()) {
        store(target, step, without_grad || step.node->without_grad);
      }
    }
    store(target, value, without_grad);
  }

 private:
  /// Inputs all count as the last of them.
  [[nodiscard]] size_t position_of(const Node& node) const {
    return std::max(positions_.at(&node), graph_.inputs().size() - 1);
  }

  [[nodiscard]] ModuleStack calls_of(const Node& node) const {
    return node.op() || !node.modules.empty() ? index_.calls_of(node) : ModuleStack();
  }

  /// What became of `target` in turn, if each write to it was made a pure call on it.
  [[nodiscard]] std::vector<Port> steps_from(Node& target) const {
    const TensorSpec& spec = *Port(target).spec();
    std::vector<Port> steps{target};
    for (size_t next = 0; next < steps.size(); ++next) {
      const Port step = steps[next];
      for (Node* const user : step.node->users()) {
        if (!user->op() || user->op()->schema().is_mutating() ||
            (user->results().size() == 1 &&
             std::ranges::count(user->operands()[0].ports(), step) == 0)) {
          continue;
        }
        for (uint32_t result = 0; result < user->results().size(); ++result) {
          const Port port(*user, result);
          if (port.spec() != nullptr && port.spec()->dtype == spec.dtype &&
              identical(port.spec()->shape, spec.shape) && std::ranges::count(steps, port) == 0) {
            steps.push_back(port);
          }
        }
      }
    }
    steps.erase(steps.begin());
    std::ranges::sort(steps, {}, [&](const Port& port) { return position_of(*port.node); });
    return steps;
  }

  /// Where `value` has been made, and all that read `target` or a view of it so far have done so.
  [[nodiscard]] size_t last_read(const Node& target, const Port& value) const {
    size_t last = position_of(*value.node);
    std::vector<const Node*> views{&target};
    for (size_t next = 0; next < views.size(); ++next) {
      for (const Node* const user : views[next]->users()) {
        if (user != &graph_.output()) {
          last = std::max(last, position_of(*user));
        }
        if (is_view(*user) && std::ranges::count(views, user) == 0) {
          views.push_back(user);
        }
      }
    }
    return last;
  }

  /// The readers of `value` after `position` that it reaches only by crossing a preserved signature
  /// of which it is no part.
  [[nodiscard]] std::vector<Node*> stray_readers(const Port& value, size_t position) const {
    const ModuleStack from = calls_of(*value.node);
    std::vector<Node*> readers;
    for (Node* const user : value.node->users()) {
      if (!user->op() || position_of(*user) <= position) {
        continue;
      }
      const ModuleStack to = calls_of(*user);
      const auto [left, entered] = std::ranges::mismatch(from, to);
      const auto lacks = [&](CallOperands CallSignature::* leaves) {
        return [&, leaves](const ModuleFrame& call) {
          const CallSignature* const signature = index_.signature_of(call);
          return signature != nullptr && !has_port(signature->*leaves, value);
        };
      };
      if (std::any_of(left, from.end(), lacks(&CallSignature::results)) ||
          std::any_of(entered, to.end(), lacks(&CallSignature::arguments))) {
        readers.push_back(user);
      }
    }
    return readers;
  }

  void store(Node& target, const Port& value, bool without_grad) {
    // The write belongs to a module that holds the target, or that was passed it and made the
    // value.
    size_t position = last_read(target, value);
    ModuleStack calls = calls_of(*order_[position]);
    const ModuleStack makers = calls_of(*value.node);
    const auto may_write = [&](const ModuleFrame& call) {
      const CallSignature* const signature = index_.signature_of(call);
      return index_.way_to(target, call.path) ||
             (signature != nullptr && has_port(signature->arguments, target) &&
              std::ranges::count(makers, call) > 0);
    };
    while (!calls.empty() && !may_write(calls.back())) {
      while (std::ranges::count(calls_of(*order_[position + 1]), calls.back()) > 0) {
        ++position;
      }
      calls.pop_back();
    }
    static const Op copy = get_op("aten::copy_");
    insert_after(position, calls, copy, {target, value}, *Port(target).spec()).without_grad =
        without_grad;
    for (Node* const reader : stray_readers(value, position)) {
      const std::vector<Operand> operands = map_ports(
          reader->operands(), [&](const Port& port) { return port == value ? target : port; });
      for (size_t i = 0; i < operands.size(); ++i) {
        if (!operands[i].ports().empty()) {
          graph_.set_operand(*reader, i, operands[i]);
        }
      }
    }
  }

  /// With no `calls`, it goes with the node at `position`. It takes that node's position too.
  Node& insert_after(size_t position, std::optional<ModuleStack> calls, const Op& op,
                     std::vector<Operand> operands, const TensorSpec& result) {
    Node& node = graph_.insert_call(*order_[position + 1], op, std::move(operands), {result});
    node.modules = calls ? std::move(*calls) : calls_of(*order_[position]);
    node.modules.insert(node.modules.begin(), ModuleFrame());
    positions_.emplace(&node, position);
    return node;
  }

  Graph& graph_;
  const ProgramIndex& index_;
  std::vector<Node*> order_;
  std::unordered_map<const Node*, size_t> positions_;
};

}  // namespace

void restore_writes(ExportedProgram& program, const ProgramIndex& index) {
  read_state_directly(program, index);
  const std::vector<OutputSpec>& specs = program.signature.outputs;
  const std::span<const Operand> own = program.graph.output().operands();
  const std::vector<Operand> outputs(own.begin(), own.end());
  const auto count = std::ranges::count_if(specs, &OutputSpec::is_mutation);
  program.graph.set_outputs({outputs.begin() + count, outputs.end()});

  std::vector<Node*> targets;
  for (const OutputSpec& mutation : std::span(specs).first(count)) {
    Node* const input = program.graph.inputs()[program.signature.target_of(mutation)];
    targets.push_back(index.state_input(*input) != nullptr ? index.state_input(*input) : input);
  }
  Writer writer(program, index);
  const std::set<const Node*> written(targets.begin(), targets.end());
  std::vector<Port> values;
  for (const Operand& value : std::span(outputs).first(count)) {
    values.push_back(writer.safe_from(written, value.ports()[0]));
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    writer.write(*targets[i], values[i], writes_without_grad(specs[i], values[i]));
  }
}

}  // namespace strata::detail
