#include "unflatten/program_index.h"

#include <algorithm>
#include <ranges>

#include "paths.h"

namespace strata::detail {

ProgramIndex::ProgramIndex(const ExportedProgram& program) {
  for (const ModuleEntry& module : program.modules) {
    modules_.emplace(module.path, &module);
  }
  for (size_t i = 0; i < program.signature.inputs.size(); ++i) {
    const InputSpec& input = program.signature.inputs[i];
    if (input.kind == InputSpec::Kind::parameter || input.kind == InputSpec::Kind::buffer) {
      Node* const node = program.graph.inputs()[i];
      State& state =
          by_tensor_.try_emplace(program.tensor_for(input).impl_or_null(), State{node, {}})
              .first->second;
      state.paths.push_back(input.path);
      by_input_.emplace(node, &state);
    }
  }
}

const CallSignature* ProgramIndex::signature_of(const ModuleFrame& call) const {
  const auto found = modules_.find(call.path);
  if (call.path.empty() || found == modules_.end() || found->second->calls.empty()) {
    return nullptr;
  }
  const std::vector<CallSignature>& calls = found->second->calls;
  if (call.call < 0 || std::cmp_greater_equal(call.call, calls.size())) {
    throw ExportError("the program has no signature for call {} of {:?}", call.call, call.path);
  }
  return &calls[call.call];
}

ModuleStack ProgramIndex::calls_of(const Node& node) const {
  if (node.modules.empty()) {
    throw ExportError("the node {:?} does not say which module made it", node.name());
  }
  ModuleStack calls;
  for (const ModuleFrame& caller : std::views::reverse(node.modules)) {
    if (calls.empty() || is_beneath(calls.back().path, caller.path)) {
      calls.push_back(caller);
    } else if (caller.path != calls.back().path && signature_of(caller) != nullptr) {
      throw ExportError(
          "{:?} calls {:?}, which does not lie beneath it, so its signature cannot be preserved",
          caller.path, calls.back().path);
    }
  }
  std::erase_if(calls, [](const ModuleFrame& call) { return call.path.empty(); });
  std::ranges::reverse(calls);
  return calls;
}

Node* ProgramIndex::state_input(const Node& input) const {
  const auto found = by_input_.find(&input);
  return found != by_input_.end() ? found->second->input : nullptr;
}

std::span<const std::string> ProgramIndex::paths_of(const Node& input) const {
  const auto found = by_input_.find(&input);
  return found != by_input_.end() ? found->second->paths : std::span<const std::string>();
}

std::optional<std::string> ProgramIndex::way_to(const Node& input, std::string_view path) const {
  for (const std::string& own : paths_of(input)) {
    if (is_beneath(own, path)) {
      return std::string(relative_to(path, own));
    }
  }
  return std::nullopt;
}

bool has_port(const std::vector<Operand>& leaves, const Port& port) {
  return std::ranges::any_of(
      leaves, [&](const Operand& leaf) { return std::ranges::count(leaf.ports(), port) > 0; });
}

}  // namespace strata::detail
