#include <strata/export/plans.h>
#include <strata/export/quantize.h>
#include <strata/graph/detail/aliases.h>
#include <strata/graph/detail/ports.h>
#include <strata/graph/detail/splice.h>
#include <strata/nn/detail/quantize.h>

#include <algorithm>
#include <deque>
#include <ranges>
#include <set>

#include "quantize/weight_uses.h"

namespace strata::detail {
namespace {

/// Makes a program like another, but for its narrow weights.
class Quantizer {
 public:
  Quantizer(const ExportedProgram& program, WeightFormat format, const QuantizeOptions& options)
      : old_(program), preserved_(program.graph) {
    TensorMap tensors = program.state;
    tensors.insert(program.constants.begin(), program.constants.end());
    for (TiedWeight& weight : convertible_weights(tensors, format, options)) {
      weights_.push_back({std::move(weight)});
      for (const std::string& path : weights_.back().tied.paths) {
        by_path_[path] = &weights_.back();
      }
    }
    survey();
    auto wanted = std::views::filter(weights_, &Weight::is_wanted);
    std::vector<NarrowMatrix> narrow;
    for (const Weight& weight : wanted) {
      narrow.push_back(quantize_weight(weight.tied, format, weight.is_stored_flipped()));
    }
    settle_codes(narrow);
    for (size_t i = 0; Weight& weight : wanted) {
      weight.narrow = std::move(narrow[i++]);
    }
    std::erase_if(by_path_, [](const auto& entry) { return !entry.second->is_wanted(); });
    std::erase_if(shown_, [](const auto& entry) { return !entry.second.weight->is_wanted(); });
  }

  [[nodiscard]] std::vector<std::string> paths() const {
    std::vector<std::string> all;
    std::ranges::transform(by_path_, std::back_inserter(all),
                           [](const auto& entry) { return entry.first; });
    return all;
  }

  [[nodiscard]] ExportedProgram result() {
    new_.graph = Graph(old_.graph.shape_env());
    new_.signature.outputs = old_.signature.outputs;
    new_.state = converted(old_.state);
    new_.constants = converted(old_.constants);
    new_.converted_to = old_.converted_to;
    add_inputs();
    for (const Node* const node : old_.graph.nodes()) {
      if (node->kind() != Node::Kind::input && !shown_.contains(node)) {
        add(*node);
      }
    }
    new_.modules = old_.modules;
    for (ModuleEntry& module : new_.modules) {
      for (CallSignature& call : module.calls) {
        call.map_ports([&](const Port& port) { return twin_of(port); });
      }
    }
    new_.verify();
    return std::move(new_);
  }

 private:
  struct Weight {
    [[nodiscard]] bool is_wanted() const { return (has_row_use || has_column_use) && !must_stay; }
    /// Products are fastest with a row for each result.
    [[nodiscard]] bool is_stored_flipped() const { return !has_row_use; }

    TiedWeight tied;
    bool has_row_use = false;
    bool has_column_use = false;
    bool must_stay = false;
    NarrowMatrix narrow = {};
  };

  /// A node that gives a weight, or its transpose.
  struct Shown {
    Weight* weight;
    const Node* input;
    bool is_flipped = false;
  };

  [[nodiscard]] const Shown* shown_by(const Operand& operand) const {
    const auto found = operand.is_list() || operand.ports().empty()
                           ? shown_.end()
                           : shown_.find(operand.ports()[0].node);
    return found != shown_.end() ? &found->second : nullptr;
  }

