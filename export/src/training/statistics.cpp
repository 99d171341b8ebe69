#include "training/statistics.h"

#include <strata/graph/detail/ports.h>

#include <algorithm>
#include <set>

#include "paths.h"
#include "training/mode_calls.h"

namespace strata::detail {
namespace {

/// The results of a functional batch normalization from this one on are the new statistics.
constexpr uint32_t first_new_statistic = 3;

bool is_batch_norm(const Node& node) {
  return node.op() && node.op()->name().starts_with("aten::") &&
         node.op()->name().find("batch_norm") != std::string::npos;
}

/// Whether it gives its first operand with the elements of its second.
bool is_assignment(const Node& node) {
  static const std::set<std::string_view> names{"aten::copy", "aten::copy_",
                                                "strata::with_elements"};
  return node.op() && names.contains(node.op()->name()) && !node.operands()[0].ports().empty() &&
         !node.operands()[1].ports().empty();
}

/// The node that gave a running statistic before any normalization had moved it.
const Node* first_statistic(const Operand& statistic) {
  Port port = statistic.ports().empty() ? Port() : statistic.ports()[0];
  while (port.node != nullptr) {
    Port value = port;
    while (is_assignment(*value.node)) {
      value = value.node->operands()[1].ports()[0];
    }
    if (!is_batch_norm(*value.node) || value.result < first_new_statistic ||
        value.node->operands()[value.result].ports().empty()) {
      break;
    }
    port = value.node->operands()[value.result].ports()[0];  // It stands where the result does.
  }
  return port.node;
}

class InPlaceStatistics {
 public:
  explicit InPlaceStatistics(ExportedProgram& program)
      : program_(program), graph_(program.graph), buffers_(buffer_paths(program)) {
    for (const ModuleEntry& entry : program.modules) {
      if (entry.mode.effect == TrainingMode::Effect::arguments) {
        following_.insert(entry.path);
      }
    }
    for (const OutputSpec& output : program.signature.outputs) {
      if (output.kind == OutputSpec::Kind::buffer_mutation) {
        mutated_.insert(output.target);
      }
    }
  }

  void run() && {
    for (Node* const node : graph_.nodes()) {
      if (is_assignment(*node)) {
        drop_if_idle(*node);
      } else if (!following_.contains(module_path(*node, ""))) {
        continue;
      } else if (is_increment(*node)) {
        rewrite_count(*node);
      } else if (is_batch_norm(*node) && node->op()->name() != "aten::batch_norm" &&
                 is_mode_call(*node) && can_update_in_place(*node, buffers_)) {
        rewrite_norm(*node);
      }
    }
    drop_idle_mutations();
  }

 private:
  Node& insert_for(Node& old, std::string_view name, std::vector<Operand> operands) {
    Node& node = graph_.insert_call(old, get_op(name), std::move(operands), {old.results()[0]});
    node.modules = old.modules;
    node.without_grad = old.without_grad;
    node.metadata = old.metadata;
    return node;
  }

  void rewrite_norm(Node& norm) {
    const std::span<const Operand> given = norm.operands();
    std::vector<Operand> operands(given.begin(), given.begin() + 5);
    operands.insert(operands.end(),
                    {ModeCall{&norm, {}, nullptr}.is_training(), *operand_named(norm, "momentum"),
                     *operand_named(norm, "eps"), false});
    graph_.replace_uses(norm, insert_for(norm, "aten::batch_norm", operands));
    for (uint32_t result = first_new_statistic; result < norm.results().size(); ++result) {
      move_readers({norm, result}, operands[result].ports()[0]);
    }
    graph_.erase(norm);
  }

  void rewrite_count(Node& increment) {
    const Port counter = increment.operands()[0].ports()[0];
    const auto buffer = buffers_.find(counter.node);
    const bool is_in_place = increment.op().value().schema().is_mutating();
    if (buffer == buffers_.end() || last_name_of(buffer->second) != batch_counter ||
        (!is_in_place && !mutated_.contains(buffer->second))) {
      return;
    }
    move_readers(increment, counter);
    if (!is_in_place) {
      insert_for(increment, "aten::add_.Scalar", {counter, 1});
      graph_.erase(increment);
    }
  }

  void move_readers(const Port& value, const Port& buffer) {
    graph_.replace_uses(value, buffer);
    updated_.insert(buffer.node);
  }

  /// An assignment may by now lead from a buffer to itself.
  void drop_if_idle(Node& assignment) {
    const Port target = assignment.operands()[0].ports()[0];
    if (updated_.contains(target.node) && assignment.operands()[1].ports()[0] == target) {
      graph_.replace_uses(assignment, target);
      graph_.erase(assignment);
    }
  }

  void drop_idle_mutations() {
    if (updated_.empty()) {
      return;
    }
    std::vector<OutputSpec> specs;
    std::vector<Operand> values;
    for (size_t i = 0; i < program_.signature.outputs.size(); ++i) {
      const OutputSpec& spec = program_.signature.outputs[i];
      const Operand& value = graph_.output().operands()[i];
      const bool is_idle = spec.kind == OutputSpec::Kind::buffer_mutation &&
                           updated_.contains(value.ports()[0].node) &&
                           buffers_.at(value.ports()[0].node) == spec.target;
      if (!is_idle) {
        specs.push_back(spec);
        values.push_back(value);
      }
    }
    program_.signature.outputs = std::move(specs);
    graph_.set_outputs(std::move(values));
  }

  ExportedProgram& program_;
  Graph& graph_;
  BufferPaths buffers_;
  std::set<std::string_view> following_;
  std::set<std::string, std::less<>> mutated_;
  std::set<const Node*> updated_;
};

}  // namespace

BufferPaths buffer_paths(const ExportedProgram& program) {
  BufferPaths paths;
  for (size_t i = 0; i < program.signature.inputs.size(); ++i) {
    if (const InputSpec& input = program.signature.inputs[i];
        input.kind == InputSpec::Kind::buffer) {
      paths.emplace(program.graph.inputs()[i], input.path);
    }
  }
  return paths;
}

bool can_update_in_place(const Node& norm, const BufferPaths& buffers) {
  bool reads_batch_statistics = false;
  for (const Node* const user : norm.users()) {
    for_each_port(user->operands(), [&](const Port& port) {
      reads_batch_statistics |=
          port.node == &norm && port.result > 0 && port.result < first_new_statistic;
    });
  }
  const auto is_buffer = [&](std::string_view name) {
    const Operand* const statistic = operand_named(norm, name);
    return statistic != nullptr && buffers.contains(first_statistic(*statistic));
  };
  return !reads_batch_statistics && is_buffer("running_mean") && is_buffer("running_var");
}

bool is_increment(const Node& node) {
  const auto is_one = [](const Operand& operand) {
    const Value* const literal = operand.literal();
    return literal != nullptr && literal->is_number() && !literal->as<Scalar>().is_symbolic() &&
           literal->as<double>() == 1;
  };
  return node.op() && (node.op()->name() == "aten::add" || node.op()->name() == "aten::add_") &&
         !node.operands()[0].ports().empty() &&
         std::ranges::all_of(node.operands().subspan(1), is_one);
}

void update_statistics_in_place(ExportedProgram& program) { InPlaceStatistics(program).run(); }

}  // namespace strata::detail
