#pragma once

#include <strata/graph/detail/executor.h>
#include <strata/plan/plan.h>

#include <memory>
#include <optional>

#pragma GCC visibility push(default)

namespace strata::detail {

using Words = std::vector<int64_t>;

/// One call of a function over flat lists.
class PlannedCall {
 public:
  PlannedCall(const PlannedCall&) = delete;
  PlannedCall& operator=(const PlannedCall&) = delete;

  /// Appends all that the function may go by besides the `args`.
  virtual void describe(Words& /*words*/) const {}
  /// Calls the function on stand-ins for the `args`.
  [[nodiscard]] virtual Values trace(Arguments stand_ins) = 0;
  /// What the caller needs in order to rebuild a result like that of the latest `trace`.
  [[nodiscard]] virtual std::shared_ptr<const void> skeleton() const { return nullptr; }

  Arguments args;
  /// Empty, or a tensor for each one among the results, in which a plan may compute it.
  Arguments places;
  /// If the function runs a graph, whose inputs tell which sizes will vary.
  const Graph* graph = nullptr;

 protected:
  explicit PlannedCall(Arguments given) : args(given) {}
  ~PlannedCall() = default;
};

struct PlannedResults {
  Values values;
  std::shared_ptr<const void> skeleton;
};

/// What kind of function a planner is for.
struct PlannerTraits {
  /// It finds tensors in variables and modules, which may come to hold others.
  bool reads_variables = false;
  /// It was functionalized, so that its copies to outside tensors stand for earlier writes.
  bool writes_back = false;
  /// Every size is to be symbolic from the start.
  bool expects_other_sizes = false;
};

/// Keeps the plans of one function, and decides for each call whether one serves. Any number of
/// threads may use it.
class Planner final : public Executor {
 public:
  /// Throws ValueError for bad options.
  explicit Planner(PlanOptions options, PlannerTraits traits = {});
  ~Planner() override;

  /// Nothing if the caller must call the function itself.
  [[nodiscard]] std::optional<PlannedResults> try_run(PlannedCall& call);

  [[nodiscard]] Values run(Arguments args, const BoxedFunction& function,
                           const Graph* graph = nullptr);
  [[nodiscard]] Values run(const Graph& graph, Arguments args,
                           const BoxedFunction& interpret) override {
    return run(args, interpret, &graph);
  }
  void start_over(const Graph& graph) override;

  [[nodiscard]] PlanReport report() const;

 private:
  class Cache;
  std::unique_ptr<Cache> cache_;
};

void use_plans(Graph& graph, const PlanOptions& options, PlannerTraits traits);

/// Copies each of `results` to its place, unless it is there already.
void deliver(Arguments results, Arguments places);

}  // namespace strata::detail

#pragma GCC visibility pop