  void survey() {
    const Aliases aliases(old_.graph, Aliases::Unknown::does_not_alias);
    std::set<size_t> mutated;
    for (const OutputSpec& output : old_.signature.outputs) {
      if (output.is_mutation()) {
        mutated.insert(old_.signature.target_of(output));
      }
    }
    std::set<const void*> kept_storages;
    for (size_t i = 0; i < old_.signature.inputs.size(); ++i) {
      const InputSpec& input = old_.signature.inputs[i];
      if (input.kind == InputSpec::Kind::user) {
        break;
      }
      Node& node = *old_.graph.inputs()[i];
      const MemoryUse& use = aliases.use_of(node);
      if (mutated.contains(i) || use.is_written || use.is_returned || use.is_addressed ||
          preserved_.ports.contains(node)) {
        kept_storages.insert(old_.tensor_for(input).storage().impl());
      }
      if (const auto weight = by_path_.find(input.path); weight != by_path_.end()) {
        shown_.emplace(&node, Shown{weight->second, &node});
      }
    }
    for (Weight& weight : weights_) {
      weight.must_stay = kept_storages.contains(weight.tied.tensor.storage().impl());
    }
    for (Node* const node : old_.graph.nodes()) {
      const std::optional<WeightUse> use = weight_use_of(*node);
      const Shown* const shown =
          node->operands().empty() ? nullptr : shown_by(node->operands()[use ? use->weight : 0]);
      if (shown != nullptr && use) {
        const bool by_rows = use->goes_by_rows != shown->is_flipped;
        (by_rows ? shown->weight->has_row_use : shown->weight->has_column_use) = true;
      } else if (shown != nullptr && !preserved_.ports.contains(*node)) {
        if (const std::optional<bool> flips = passes_matrix_on(*node)) {
          shown_.emplace(node, Shown{shown->weight, shown->input, shown->is_flipped != *flips});
        }
      }
    }
  }

  [[nodiscard]] static std::vector<std::pair<std::string, Tensor>> parts_of(
      const Weight& weight, const std::string& name) {
    std::vector<std::pair<std::string, Tensor>> parts = {
        {name + std::string(codes_suffix), weight.narrow.codes}};
    if (weight.narrow.scales.defined()) {
      parts.emplace_back(name + std::string(scales_suffix), weight.narrow.scales);
    }
    return parts;
  }

  [[nodiscard]] TensorMap converted(const TensorMap& tensors) const {
    TensorMap all;
    for (const auto& [path, tensor] : tensors) {
      const auto weight = by_path_.find(path);
      if (weight == by_path_.end()) {
        all[path] = tensor;
        continue;
      }
      for (const auto& [part_path, part] : parts_of(*weight->second, path)) {
        if (old_.state.contains(part_path) || old_.constants.contains(part_path)) {
          throw ExportError("cannot quantise {:?}: the program already has a tensor {:?}", path,
                            part_path);
        }
        all[part_path] = part;
      }
    }
    return all;
  }

  /// The parts of a parameter are buffers, and so move back among the inputs.
  void add_inputs() {
    using Kind = InputSpec::Kind;
    const std::vector<std::optional<Device>> devices = input_devices(old_.graph);
    std::unordered_map<const void*, size_t> first_on_storage;
    const auto declare = [&](InputSpec input, Node& node) {
      input.name = node.name();
      if (input.kind != Kind::user) {
        const auto [first, is_new] = first_on_storage.emplace(
            new_.tensor_for(input).storage().impl(), new_.signature.inputs.size());
        node.aliased_input = is_new ? std::nullopt : std::optional(first->second);
      } else if (node.aliased_input) {
        node.aliased_input = positions_.at(*node.aliased_input);
      }
      new_.signature.inputs.push_back(std::move(input));
    };
    for (const Kind kind : {Kind::parameter, Kind::buffer, Kind::constant, Kind::user}) {
      for (size_t i = 0; const InputSpec& input : old_.signature.inputs) {
        const Node& node = *old_.graph.inputs()[i++];
        if (!shown_.contains(&node) && input.kind == kind) {
          positions_[i - 1] = new_.signature.inputs.size();
          declare(input, *(twins_[&node] = &new_.graph.insert_copy(new_.graph.output(), node, {})));
        } else if (shown_.contains(&node) && std::max(input.kind, Kind::buffer) == kind) {
          for (const auto& [path, part] : parts_of(*shown_.at(&node).weight, input.path)) {
            Node& added =
                new_.graph.add_input(part.spec(), node.name() + path.substr(input.path.size()));
            if (devices[i - 1]) {
              new_.graph.set_input_device(added, *devices[i - 1]);
            }
            parts_[&node].emplace_back(added);
            declare({kind, {}, path, input.is_persistent}, added);
          }
          parts_[&node].resize(2, Value());
        }
      }
    }
  }

  [[nodiscard]] Port twin_of(const Port& port) const {
    return {*twins_.at(port.node), port.result, port.item};
  }

  Node& call_for(const Node& user, std::string_view op, std::vector<Operand> operands) {
    Node& node = new_.graph.insert_call(new_.graph.output(), get_op(op), std::move(operands));
    node.modules = user.modules;
    node.without_grad = user.without_grad;
    return node;
  }

