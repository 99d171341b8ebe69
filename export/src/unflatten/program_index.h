#pragma once

#include <strata/export/program.h>

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace strata::detail {

/// Answers what unflattening asks about the modules and the state of a program.
class ProgramIndex {
 public:
  explicit ProgramIndex(const ExportedProgram& program);

  /// That of a call, if it is preserved and not the root's.
  [[nodiscard]] const CallSignature* signature_of(const ModuleFrame& call) const;

  [[nodiscard]] bool has_module(const std::string& path) const { return modules_.contains(path); }

  /// The calls within which `node` stands, each beneath the one before, without the root. A caller
  /// that is no ancestor of the node's own module is left out. Throws ExportError if such a one's
  /// signature is preserved, or if the node has no module stack.
  [[nodiscard]] ModuleStack calls_of(const Node& node) const;

  /// The first input for the same tensor as `input`, if that is a parameter or a buffer.
  [[nodiscard]] Node* state_input(const Node& input) const;

  /// Those of the parameter or buffer for `input`. Any other input has none.
  [[nodiscard]] std::span<const std::string> paths_of(const Node& input) const;

  /// The way from the module at `path` to the parameter or buffer for `input`, if it has one.
  [[nodiscard]] std::optional<std::string> way_to(const Node& input, std::string_view path) const;

 private:
  struct State {
    Node* input;
    std::vector<std::string> paths;
  };

  std::unordered_map<std::string_view, const ModuleEntry*> modules_;
  std::unordered_map<const void*, State> by_tensor_;
  std::unordered_map<const Node*, const State*> by_input_;
};

/// Whether `port` is among the leaves of a signature.
[[nodiscard]] bool has_port(const std::vector<Operand>& leaves, const Port& port);

}  // namespace strata::detail
