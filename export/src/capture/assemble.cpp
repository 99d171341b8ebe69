#include "capture/assemble.h"

#include <strata/graph/detail/aliases.h>
#include <strata/graph/detail/ports.h>
#include <strata/graph/passes.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>

#include "tensors.h"

namespace strata::detail {
namespace {

OutputSpec mutation_of(const InputSpec& input) {
  using enum OutputSpec::Kind;
  if (input.kind == InputSpec::Kind::user) {
    return {input_mutation, input.name};
  }
  return {input.kind == InputSpec::Kind::buffer ? buffer_mutation : parameter_mutation, input.path};
}

/// Copies the traced graph, since inputs can only be appended.
class Assembly {
 public:
  explicit Assembly(ExportedProgram& program)
      : program_(program),
        traced_(std::exchange(program.graph, Graph(program.graph.shape_env()))),
        traced_inputs_(std::exchange(program.signature.inputs, {})) {}

  void run(bool functional, std::span<const size_t> assigned) && {
    add_inputs(false);
    add_constants();
    add_inputs(true);
    for (const Node* const node : traced_.nodes()) {
      if (functional && node->op() && node->op()->schema().is_mutating()) {
        note_write(*node);
      } else if (node->op() || node->kind() == Node::Kind::assertion) {
        Graph& graph = program_.graph;
        twins_[node] = &graph.insert_copy(graph.output(), *node, operands_of(*node));
      }
    }
    add_outputs(assigned);
    for (ModuleEntry& module : program_.modules) {
      for (CallSignature& call : module.calls) {
        call.map_ports([&](const Port& port) { return twin_of(port); });
      }
    }
  }

 private:
  void add_inputs(bool of_user) {
    for (size_t i = 0; i < traced_inputs_.size(); ++i) {
      if ((traced_inputs_[i].kind == InputSpec::Kind::user) == of_user) {
        const Node& input = *traced_.inputs()[i];
        twins_[&input] = &program_.graph.insert_copy(program_.graph.output(), input, {});
        program_.signature.inputs.push_back(traced_inputs_[i]);
        program_.signature.inputs.back().name = twins_[&input]->name();
      }
    }
  }

  void add_constants() {
    std::unordered_map<std::string, Node*> lifted;
    for (const Node* const node : traced_.nodes()) {
      if (node->kind() != Node::Kind::constant || is_plain_number(*node)) {
        continue;
      }
      Node*& input = lifted[constant_key(node->constant())];
      if (input == nullptr) {
        std::string path = fmt::format("constant_{}", lifted.size() - 1);
        while (program_.state.contains(path) || program_.constants.contains(path)) {
          path += '_';
        }
        input = &program_.graph.add_input(node->results()[0], path);
        program_.constants[path] = node->constant().shallow_copy();
        program_.signature.inputs.push_back({InputSpec::Kind::constant, input->name(), path});
      }
      twins_[node] = input;
    }
  }

  /// A number in the place of a tensor, which can be written as a literal wherever it is used.
  static bool is_plain_number(const Node& node) {
    const auto takes_literal = [&](const Node* user) {
      return user->op() && std::ranges::none_of(user->operands(), [&](const Operand& operand) {
               return operand.is_list() &&
                      std::ranges::count(operand.ports(), &node, &Port::node) > 0;
             });
    };
    return node.kind() == Node::Kind::constant && node.constant().spec().is_number &&
           std::ranges::all_of(node.users(), takes_literal);
  }

  [[nodiscard]] Port twin_of(const Port& port) const {
    return {*twins_.at(port.node), port.result, port.item};
  }

  [[nodiscard]] std::vector<Operand> follow(std::span<const Operand> operands) const {
    return map_ports(operands, [&](const Port& port) { return twin_of(port); });
  }

  [[nodiscard]] std::vector<Operand> operands_of(const Node& node) const {
    std::vector<Operand> operands(node.operands().begin(), node.operands().end());
    for (Operand& operand : operands) {
      const Node* const source = operand.ports().empty() ? nullptr : operand.ports()[0].node;
      if (source != nullptr && !twins_.contains(source)) {
        operand = source->constant().item();
      }
    }
    return follow(operands);
  }

  void note_write(const Node& write) {
    const Node* const written = maker_of(write.operands()[0].ports()[0]).node;
    const std::vector<Node*>& inputs = program_.graph.inputs();
    const auto twin = twins_.find(written);
    const auto target = std::ranges::find(inputs, twin != twins_.end() ? twin->second : nullptr);
    if (!is_store(write) || target == inputs.end()) {
      throw ExportError(
          "the module changes the shape or the strides of '{}', which a functional program cannot "
          "express; work on a view of it, or export with .functional = false",
          written->name());
    }
    final_values_.insert_or_assign(target - inputs.begin(), operands_of(write)[1]);
    twins_[&write] = *target;  // What returns the written input returns that very tensor.
  }

  void add_outputs(std::span<const size_t> assigned) {
    std::vector<Operand> results = follow(traced_.output().operands());
    for (const size_t input : std::views::reverse(assigned)) {
      final_values_.insert_or_assign(input, results.back());
      results.pop_back();
    }
    std::vector<Operand> values;
    std::vector<OutputSpec> mutations;
    for (const auto& [input, value] : final_values_) {
      values.push_back(value);
      mutations.push_back(mutation_of(program_.signature.inputs[input]));
    }
    std::ranges::copy(results, std::back_inserter(values));
    program_.graph.set_outputs(std::move(values));
    std::vector<OutputSpec>& outputs = program_.signature.outputs;
    outputs.insert(outputs.begin(), mutations.begin(), mutations.end());
  }

  ExportedProgram& program_;
  Graph traced_;
  std::vector<InputSpec> traced_inputs_;
  std::unordered_map<const Node*, Node*> twins_;
  /// By the position of the input that is written.
  std::map<size_t, Operand> final_values_;
};

}  // namespace

void assemble(ExportedProgram& program, bool functional, std::span<const size_t> assigned) {
  eliminate_dead_code(program.graph);
  Assembly(program).run(functional, assigned);
}

}  // namespace strata::detail
