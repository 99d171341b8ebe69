#pragma once

#include <strata/graph/graph.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

struct PlanOptions {
  /// How many plans are kept. The one that was used least recently goes first.
  size_t max_plans = 8;
  /// The positions of the inputs that are the same on most runs. Like the graph's constants, they
  /// are folded and packed.
  std::vector<size_t> weights = {};
};

/// From now on, runs `graph` from a plan that is made for the sizes of its arguments, with
/// constants folded, weights packed and calls fused. The results differ only by rounding.
///
///     auto graph = trace(model, x);
///     use_plans(graph);
///     const NoGradScope no_grad;
///     Tensor y = graph(x);
///
/// A run that needs gradients or is made under a mode is interpreted as before. A plan is made anew
/// when an operator has written to a weight, and reads an exposed one afresh on each run. This
/// counts as an edit, so no other thread may be running the graph. Throws ValueError for bad
/// options.
void use_plans(Graph& graph, const PlanOptions& options = {});

/// What has become of a graph's runs since `use_plans`.
struct PlanReport {
  int64_t planned_runs = 0;
  int64_t interpreted_runs = 0;
  int64_t plans_made = 0;
  size_t plans_kept = 0;
  /// A line for each step of the newest plan: "convolution + batch_norm + relu".
  std::vector<std::string> steps;
  /// The weights that it neither folds nor packs, because their storage is exposed. See
  /// `Storage::seal`.
  std::vector<std::string> unpacked;
  /// The reason for the latest interpreted run.
  std::string why_interpreted;
};

/// Throws GraphError unless `use_plans` was called on the graph.
[[nodiscard]] PlanReport plan_report(const Graph& graph);

}  // namespace strata

#pragma GCC visibility pop
