#include <strata/autograd/detail/overwrite_scope.h>
#include <strata/autograd/grad_mode.h>
#include <strata/export/program.h>
#include <strata/graph/detail/numbers.h>
#include <strata/graph/printable.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "boundary.h"
#include "precision/adapting_host.h"
#include "state/full_cache.h"
#include "tensors.h"

namespace strata {
namespace {

InputSpec::Kind kind_of_target(OutputSpec::Kind kind) {
  using enum OutputSpec::Kind;
  if (kind == parameter_mutation || kind == parameter_gradient) {
    return InputSpec::Kind::parameter;
  }
  return kind == buffer_mutation ? InputSpec::Kind::buffer : InputSpec::Kind::user;
}

/// Writes the leading `results` into their targets among `args`.
void apply_mutations(const ExportedProgram& program, Arguments args, Arguments results) {
  const std::vector<OutputSpec>& outputs = program.signature.outputs;
  std::vector<Tensor> targets;
  std::vector<Tensor> values;
  for (size_t i = 0; i < outputs.size() && outputs[i].is_mutation(); ++i) {
    targets.push_back(args[program.signature.target_of(outputs[i])].as<Tensor>());
    values.push_back(results[i].as<Tensor>());
  }
  for (Tensor& value : values) {  // One may be what another target held, as in an exchange.
    const auto is_shared = [&](const Tensor& target) { return target.shares_storage(value); };
    value = std::ranges::any_of(targets, is_shared) ? value.clone() : value;
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    const Port source = program.graph.output().operands()[i].ports()[0];
    const GradScope grad_mode(is_grad_enabled() &&
                              !detail::writes_without_grad(outputs[i], source));
    if (outputs[i].kind == OutputSpec::Kind::buffer_mutation) {
      detail::forget_history(targets[i]);
    }
    targets[i].copy_(values[i]);
  }
}

/// Runs a program's graph, and then makes its mutations.
class ProgramHost final : public detail::AdaptingHost {
 public:
  ProgramHost(const ExportedProgram& program, const std::optional<detail::Conversion>& conversion,
              detail::Widened& widened)
      : AdaptingHost(conversion, widened), program_(program) {}

  /// Gives None for each mutation, so that a plan may make it in place.
  Values conduct(Values args, const std::function<Values(Values)>& interpret) override {
    std::vector<Tensor> overwritten;
    std::vector<Tensor> with_history;
    for (const size_t i : detail::overwritten_inputs(program_)) {
      const Tensor& target = overwritten.emplace_back(args[i].as<Tensor>());
      if (program_.signature.inputs[i].kind == InputSpec::Kind::buffer && !target.is_leaf()) {
        with_history.push_back(target);
      }
    }
    with_history_ = with_history;
    const detail::OverwriteScope scope(overwritten);
    Values results = interpret(args);
    apply_mutations(program_, args, results);
    for (size_t i = 0; i < results.size() && program_.signature.outputs[i].is_mutation(); ++i) {
      results[i] = Value();
    }
    return results;
  }

  Values finish(Values results) override { return settled(std::move(results)); }
  [[nodiscard]] bool is_repeatable() const override { return true; }

  /// Gives a store to a buffer the effect on gradients that assigning to the buffer has.
  void before_write(const Node& node, Arguments args) override {
    if (detail::is_store(node) && std::ranges::any_of(with_history_, [&](const Tensor& buffer) {
          return buffer.is_same(args[0].as<Tensor>());
        })) {
      detail::forget_history(args[0].as<Tensor>());
    }
  }

