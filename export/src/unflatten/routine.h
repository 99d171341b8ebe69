#pragma once

#include <strata/export/unflatten.h>
#include <strata/plan/detail/planner.h>

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "boundary.h"
#include "unflatten/module_modes.h"

namespace strata::detail {

/// By the text of the port, which no edit gives to another.
using SpecsByPort = std::unordered_map<std::string, TensorSpec>;

/// One graph of a module.
///
/// The graph's first inputs and outputs are the leaves of `inputs` and `outputs`. Any others are
/// *hidden*: tensors that cross a preserved signature without being part of it, and then the
/// data-dependent symbols that it uses. All routines of one run share the values of symbols.
struct Routine {
  Graph graph;
  ValueTree inputs = {};
  ValueTree outputs = {};
  bool is_preserved = false;
  /// The path of a buffer that the module assigned to, if only a caller can write that.
  std::string deferred_write = {};
  /// What each module call in the graph runs, unless its module has been replaced.
  std::unordered_map<const Node*, std::shared_ptr<const Routine>> callees = {};
  /// What its nodes give in the calls that it serves with other specs than it records.
  std::shared_ptr<std::vector<SpecsByPort>> other_calls =
      std::make_shared<std::vector<SpecsByPort>>();
};

/// The tree like `structure` of those of `values` that are not hidden.
[[nodiscard]] inline ValueTree visible_part(const ValueTree& structure, Arguments values) {
  return structure.with_leaves(values.first(structure.leaves().size()));
}

struct GraphModuleBody {
  std::string type;
  /// No two are equivalent.
  std::vector<std::shared_ptr<const Routine>> routines;

  /// What direct calls run in turn: the routine of each exported call if its signature was
  /// preserved, and otherwise just the first.
  std::vector<const Routine*> rotation;
  std::atomic<size_t> turn{0};

  /// Whether a subgraph holds calls of it, which run without it.
  bool is_called_in_body = false;

  /// For "name@1": the module "name", whose state and children its routine uses.
  std::shared_ptr<GraphModule> owner;

  /// The paths of the state in it and beneath it that a call gives a new value as a whole.
  std::vector<std::string> overwritten_state;

  ModuleMode mode;
  /// That of the whole model at export, and what `to` has made of it in this module.
  DType exported_dtype = default_dtype;
  std::optional<Conversion> conversion;

  /// For the root: how its inputs are checked, and the paths of the state that it writes.
  std::optional<Boundary> boundary;
  std::vector<std::string> written_state;

  /// Null until `use_plans`.
  std::unique_ptr<Planner> planner;
};

}  // namespace strata::detail
