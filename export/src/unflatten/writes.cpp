#include "unflatten/writes.h"

#include <strata/graph/detail/aliases.h>
#include <strata/graph/detail/ports.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "tensors.h"

namespace strata::detail {
namespace {

bool is_view(const Node& node) {
  return node.op() && !node.op()->schema().is_mutating() &&
         (node.op()->schema().returns_views() || node.op()->has_tag(Tag::hides_view));
}

/// The node whose memory `port` shows.
const Node* source_of(const Port& port) {
  const Node* source = maker_of(port).node;
  while (is_view(*source) && !source->operands()[0].ports().empty()) {
    source = maker_of(source->operands()[0].ports()[0]).node;
  }
  return source;
}

/// Has each node that reads a port read `direct(port)`.
void redirect_readers(ExportedProgram& program, const std::function<Port(const Port&)>& direct) {
  for (Node* const node : program.graph.nodes()) {
    const std::vector<Operand> operands = map_ports(node->operands(), direct);
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!std::ranges::equal(operands[i].ports(), node->operands()[i].ports())) {
        program.graph.set_operand(*node, i, operands[i]);
      }
    }
  }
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
  redirect_readers(program, direct);
}

/// The same for an argument that a preserved module writes to: its caller has the tensor already.
void read_arguments_directly(ExportedProgram& program, const ProgramIndex& index) {
  PortMap<Port> arguments;
  const auto direct = [&](const Port& port) {
    const auto found = arguments.find(port);
    return found != arguments.end() ? found->second : port;
  };
  for (Node* const node : program.graph.nodes()) {
    const std::optional<Op>& op = node->op();
    for (uint32_t r = 0; op && r < op->schema().results.size(); ++r) {
      const Port passed_on(*node, r);
      if (!op->schema().results[r].is_written() || passed_on.spec() == nullptr) {
        continue;
      }
      const Operand& operand = node->operands()[op->schema().aliased_argument(r).value()];
      const Port written = operand.ports().empty() ? Port() : direct(operand.ports()[0]);
      for (const ModuleFrame& call : std::views::reverse(node->modules)) {
        const CallSignature* const signature = index.signature_of(call);
        if (signature == nullptr) {
          continue;
        }
        if (written.node == nullptr || has_port(signature->results, passed_on)) {
          break;
        }
        if (has_port(map_ports(signature->arguments.operands(), direct), written)) {
          arguments.emplace(passed_on, written);
          break;
        }
      }
    }
  }
  for (ModuleEntry& module : program.modules) {
    for (CallSignature& call : module.calls) {
      call.map_ports(direct);
    }
  }
  redirect_readers(program, direct);
}

/// The values that preserved calls assign to each buffer, by the buffer's first input.
std::map<const Node*, std::vector<Port>> assignments_in(const ExportedProgram& program,
                                                        const ProgramIndex& index) {
  std::map<std::string_view, const Node*> buffers;
  for (size_t i = 0; i < program.signature.inputs.size(); ++i) {
    if (const InputSpec& input = program.signature.inputs[i];
        input.kind == InputSpec::Kind::buffer) {
      buffers.emplace(input.path, index.state_input(*program.graph.inputs()[i]));
    }
  }
  std::map<const Node*, std::vector<Port>> assignments;
  for (const ModuleEntry& module : std::span(program.modules).subspan(1)) {
    for (const CallSignature& call : module.calls) {
      for (size_t i = 0; i < call.assigned.size(); ++i) {
        if (const auto buffer = buffers.find(call.assigned_paths[i]); buffer != buffers.end()) {
          for_each_port(std::span(&call.assigned[i], 1),
                        [&](const Port& port) { assignments[buffer->second].push_back(port); });
        }
      }
    }
  }
  return assignments;
}

class Writer {
 public:
  Writer(ExportedProgram& program, const ProgramIndex& index)
      : graph_(program.graph),
        index_(index),
        order_(graph_.nodes()),
        assignments_(assignments_in(program, index)) {
    for (const Node* const node : order_) {
      positions_.emplace(node, positions_.size());
    }
    note_last_writes();
  }

  /// `value`, or a copy of it if it is memory that one of the `targets` holds.
  Port safe_from(const std::set<const Node*>& targets, const Port& value) {
    if (!targets.contains(source_of(value))) {
      finals_.insert(value.node);
      return value;
    }
    static const Op clone = get_op("aten::clone");
    const Port copy = insert_after(settled_at(value), {}, clone, {value}, *value.spec());
    originals_.emplace(copy, value);
    return copy;
  }

  /// Copies `value` into `target`. Values that the target held on the way there may cross a
  /// preserved signature of which they are no part; those go through the target too.
  void write(Node& target, const Port& value, bool without_grad) {
    const auto assigned = assignments_.find(&target);
    const bool is_assigned = assigned != assignments_.end();
    std::vector<Port> steps = is_assigned ? assigned->second : steps_from(target);
    std::ranges::sort(steps, {}, [&](const Port& port) { return position_of(*port.node); });
    for (const Port& step : steps) {
      if (step != value && position_of(*step.node) < position_of(*value.node) &&
          (is_assigned ? can_store(target, step, value)
                       : !stray_readers(step, last_read(target, step)).empty())) {
        store(target, step, (without_grad && !is_assigned) || step.node->without_grad);
      }
    }
    store(target, value, without_grad);
  }