  /// The operands that give a weight to the narrow operators, and then `more`.
  [[nodiscard]] std::vector<Operand> narrow_operands(const Shown& shown,
                                                     const std::vector<Operand>& more) const {
    std::vector<Operand> operands = parts_.at(shown.input);
    operands.emplace_back(shown.weight->narrow.columns);
    operands.insert(operands.end(), more.begin(), more.end());
    return operands;
  }

  /// What `user` reads in the place of `port`. A weight is widened for it alone.
  Port port_for(const Node& user, const Port& port) {
    const Shown* const shown = shown_by(port);
    if (shown == nullptr) {
      return twin_of(port);
    }
    Port matrix =
        call_for(user, "strata::narrow_matrix", narrow_operands(*shown, {port.spec()->dtype}));
    if (shown->weight->is_stored_flipped()) {
      matrix = call_for(user, "aten::contiguous", {call_for(user, "aten::t", {matrix})});
    }
    return shown->is_flipped ? call_for(user, "aten::t", {matrix}) : matrix;
  }

  void add(const Node& node) {
    const auto operands_for = [&](std::span<const Operand> operands) {
      return map_ports(operands, [&](const Port& port) { return port_for(node, port); });
    };
    const auto operand = [&](size_t i) { return operands_for(node.operands().subspan(i, 1))[0]; };
    if (node.kind() == Node::Kind::output) {
      new_.graph.set_outputs(operands_for(node.operands()));
      new_.graph.output().metadata = node.metadata;
      return;
    }
    if (node.op() && node.op()->name() == "aten::_assert_tensor_metadata" &&
        shown_by(node.operands()[0]) != nullptr) {
      return;
    }
    const std::optional<WeightUse> use = weight_use_of(node);
    const Shown* const shown = use ? shown_by(node.operands()[use->weight]) : nullptr;
    const bool by_rows = shown != nullptr && (use->goes_by_rows != shown->is_flipped) !=
                                                 shown->weight->is_stored_flipped();
    if (shown == nullptr || (use->is_lookup && !by_rows)) {
      twins_[&node] =
          &new_.graph.insert_copy(new_.graph.output(), node, operands_for(node.operands()));
    } else if (use->is_lookup) {
      const DType dtype = node.operands()[use->weight].ports()[0].spec()->dtype;
      twins_[&node] = &call_for(node, "strata::narrow_embedding",
                                narrow_operands(*shown, {operand(use->input), dtype}));
    } else {
      std::vector<Operand> operands =
          narrow_operands(*shown, {use->bias ? operand(*use->bias) : Value(), by_rows});
      operands.insert(operands.begin(), operand(use->input));
      twins_[&node] = &call_for(node, "strata::narrow_linear", std::move(operands));
    }
  }

  const ExportedProgram& old_;
  PreservedCalls preserved_;
  std::deque<Weight> weights_;
  std::map<std::string, Weight*> by_path_;
  std::unordered_map<const Node*, Shown> shown_;

  ExportedProgram new_;
  std::unordered_map<const Node*, Node*> twins_;
  /// The codes and the scales for an old input.
  std::unordered_map<const Node*, std::vector<Operand>> parts_;
  /// Where each other one has gone.
  std::unordered_map<size_t, size_t> positions_;
};

std::vector<std::string> convert_program(ExportedProgram& program, WeightFormat format,
                                         const QuantizeOptions& options) {
  Quantizer quantizer(program, format, options);
  std::vector<std::string> paths = quantizer.paths();
  if (!paths.empty()) {
    ExportedProgram converted = quantizer.result();
    if (program.graph.executor() != nullptr) {
      use_plans(converted);
    }
    program = std::move(converted);
  }
  return paths;
}

}  // namespace
}  // namespace strata::detail

namespace strata {

std::vector<std::string> quantize_weights(ExportedProgram& program, WeightFormat format,
                                          const QuantizeOptions& options) {
  program.verify();
  if (program.is_joint()) {
    throw ExportError(
        "a joint program has the gradients of its weights, so they cannot be quantised; quantise "
        "the module, and export that");
  }
  std::vector<std::string> paths = detail::convert_program(program, format, options);
  detail::release_old_weights();
  return paths;
}

}  // namespace strata
