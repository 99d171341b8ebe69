#pragma once

#include <strata/graph/detail/ports.h>

#include <memory>
#include <variant>
#include <vector>

#include "unflatten/program_index.h"

namespace strata::detail {

/// One unbroken run of a module in a flat graph, and what crosses its edge.
struct ModuleCall {
  ModuleFrame frame;
  const CallSignature* signature = nullptr;
  ModuleCall* parent = nullptr;
  /// Its own nodes and the calls that it makes, in order.
  std::vector<std::variant<const Node*, std::unique_ptr<ModuleCall>>> steps = {};

  /// The leaves of its signature, if it has one, then whatever else it takes from its parent.
  std::vector<Operand> arguments = {};
  /// The same for what it gives. Those beyond the signature are in order of definition.
  std::vector<Operand> results = {};
};

/// The tree of the calls in `program`, whose writes are in place. A call takes no constant, and no
/// state that its module has a way to.
[[nodiscard]] std::unique_ptr<ModuleCall> outline(const ExportedProgram& program,
                                                  const ProgramIndex& index);

}  // namespace strata::detail