  /// Call once all has been written.
  [[nodiscard]] DeferredWrites deferred_writes() const {
    DeferredWrites deferred;
    for (const auto& [buffer, values] : assignments_) {
      for (const Port& value : values) {
        const auto store = stores_.find(value);
        for (const ModuleFrame& call : calls_of(*value.node)) {
          if (store == stores_.end() || std::ranges::count(store->second, call) == 0) {
            deferred.emplace(index_.signature_of(call), index_.paths_of(*buffer)[0]);
          }
        }
      }
    }
    deferred.erase(nullptr);
    return deferred;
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
  [[nodiscard]] static std::vector<Port> steps_from(Node& target) {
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
    return steps;
  }

  /// In a graph with writes in place, a value may change after the node that made it.
  void note_last_writes() {
    const Aliases aliases(graph_, Aliases::Unknown::does_not_alias);
    std::unordered_map<const MemoryUse*, size_t> by_memory;
    for (const Node* const node : order_) {
      for (size_t i = 0; node->op() && i < node->operands().size(); ++i) {
        if (node->op()->schema().arguments[i].is_written()) {
          for_each_port(node->operands().subspan(i, 1), [&](const Port& port) {
            by_memory[&aliases.use_of(*port.node)] = position_of(*node);
          });
        }
      }
    }
    for (const Node* const node : order_) {
      if (const auto found = by_memory.find(&aliases.use_of(*node)); found != by_memory.end()) {
        last_writes_.emplace(node, found->second);
      }
    }
  }

  /// Where `value` has been made, and written for the last time.
  [[nodiscard]] size_t settled_at(const Port& value) const {
    const auto written = last_writes_.find(value.node);
    return std::max(position_of(*value.node), written != last_writes_.end() ? written->second : 0);
  }

  /// Whether `target` can hold `step` until it gets its final `value`.
  [[nodiscard]] bool can_store(Node& target, const Port& step, const Port& value) const {
    return settled_at(step) == position_of(*step.node) && source_of(value) != &target &&
           source_of(step) != &target && step.spec()->dtype == Port(target).spec()->dtype &&
           identical(step.spec()->shape, Port(target).spec()->shape);
  }

  /// Where `value` has been made, and all that read `target` or a view of it so far have done so.
  [[nodiscard]] size_t last_read(const Node& target, const Port& value) const {
    size_t last = settled_at(value);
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

  /// Whether `reader` gives a view that is returned or is some buffer's value. An assigned tensor
  /// stays as it is at the next assignment, so such a view must not be one of the buffer.
  [[nodiscard]] bool outlives_store(const Node& reader) const {
    std::vector<const Node*> views{&reader};
    for (size_t next = 0; next < views.size(); ++next) {
      const Node& view = *views[next];
      if (&view == &graph_.output()) {
        return true;
      }
      if (is_view(view)) {
        if (finals_.contains(&view)) {
          return true;
        }
        views.insert(views.end(), view.users().begin(), view.users().end());
      }
    }
    return false;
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
    const auto original = originals_.find(value);
    stores_[original != originals_.end() ? original->second : value] = calls;
    static const Op copy = get_op("aten::copy_");
    insert_after(position, calls, copy, {target, value}, *Port(target).spec()).without_grad =
        without_grad;
    for (Node* const reader : stray_readers(value, position)) {
      if (assignments_.contains(&target) && outlives_store(*reader)) {
        continue;
      }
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
    ModuleStack modules = calls ? std::move(*calls) : calls_of(*order_[position]);
    modules.insert(modules.begin(), ModuleFrame());
    // It must not come after a write that was put outside its call, or the call would fall in two.
    std::vector<Node*>& earlier = inserted_[position];
    auto next = earlier.end();
    const auto can_precede = [&](const Node& other) {
      return other.modules.size() < modules.size() &&
             std::ranges::none_of(
                 other.operands(),
                 [&](const Operand& operand) {
                   return std::ranges::equal(operand.ports(), operands[0].ports());
                 });
    };
    while (next != earlier.begin() && can_precede(**std::prev(next))) {
      --next;
    }
    Node& node = graph_.insert_call(next != earlier.end() ? **next : *order_[position + 1], op,
                                    std::move(operands), {result});
    node.modules = std::move(modules);
    earlier.insert(next, &node);
    positions_.emplace(&node, position);
    return node;
  }

  Graph& graph_;
  const ProgramIndex& index_;
  std::vector<Node*> order_;
  std::unordered_map<const Node*, size_t> positions_;
  std::unordered_map<const Node*, size_t> last_writes_;
  std::map<const Node*, std::vector<Port>> assignments_;
  /// The nodes that give final values.
  std::set<const Node*> finals_;
  /// For each clone of a final value, that value.
  PortMap<Port> originals_;
  /// The calls within which each value is stored.
  PortMap<ModuleStack> stores_;
  /// What has been put after each position, in order.
  std::unordered_map<size_t, std::vector<Node*>> inserted_;
};

}  // namespace

DeferredWrites restore_writes(ExportedProgram& program, const ProgramIndex& index) {
  read_state_directly(program, index);
  read_arguments_directly(program, index);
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
  return writer.deferred_writes();
}

}  // namespace strata::detail
