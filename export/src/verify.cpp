#include <strata/export/program.h>
#include <strata/graph/detail/admission.h>
#include <strata/graph/detail/ports.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "boundary.h"
#include "precision/conversion.h"

namespace strata {
namespace {

void check_count(std::string_view what, size_t listed, size_t actual) {
  if (listed != actual) {
    throw ExportError("the signature lists {} {}, but the graph has {}", listed, what, actual);
  }
}

void check_inputs(const ExportedProgram& program) {
  const std::vector<InputSpec>& inputs = program.signature.inputs;
  check_count("inputs", inputs.size(), program.graph.inputs().size());
  std::set<std::string_view> paths;
  Bindings bindings(program.graph.shape_env());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const InputSpec& input = inputs[i];
    const Node& node = *program.graph.inputs()[i];
    if (input.name != node.name()) {
      throw ExportError("the signature calls input {} {:?}, but the graph calls it {:?}", i,
                        input.name, node.name());
    }
    if (i > 0 && input.kind < inputs[i - 1].kind) {
      throw ExportError(
          "the {} input {:?} is out of order: parameters come first, then buffers, constants and "
          "the user's",
          input.kind, input.name);
    }
    if (input.kind == InputSpec::Kind::user) {
      continue;
    }
    if (!paths.insert(input.path).second) {
      throw ExportError("two inputs have the path {:?}", input.path);
    }
    const Tensor& tensor = program.tensor_for(input);
    if (const auto reason = detail::misfit(
            node, program.converted_to ? detail::as_exported(node, tensor) : tensor, bindings)) {
      throw ExportError("the {} {:?} does not fit the graph: {}", input.kind, input.path, *reason);
    }
  }
}

int section_of(const OutputSpec& output) {
  return output.is_mutation() ? 0 : output.is_gradient() ? 2 : 1;
}

/// That of an output which must be one tensor. Null if it is not known.
const TensorSpec* tensor_output(const ExportedProgram& program, size_t index) {
  const Operand& value = program.graph.output().operands()[index];
  if (value.is_list() || value.ports().empty() || value.ports()[0].node == nullptr) {
    throw ExportError("output {} is a {}, so it must be a tensor, but it is {}", index,
                      program.signature.outputs[index].kind, value);
  }
  return value.ports()[0].spec();
}

void check_outputs(const ExportedProgram& program) {
  const std::vector<OutputSpec>& outputs = program.signature.outputs;
  check_count("outputs", outputs.size(), program.graph.output().operands().size());
  std::set<std::pair<int, size_t>> targets;
  size_t users = 0;
  size_t losses = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const OutputSpec& output = outputs[i];
    if (i > 0 && section_of(output) < section_of(outputs[i - 1])) {
      throw ExportError(
          "output {}, a {}, is out of order: mutations come first, then the user's, then gradients",
          i, output.kind);
    }
    users += section_of(output) == 1 ? 1 : 0;
    if (output.kind == OutputSpec::Kind::user) {
      continue;
    }
    const TensorSpec* const spec = tensor_output(program, i);
    if (output.kind == OutputSpec::Kind::loss) {
      if (++losses > 1 || (spec != nullptr && spec->numel().word() != 1)) {
        throw ExportError("a joint program has one loss, which has one element");
      }
      continue;
    }
    const size_t target = program.signature.target_of(output);
    if (Port(*program.graph.inputs()[target]).spec() == nullptr) {
      throw ExportError("a {} output targets {:?}, which is no tensor", output.kind, output.target);
    }
    if (!targets.emplace(section_of(output), target).second) {
      throw ExportError("two {} outputs target {:?}", output.kind, output.target);
    }
  }
  if (losses == 0 && program.is_joint()) {
    throw ExportError("the program has gradients, but no loss");
  }
  if (const ValueTree& tree = program.modules[0].calls[0].outputs; tree.leaves().size() != users) {
    throw ExportError("the root module returns {}, but the signature has {} outputs for the user",
                      tree.structure(), users);
  }
}

bool is_pair_of_inputs(const ValueTree& inputs) {
  return inputs.size() == 2 && inputs[0].kind() == ValueTree::Kind::tuple &&
         inputs[1].kind() == ValueTree::Kind::map;
}

void check_modules(const ExportedProgram& program) {
  if (!program.modules[0].path.empty()) {
    throw ExportError("the first module must be the root, but is {:?}", program.modules[0].path);
  }
  const std::vector<Node*> all = program.graph.nodes();
  const std::unordered_set<const Node*> nodes(all.begin(), all.end());
  std::set<std::string_view> paths;
  for (const ModuleEntry& module : program.modules) {
    if ((module.same_as && !paths.contains(*module.same_as)) || !paths.insert(module.path).second) {
      throw ExportError("the module {:?} is listed twice, or before the one that it is the same as",
                        module.path);
    }
    const auto fits = [&](size_t count, const std::vector<Operand>& leaves) {
      bool is_fine = module.path.empty() || count == leaves.size();
      detail::for_each_port(leaves, [&](const Port& port) {
        is_fine = is_fine && nodes.contains(port.node) && port.spec() != nullptr;
      });
      return is_fine && std::ranges::none_of(leaves, &Operand::is_list);
    };
    for (const CallSignature& call : module.calls) {
      if (!is_pair_of_inputs(call.inputs) || !fits(call.inputs.leaves().size(), call.arguments) ||
          !fits(call.outputs.leaves().size(), call.results) ||
          !fits(call.assigned_paths.size(), call.assigned)) {
        throw ExportError("the call signature of the module {:?} does not fit the graph",
                          module.path);
      }
    }
  }
}

}  // namespace

void ExportedProgram::verify() const {
  graph.verify();
  check_inputs(*this);
  (void)detail::boundary_of(*this);
  check_modules(*this);
  check_outputs(*this);
}

}  // namespace strata