 private:
  const ExportedProgram& program_;
  std::span<const Tensor> with_history_;
};

ValueTree results_tree(const ExportedProgram& program, Arguments results) {
  Values users;
  std::vector<ValueTree> gradients;
  std::vector<std::string> targets;
  for (size_t i = 0; i < results.size(); ++i) {
    if (const OutputSpec& output = program.signature.outputs[i]; output.is_gradient()) {
      gradients.emplace_back(results[i]);
      targets.push_back(output.target);
    } else if (!output.is_mutation()) {
      users.push_back(results[i]);
    }
  }
  ValueTree outputs = program.modules[0].calls[0].outputs.with_leaves(users);
  if (!program.is_joint()) {
    return outputs;
  }
  return std::pair(std::move(outputs),
                   ValueTree(ValueTree::Kind::map, gradients, std::move(targets)));
}

}  // namespace

size_t GraphSignature::target_of(const OutputSpec& output) const {
  const InputSpec::Kind kind = kind_of_target(output.kind);
  const auto found = std::ranges::find_if(inputs, [&](const InputSpec& input) {
    return input.kind == kind &&
           (kind == InputSpec::Kind::user ? input.name : input.path) == output.target;
  });
  if (found == inputs.end()) {
    throw ExportError("a {} output targets {:?}, but no {} input is called so", output.kind,
                      output.target, kind);
  }
  return found - inputs.begin();
}

ExportedProgram ExportedProgram::clone() const {
  verify();
  ExportedProgram copy;
  copy.graph = graph.clone();
  copy.signature = signature;
  copy.modules = modules;
  copy.state = state;
  copy.constants = constants;
  copy.converted_to = converted_to;
  detail::copy_tensors(copy);

  std::unordered_map<const Node*, Node*> twins;
  const std::vector<Node*> copied = copy.graph.nodes();
  for (const Node* const node : graph.nodes()) {
    twins.emplace(node, copied[twins.size()]);
  }
  const auto follow = [&](const Port& port) {
    return Port(*twins.at(port.node), port.result, port.item);
  };
  for (ModuleEntry& module : copy.modules) {
    for (CallSignature& call : module.calls) {
      call.map_ports(follow);
    }
  }
  return copy;
}

ValueTree ExportedProgram::call(const ValueTree& inputs) const {
  const detail::Boundary boundary = detail::boundary_of(*this);
  if (signature.outputs.size() != graph.output().operands().size()) {
    verify();
  }
  Values args;
  for (size_t i = 0; i < boundary.first_input; ++i) {
    args.emplace_back(tensor_for(signature.inputs[i]));
  }
  std::vector<Tensor> written_state;
  for (const OutputSpec& output : signature.outputs) {
    if (output.is_mutation() && output.kind != OutputSpec::Kind::input_mutation) {
      written_state.push_back(args[signature.target_of(output)].as<Tensor>());
    }
  }
  const std::optional<detail::Conversion> conversion = detail::conversion_of(*this);
  const auto run = [&](Values users, Bindings& bindings) {
    std::ranges::move(users, std::back_inserter(args));
    detail::Widened widened;
    ProgramHost host(*this, conversion, widened);
    return graph.run(std::move(args), bindings, &host);
  };
  try {
    return results_tree(*this,
                        boundary.pass(boundary.leaves_of(inputs), run, written_state, conversion));
  } catch (const IndexError&) {
    detail::explain_full_cache(*this, boundary.leaves_of(inputs));
    throw;
  }
}

std::map<std::string, SymRange> ExportedProgram::ranges() const {
  std::map<std::string, SymRange> ranges;
  for (const Node* const input : graph.inputs()) {
    for (const Scalar& symbol : detail::symbols_given_by(*input)) {
      if (symbol.is_integer()) {
        ranges.emplace(to_string(symbol), range_of(symbol.to_sym_int()));
      }
    }
  }
  return ranges;
}

bool ExportedProgram::is_joint() const {
  return std::ranges::any_of(signature.outputs, [](const OutputSpec& output) {
    return output.kind == OutputSpec::Kind::loss || output.is_gradient();
  });
}

const Tensor& ExportedProgram::tensor_for(const InputSpec& input) const {
  const bool is_state = input.kind != InputSpec::Kind::constant && input.is_persistent;
  const TensorMap& tensors = is_state ? state : constants;
  const auto found = tensors.find(input.path);
  if (found == tensors.end() || !found->second.defined()) {
    throw ExportError("the {} {:?} is not among the program's {}", input.kind, input.path,
                      is_state ? "state" : "constants");
  }
  return found->second;
}

std::string to_string(const ExportedProgram& program) {
  std::string text = to_string(program.graph) + "inputs:\n";
  const auto add_line = [&](std::string_view line) { text += "  " + printable(line) + '\n'; };
  for (const InputSpec& input : program.signature.inputs) {
    const bool shows_path = !input.path.empty() && input.path != input.name;
    add_line(fmt::format("{}: {}{}{}", input.name, input.is_persistent ? "" : "non-persistent ",
                         input.kind, shows_path ? ' ' + input.path : ""));
  }
  text += "outputs:\n";
  const std::span<const Operand> values = program.graph.output().operands();
  for (size_t i = 0; i < std::min(values.size(), program.signature.outputs.size()); ++i) {
    const OutputSpec& output = program.signature.outputs[i];
    add_line(fmt::format("{}: {}{}{}", values[i], output.kind, output.target.empty() ? "" : " of ",
                         output.target));
  }
  const std::map<std::string, SymRange> ranges = program.ranges();
  text += ranges.empty() ? "" : "ranges:\n";
  for (const auto& [name, range] : ranges) {
    add_line(fmt::format("{}: {}", name, range));
  }
  return text;
}

std::string_view to_string(InputSpec::Kind kind) {
  constexpr std::array names{"parameter", "buffer", "constant", "user"};
  return names.at(static_cast<size_t>(kind));
}

std::string_view to_string(OutputSpec::Kind kind) {
  constexpr std::array names{
      "parameter_mutation", "buffer_mutation", "input_mutation", "user", "loss",
      "parameter_gradient", "input_gradient"};
  return names.at(static_cast<size_t>(kind));
}

}  // namespace strata
