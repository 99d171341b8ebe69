// A kernel knows only that an index is out of range, and in a plan not even of which tensor. So
// after a failure the graph's integer arithmetic is run again, on copies, up to the first write
// that does not fit. That also finds a full cache if a table of positions has ended first, and it
// costs the runs that succeed nothing.
#include "state/full_cache.h"

#include <strata/autograd/grad_mode.h>
#include <strata/dispatch/key_scope.h>
#include <strata/export/instance.h>
#include <strata/graph/detail/admission.h>
#include <strata/graph/detail/aliases.h>
#include <strata/graph/detail/node_call.h>
#include <strata/graph/detail/numbers.h>
#include <strata/kernels/reductions.h>
#include <strata/ops/detail/copies_with_layout.h>

#include <algorithm>
#include <unordered_map>

namespace strata::detail {
namespace {

bool is_index_dtype(DType dtype) { return dtype == DType::int64 || dtype == DType::int32; }

bool gives_only_positions(const Node& node) {
  return !node.results().empty() &&
         std::ranges::all_of(node.results(), [](const ResultSpec& result) {
           const auto* const spec = std::get_if<TensorSpec>(&result);
           return spec != nullptr ? is_index_dtype(spec->dtype) || spec->dtype == DType::boolean
                                  : std::holds_alternative<Value>(result);
         });
}

class PositionRun {
 public:
  PositionRun(const ExportedProgram& program, Arguments inputs)
      : program_(program), bindings_(program.graph.shape_env()) {
    const std::vector<Node*>& nodes = program.graph.inputs();
    const size_t first_input = nodes.size() - inputs.size();
    std::vector<const Node*> holders;
    std::vector<Tensor> tensors;
    for (size_t i = 0; i < nodes.size(); ++i) {
      const Value given = i < first_input ? Value(program.tensor_for(program.signature.inputs[i]))
                                          : inputs[i - first_input];
      bind_input(*nodes[i], given, bindings_);
      if (!given.is_tensor()) {
        known_[nodes[i]] = {given};
      } else if (gives_only_positions(*nodes[i])) {
        holders.push_back(nodes[i]);
        tensors.push_back(given.as<Tensor>());
      }
    }
    for (size_t i = 0; const Tensor& copy : copies_with_layout(tensors, std::nullopt)) {
      known_[holders[i++]] = {copy};
    }
  }

