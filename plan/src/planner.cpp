#include <strata/autograd/grad_mode.h>
#include <strata/core/detail/mutex.h>
#include <strata/graph/detail/outside_effects.h>
#include <strata/kernels/detail/packed_layer.h>
#include <strata/plan/plan.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "buffers.h"
#include "plan.h"

namespace strata {
namespace {

using planning::Plan;

/// All that a plan is made for, but for the elements and the offsets of the tensors.
using Signature = std::vector<int64_t>;

Signature signature_of(Arguments args) {
  Signature words = {detail::PackedLayer::threads(), static_cast<int64_t>(is_grad_enabled())};
  for (const Value& argument : args) {
    words.push_back(static_cast<int64_t>(argument.kind()));
    if (argument.is_tensor()) {
      const TensorSpec& spec = argument.as<Tensor>().spec();
      words.insert(words.end(), {static_cast<int64_t>(spec.dtype),
                                 static_cast<int64_t>(spec.is_number), spec.dim()});
      for (int64_t d = 0; d < spec.dim(); ++d) {
        words.insert(words.end(), {spec.shape[d].word(), spec.strides[d].word()});
      }
    } else {
      const std::string text = to_string(argument);
      words.push_back(std::ssize(text));
      words.insert(words.end(), text.begin(), text.end());
    }
  }
  return words;
}

/// Keeps the plans of one graph, and decides for each run whether one serves.
class Planner final : public detail::Executor {
 public:
  explicit Planner(PlanOptions options) : options_(std::move(options)) {}

  Values run(const Graph& graph, Arguments args, const detail::BoxedFunction& interpret) override {
    std::string_view obstacle = obstacle_to_plans(graph, args);
    std::shared_ptr<const Plan> plan;
    if (obstacle.empty()) {
      plan = plan_for(graph, args, interpret);
      if (std::optional<Values> results = plan->try_run(args)) {
        const std::scoped_lock lock(mutex_);
        ++report_.planned_runs;
        return std::move(*results);
      }
      obstacle = plan->obstacle();
    }
    {
      const std::scoped_lock lock(mutex_);
      ++report_.interpreted_runs;
      report_.why_interpreted = obstacle;
    }
    return interpret(args);
  }

  void start_over(const Graph& graph) override {
    const std::scoped_lock lock(mutex_);
    plans_.clear();
    constants_.clear();
    const std::string effect = detail::outside_effect_of(graph);
    outside_effect_ = effect.empty() ? effect : "the graph " + effect;
    for (const Node* const node : graph.nodes()) {
      if (node->kind() == Node::Kind::constant) {
        constants_.push_back(node->constant());
      }
    }
  }

  [[nodiscard]] PlanReport report() const {
    const std::scoped_lock lock(mutex_);
    PlanReport report = report_;
    report.plans_kept = plans_.size();
    return report;
  }

 private:
  struct Entry {
    Signature signature;
    std::shared_ptr<const Plan> plan;
  };

  /// Empty if there is none.
  [[nodiscard]] std::string_view obstacle_to_plans(const Graph& graph, Arguments args) const {
    const detail::ThreadKeys& keys = detail::thread_state.keys;
    if (!((keys.included | keys.modes) - keys.excluded).empty()) {
      return "a mode is active";
    }
    if (!outside_effect_.empty()) {
      return outside_effect_;
    }
    const auto is_opaque = [](const Value& argument) {
      return argument.kind() > Value::Kind::string;
    };
    if (args.size() != graph.inputs().size() || std::ranges::any_of(args, is_opaque)) {
      return "the arguments are not one tensor, number or string for each input";
    }
    std::string_view obstacle;
    const auto look_at = [&](const Tensor& tensor) {
      if (!planning::is_plain(tensor)) {
        obstacle = "a tensor is not a plain one on the CPU";
      } else if (is_grad_enabled() && tensor.requires_grad()) {
        obstacle = "gradients are needed; run it under a NoGradScope";
      }
    };
    for_each_tensor(args, look_at);
    std::ranges::for_each(constants_, look_at);
    return obstacle;
  }

  /// Null if none is kept. It drops one that is out of date, to free its weights before new ones
  /// are packed.
  std::shared_ptr<const Plan> find(const Signature& signature, Arguments args) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(plans_, signature, &Entry::signature);
    if (found == plans_.end()) {
      return nullptr;
    }
    if (!found->plan->is_current(args)) {
      plans_.remove_if([&](const Entry& entry) { return !entry.plan->is_current(args); });
      return nullptr;
    }
    plans_.splice(plans_.begin(), plans_, found);
    return found->plan;
  }

  std::shared_ptr<const Plan> plan_for(const Graph& graph, Arguments args,
                                       const detail::BoxedFunction& interpret) {
    Signature signature = signature_of(args);
    if (auto plan = find(signature, args)) {
      return plan;
    }
    const std::scoped_lock planning(planning_mutex_);
    if (auto plan = find(signature, args)) {  // Another thread may have made it meanwhile.
      return plan;
    }
    auto plan = std::make_shared<const Plan>(graph, interpret, args, options_.weights, constants_);
    const std::scoped_lock lock(mutex_);
    plans_.push_front({std::move(signature), plan});
    plans_.resize(std::min(plans_.size(), options_.max_plans));
    ++report_.plans_made;
    report_.steps = plan->steps();
    report_.unpacked = plan->unpacked();
    return plan;
  }

  PlanOptions options_;
  std::vector<Tensor> constants_;
  /// A plan takes its constants to be fixed.
  std::string outside_effect_;
  /// Held while a plan is made, which leaves the others free to run.
  detail::Mutex planning_mutex_;
  mutable detail::Mutex mutex_;
  /// The one that was used last comes first.
  std::list<Entry> plans_;
  PlanReport report_;
};

}  // namespace

void use_plans(Graph& graph, const PlanOptions& options) {
  if (options.max_plans == 0) {
    throw ValueError("option 'max_plans' is 0, but must be at least 1");
  }
  for (const size_t position : options.weights) {
    if (position >= graph.inputs().size()) {
      throw ValueError("option 'weights' names input {}, but the graph has {} inputs", position,
                       graph.inputs().size());
    }
  }
  graph.set_executor(std::make_shared<Planner>(options));
}

PlanReport plan_report(const Graph& graph) {
  const auto* const planner = dynamic_cast<const Planner*>(graph.executor());
  if (planner == nullptr) {
    throw GraphError("the graph has no plans; call use_plans() on it first");
  }
  return planner->report();
}

}  // namespace strata
