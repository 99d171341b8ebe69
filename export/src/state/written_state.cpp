#include "state/written_state.h"

#include <strata/graph/detail/aliases.h>
#include <strata/graph/detail/ports.h>

#include <algorithm>
#include <ranges>

// ATen's composites need not declare what they write or pass on. Taking each to do both would make
// every weight a part of the state, so the two ways in which they do are looked for.
namespace strata::detail {
namespace {

/// Whether it is a normalization in training mode.
bool updates_statistics(const Node& call) {
  const Schema& schema = call.op()->schema();
  for (const std::string_view name : {"training", "use_input_stats"}) {
    if (const std::optional<size_t> flag = schema.find_argument(name)) {
      const Value* const literal = call.operands()[*flag].literal();
      return literal == nullptr || literal->kind() != Value::Kind::boolean ||
             !literal->as<Scalar>().is(0);
    }
  }
  return false;
}

/// The first operand, if the call may give that very tensor, as `type_as` and `dropout` do.
const Node* passed_on_by(Node& call) {
  if (call.operands().empty() || call.operands()[0].ports().empty() ||
      call.operands()[0].ports()[0].node == nullptr || call.results().empty()) {
    return nullptr;
  }
  const Port& first = call.operands()[0].ports()[0];
  const TensorSpec* const given = first.spec();
  const TensorSpec* const result = Port(call).spec();
  return given != nullptr && result != nullptr && given->dtype == result->dtype &&
                 given->numel().word() == result->numel().word()
             ? first.node
             : nullptr;
}

/// Joins to the written memory of `aliases` what composites may write or pass on to a write.
/// Gives the running statistics that are updated.
std::vector<const Node*> follow_composites(const Graph& graph, Aliases& aliases) {
  std::vector<const Node*> statistics;
  const std::vector<Node*> nodes = graph.nodes();
  for (Node* const node : std::views::reverse(nodes)) {
    if (!node->op() || !node->op()->is_composite()) {
      continue;
    }
    if (const Node* const source =
            aliases.use_of(*node).is_written ? passed_on_by(*node) : nullptr) {
      aliases.join(*source, *node);
    }
    for (const std::string_view name : {"running_mean", "running_var"}) {
      if (const std::optional<size_t> at = node->op()->schema().find_argument(name);
          at && updates_statistics(*node)) {
        for_each_port(node->operands().subspan(*at, 1),
                      [&](const Port& port) { statistics.push_back(port.node); });
      }
    }
  }
  return statistics;
}

}  // namespace

StorageSet written_storages(const ExportedProgram& program) {
  const std::vector<InputSpec>& inputs = program.signature.inputs;
  StorageSet written;
  const auto add = [&](size_t input) {
    if (inputs[input].kind != InputSpec::Kind::user) {
      written.insert(program.tensor_for(inputs[input]).storage().impl());
    }
  };
  for (const OutputSpec& output : program.signature.outputs) {
    if (output.is_mutation()) {
      add(program.signature.target_of(output));
    }
  }
  const Aliases declared(program.graph, Aliases::Unknown::does_not_alias);
  Aliases suspected = declared;
  const std::vector<const Node*> statistics = follow_composites(program.graph, suspected);
  for (size_t i = 0; i < std::min(inputs.size(), program.graph.inputs().size()); ++i) {
    const Node& input = *program.graph.inputs()[i];
    // `matmul(weight, x).relu_()` is no reason to copy a parameter.
    const Aliases& aliases = inputs[i].kind == InputSpec::Kind::parameter ? declared : suspected;
    if (aliases.use_of(input).is_written || std::ranges::any_of(statistics, [&](const Node* node) {
          return aliases.may_share(*node, input);
        })) {
      add(i);
    }
  }
  return written;
}

}  // namespace strata::detail
