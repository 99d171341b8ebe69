#pragma once

#include <strata/export/program.h>

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "training/switch.h"

namespace strata {
class GraphModule;
}

namespace strata::detail {

/// What it takes to switch one module of an unflattened tree.
struct ModuleMode {
  TrainingMode current;
  /// Why it cannot leave that mode. Empty if it can.
  std::string obstacle;
  /// All that the program had for it.
  std::set<std::string, std::less<>> paths;
  /// Those that hold its mode calls, each with the path of the module whose graph it is.
  std::vector<std::pair<Graph, std::string>> graphs;
};

/// Gives each module of the tree that was made from `program` its mode and its dtype.
void restore_modes(GraphModule& root, const ExportedProgram& program,
                   const ModeObstacles& obstacles);

}  // namespace strata::detail