  /// The message for the first write past the end of the state.
  [[nodiscard]] std::optional<std::string> find_overflow() {
    for (const Node* const node : program_.graph.nodes()) {
      if (!node->op()) {
        continue;
      }
      if (std::optional<std::string> message = overflow_of(*node)) {
        return message;
      }
      if (gives_only_positions(*node) && subgraphs_of(*node).empty() &&
          !node->op()->has_tag(Tag::random) && !node->op()->has_tag(Tag::effectful)) {
        follow(*node);
      }
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] std::optional<Value> value_at(const Port& port) const {
    if (port.node == nullptr) {
      return Value();
    }
    const auto found = known_.find(port.node);
    return found != known_.end() ? std::optional(found->second[port.result]) : std::nullopt;
  }

  [[nodiscard]] std::optional<Value> value_of(const Operand& operand) {
    if (const Value* const literal = operand.literal()) {
      return map_numbers(*literal,
                         [&](const Scalar& number) { return bindings_.evaluate(number); });
    }
    if (!operand.is_list()) {
      return value_at(operand.ports()[0]);
    }
    std::vector<Tensor> tensors;
    for (const Port& port : operand.ports()) {
      const std::optional<Value> item = value_at(port);
      if (!item) {
        return std::nullopt;
      }
      tensors.push_back(item->as<Tensor>());
    }
    return Value(std::move(tensors));
  }

  /// Makes the call, if all of its operands are known.
  void follow(const Node& node) {
    Values args;
    for (const Operand& operand : node.operands()) {
      std::optional<Value> value = value_of(operand);
      if (!value) {
        return;
      }
      args.push_back(std::move(*value));
    }
    Values results = call_node(node, args);
    if (!node.defined_symbols().empty()) {
      bind_results(node, results, bindings_);
    }
    known_[&node] = std::move(results);
  }

  /// For a call such as `index_copy_`, `index_put` or `scatter`: the positions that it writes to
  /// along each dimension of its first operand, where those are known.
  [[nodiscard]] std::vector<Tensor> written_positions(const Node& node) {
    const auto operand = [&](std::string_view name) -> const Operand* {
      const std::optional<size_t> at = node.op()->schema().find_argument(name);
      return at ? &node.operands()[*at] : nullptr;
    };
    if (operand("indices") != nullptr && operand("values") != nullptr) {
      const Value indices = value_of(*operand("indices")).value_or(Value());
      const auto is_mask = [](const Tensor& t) {
        return t.defined() && !is_index_dtype(t.dtype());
      };
      return {indices.tensors().begin(), std::ranges::find_if(indices.tensors(), is_mask)};
    }
    if (operand("index") == nullptr || operand("dim") == nullptr ||
        (operand("source") == nullptr && operand("src") == nullptr)) {
      return {};
    }
    const Value index = value_of(*operand("index")).value_or(Value());
    if (!index.is_tensor()) {
      return {};
    }
    std::vector<Tensor> positions(1 + wrap_dim(value_of(*operand("dim")).value().as<int64_t>(),
                                               node.operands()[0].ports()[0].spec()->dim()));
    positions.back() = index.as<Tensor>();
    return positions;
  }

  [[nodiscard]] std::optional<std::string> overflow_of(const Node& node) {
    const bool has_target = !node.operands().empty() && !node.operands()[0].ports().empty() &&
                            node.operands()[0].ports()[0].node != nullptr &&
                            node.operands()[0].ports()[0].spec() != nullptr;
    if (!has_target) {
      return std::nullopt;
    }
    const Port& target = node.operands()[0].ports()[0];
    const std::vector<Tensor> positions = written_positions(node);
    for (int64_t dim = 0; dim < std::min(std::ssize(positions), target.spec()->dim()); ++dim) {
      if (!positions[dim].defined() || positions[dim].numel() == 0) {
        continue;
      }
      const int64_t capacity = bindings_.evaluate(target.spec()->shape[dim]).to_sym_int().guard();
      const InputSpec* const state =
          max(positions[dim]).item<int64_t>() >= capacity ? state_behind(target) : nullptr;
      if (state != nullptr) {
        return fmt::format(
            "the cache is full: the state {:?} has a capacity of {} positions, and this call would "
            "write past them; reset the instance, or export the model with a larger cache",
            name_of(*state), capacity);
      }
    }
    return std::nullopt;
  }

  /// The input that `port` is a view or a later value of, unless that is a user's.
  [[nodiscard]] const InputSpec* state_behind(Port port) const {
    const Aliases aliases(program_.graph, Aliases::Unknown::does_not_alias);
    while (port.node->op() && !port.node->operands().empty() &&
           !port.node->operands()[0].ports().empty()) {
      const Port& earlier = port.node->operands()[0].ports()[0];
      if (earlier.node == nullptr || earlier.spec() == nullptr ||
          !(aliases.may_share(*port.node, *earlier.node) ||
            identical(port.spec()->shape, earlier.spec()->shape))) {
        return nullptr;
      }
      port = earlier;
    }
    const std::vector<Node*>& inputs = program_.graph.inputs();
    const size_t at = std::ranges::find(inputs, port.node) - inputs.begin();
    if (at == inputs.size() || program_.signature.inputs[at].kind == InputSpec::Kind::user) {
      return nullptr;
    }
    const auto is_mutated = [&](const OutputSpec& output) {
      return output.is_mutation() && program_.signature.target_of(output) == at;
    };
    return aliases.use_of(*port.node).is_written ||
                   std::ranges::any_of(program_.signature.outputs, is_mutated)
               ? &program_.signature.inputs[at]
               : nullptr;
  }

  /// PyTorch may reach a buffer as a constant, whose name tells the user nothing.
  [[nodiscard]] const std::string& name_of(const InputSpec& state) const {
    const auto is_alias = [&](const InputSpec& input) {
      return program_.tensor_for(input).shares_storage(program_.tensor_for(state));
    };
    return state.kind == InputSpec::Kind::constant
               ? std::ranges::find_if(program_.signature.inputs, is_alias)->path
               : state.path;
  }

  const ExportedProgram& program_;
  Bindings bindings_;
  std::unordered_map<const Node*, Values> known_;
};

}  // namespace

void explain_full_cache(const ExportedProgram& program, Arguments inputs) {
  std::optional<std::string> message;
  try {
    const CleanStateScope clean;
    const NoGradScope no_grad;
    message = PositionRun(program, inputs).find_overflow();
  } catch (const Error&) {
    return;  // The positions cannot be worked out, so the first error stands.
  }
  if (message) {
    throw CacheFullError(*message);
  }
}

}  // namespace strata::detail
