#include <strata/kernels/copy.h>
#include <strata/plan/detail/planner.h>

#include <algorithm>

#include "front/cache.h"
#include "front/gradient.h"

namespace strata {
namespace {

class BoxedCall final : public detail::PlannedCall {
 public:
  BoxedCall(Arguments given, const detail::BoxedFunction& function)
      : PlannedCall(given), function_(function) {}

  [[nodiscard]] Values trace(Arguments stand_ins) override { return function_(stand_ins); }

 private:
  const detail::BoxedFunction& function_;
};

}  // namespace

detail::Planner::Planner(PlanOptions options, PlannerTraits traits) {
  if (options.max_plans == 0) {
    throw ValueError("option 'max_plans' is 0, but must be at least 1");
  }
  cache_ = std::make_unique<Cache>(std::move(options), traits);
}

detail::Planner::~Planner() = default;

std::optional<detail::PlannedResults> detail::Planner::try_run(PlannedCall& call) {
  const std::shared_ptr<planning::Instance> instance = cache_->instance_for(call);
  if (!instance) {
    return std::nullopt;
  }
  const BlockingCopies blocking;  // A plan holds no waits.
  return PlannedResults{planning::run_on_tape(*instance, call.args, call.places),
                        instance->plan->trace.skeleton};
}

Values detail::Planner::run(Arguments args, const BoxedFunction& function, const Graph* graph) {
  BoxedCall call(args, function);
  call.graph = graph;
  std::optional<PlannedResults> results = try_run(call);
  return results ? std::move(results->values) : function(args);
}

void detail::Planner::start_over(const Graph& /*graph*/) { cache_->clear(); }

PlanReport detail::Planner::report() const { return cache_->report(); }

void detail::deliver(Arguments results, Arguments places) {
  if (results.size() != places.size()) {
    throw ValueError("into: the function gives {} tensors, but argument 'results' has {}",
                     results.size(), places.size());
  }
  SmallVector<std::pair<Tensor, Tensor>, 4> copies;
  for (size_t i = 0; i < results.size(); ++i) {
    const auto& result = results[i].as<Tensor>();
    const auto& place = places[i].as<Tensor>();
    if (!identical(result.sym_sizes(), place.sym_sizes())) {
      throw ShapeError("into: result {} is {}, but its place is {}", i, results[i], places[i]);
    }
    if (is_complex(result.dtype()) && !is_complex(place.dtype())) {
      throw TypeError("into: result {} is {}, but its place is {}", i, results[i], places[i]);
    }
    if (!result.is_same(place)) {
      // It may lie in the place of another.
      const bool is_threatened = std::ranges::any_of(
          places, [&](const Value& other) { return other.as<Tensor>().shares_storage(result); });
      copies.emplace_back(place, is_threatened ? result.clone() : result);
    }
  }
  for (const auto& [place, result] : copies) {
    place.copy_(result);
  }
}

void detail::use_plans(Graph& graph, const PlanOptions& options, PlannerTraits traits) {
  for (const size_t position : options.weights) {
    if (position >= graph.inputs().size()) {
      throw ValueError("option 'weights' names input {}, but the graph has {} inputs", position,
                       graph.inputs().size());
    }
  }
  graph.set_executor(std::make_shared<Planner>(options, traits));
}

void use_plans(Graph& graph, const PlanOptions& options) { detail::use_plans(graph, options, {}); }

PlanReport plan_report(const Graph& graph) {
  const auto* const planner = dynamic_cast<const detail::Planner*>(graph.executor());
  if (planner == nullptr) {
    throw GraphError("the graph has no plans; call use_plans() on it first");
  }
  return planner->report();
}

}  // namespace strata
