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
  /// The positions of the inputs that are the same on most runs. Like captured tensors, they are
  /// folded and packed.
  std::vector<size_t> weights = {};
};

/// From now on, runs `graph` from plans, as `compile` does a function. One plan serves all values
/// of its symbolic sizes. The results differ only by rounding.
///
///     auto graph = trace(model, x);
///     use_plans(graph);
///     Tensor y = graph(x);
///
/// A run that is made under a mode is interpreted as before. A plan is made anew when an operator
/// has written to a weight, and reads an exposed one afresh on each run. This counts as an edit, so
/// no other thread may be running the graph. Throws ValueError for bad options.
void use_plans(Graph& graph, const PlanOptions& options = {});

/// What has become of the runs of a graph or of a compiled function.
struct PlanReport {
  int64_t planned_runs = 0;
  int64_t interpreted_runs = 0;
  int64_t plans_made = 0;
  size_t plans_kept = 0;
  /// A line for each step of the newest plan: "convolution + batch_norm + relu". Those within a
  /// loop or a branch follow it, indented.
  std::vector<std::string> steps;
  /// The weights that it neither folds nor packs, because their storage is exposed. See
  /// `Storage::seal`.
  std::vector<std::string> unpacked;
  /// The reason for the latest interpreted run.
  std::string why_interpreted;
  /// What each of the `steps` took in a recent run. A loop's time includes that of its steps.
  std::vector<double> step_seconds;
  /// The calls that the newest plan makes through the dispatcher, each with the reason.
  std::vector<std::string> boxed;
  /// The memory that one thread's run of it works in, at the latest sizes.
  int64_t arena_bytes = 0;
};

/// A table of the steps and their times, after the counts.
[[nodiscard]] std::string to_string(const PlanReport& report);

/// Throws GraphError unless `use_plans` was called on the graph.
[[nodiscard]] PlanReport plan_report(const Graph& graph);

}  // namespace strata

template <>
struct fmt::formatter<strata::PlanReport> : strata::detail::TextFormatter<strata::PlanReport> {};

#pragma GCC visibility pop
