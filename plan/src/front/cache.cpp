#include "front/cache.h"

#include <fmt/ranges.h>
#include <strata/core/detail/lasting_memory.h>
#include <strata/core/log.h>
#include <strata/kernels/parallel.h>

#include <algorithm>
#include <mutex>

#include "front/report.h"

namespace strata::detail {
namespace {

using planning::Plan;
using planning::Signature;

// What a run adds to the credit.
constexpr double earned_by_plan = 1.0 / 32;
constexpr double earned_plainly = 1.0 / 256;

/// A plan that has served fewer runs has not paid for its packing.
constexpr int64_t young_plan = 16;
constexpr int deaths_until_restless = 4;
/// A restless weight may have come to rest, as it does when training ends.
constexpr int64_t runs_until_rest = 1024;

constexpr size_t most_sizes_kept = 64;
/// Making a plan of this many buffers takes megabytes.
constexpr size_t large_plan = 1000;
constexpr size_t most_refusals = 16;
constexpr size_t most_pasts = 64;

}  // namespace

std::shared_ptr<planning::Instance> Planner::Cache::instance_for(PlannedCall& call) {
  thread_local Signature signature;
  std::string_view obstacle = planning::obstacle_on_thread(traits_.reads_variables);
  obstacle = obstacle.empty() ? signature.assign(call) : obstacle;
  std::unique_lock lock(workshop_->mutex);
  if (!obstacle.empty()) {
    return count_plain_run(obstacle);
  }
  const Served* served = find(signature, call.args);
  served = served != nullptr ? served : make(call, signature, lock);
  if (served != nullptr && served->instance && served->instance->plan->is_entangled_in(call.args)) {
    (void)signature.assign(call);  // The function may have called another that is compiled.
    signature.entangle();
    served = find(signature, call.args);
    served = served != nullptr ? served : make(call, signature, lock);
  }
  return served != nullptr
             ? count_run(*served, call.args)
             : count_plain_run("its plans have served too few calls to be worth making");
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): tracing may change the thread's own.
const Planner::Cache::Served* Planner::Cache::make(PlannedCall& call, const Signature signature,
                                                   std::unique_lock<Mutex>& lock) {
  if (credit_ < 1) {
    return nullptr;
  }
  lock.unlock();
  const std::scoped_lock planning(planning_mutex_);
  lock.lock();
  if (const Served* const served =
          find(signature, call.args)) {  // Another thread may have made it meanwhile.
    return served;
  }
  planning::PlanRequest request = request_for(call, signature);
  --credit_;
  lock.unlock();
  auto plan = std::make_shared<const Plan>(call, request);
  if (!plan->refusal.empty() && !plan->is_refused_for_good &&
      std::ranges::count(request.varies, true) > 0) {
    request.varies.assign(request.varies.size(), false);
    plan = std::make_shared<const Plan>(call, request);
  }
  if (plan->program().buffers.size() >= large_plan) {
    return_freed_pages();
  }
  lock.lock();
  return keep(std::move(plan), signature, call.args);
}

const Planner::Cache::Served* Planner::Cache::find(const Signature& signature, Arguments args) {
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    if (entry->kind != signature.kind) {
      continue;
    }
    // Dropped now, to free its weights before new ones are packed.
    if (has_died(*entry, args)) {
      entries_.erase(entry);
    } else if (const Served* const served =
                   entry->plan->assumptions_hold() ? serve(*entry, signature, args) : nullptr) {
      entries_.splice(entries_.begin(), entries_, entry);
      return served;
    }
  }
  return nullptr;
}

bool Planner::Cache::has_died(const Entry& entry, Arguments args) {
  const SmallVector<size_t, 4> changed = entry.plan->changed_weights(args);
  const bool has_expired = entry.runs >= entry.expiry;
  if (const auto past = changed.empty() && !has_expired ? pasts_.end() : pasts_.find(entry.kind);
      past != pasts_.end()) {
    std::vector<int>& deaths = past->second.deaths;
    for (const size_t operand : changed) {
      deaths.resize(std::max(deaths.size(), operand + 1));
      deaths[operand] = entry.runs < young_plan ? deaths[operand] + 1 : 0;
    }
    for (int& count : deaths) {
      count = has_expired ? std::min(count, deaths_until_restless - 1) : count;
    }
  }
  return !changed.empty() || has_expired || workshop_->mismatched == entry.plan.get() ||
         entry.plan->is_outdated();
}

const Planner::Cache::Served* Planner::Cache::serve(Entry& entry, const Signature& signature,
                                                    Arguments args) {
  const Plan& plan = *entry.plan;
  const int threads = num_threads();
  const auto known = std::ranges::find_if(entry.served, [&](const Served& served) {
    return served.layout == signature.layout && (!served.instance || served.threads == threads) &&
           (!plan.uses_offsets || served.offsets == signature.offsets);
  });
  if (known != entry.served.end()) {
    entry.served.splice(entry.served.begin(), entry.served, known);
    return &*known;
  }
  const std::optional<Bindings> sizes =
      plan.refusal.empty() ? planning::admit(plan.trace.graph, args) : std::nullopt;
  if (!sizes) {
    return nullptr;
  }
  Served served{signature.layout, signature.offsets, threads, nullptr, {}};
  try {
    served.instance = std::make_shared<planning::Instance>(entry.plan, *sizes, workshop_);
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const Error& error) {
    served.refusal = fmt::format("its plan does not suit these sizes: {}", error.what());
  }
  entry.served.push_front(std::move(served));
  if (entry.served.size() > most_sizes_kept) {
    entry.served.pop_back();
  }
  return &entry.served.front();
}

planning::PlanRequest Planner::Cache::request_for(const PlannedCall& call,
                                                  const Signature& signature) {
  if (pasts_.size() >= most_pasts) {
    pasts_.clear();
  }
  Past& past = pasts_
                   .try_emplace(signature.kind,
                                Past{signature.layout, planning::expected_variation(
                                                           call, traits_.expects_other_sizes)})
                   .first->second;
  for (size_t i = 0; i < signature.layout.size(); ++i) {
    past.varies[i] = past.varies[i] || signature.layout[i] != past.first_layout[i];
  }
  std::vector<bool> is_restless;
  std::ranges::transform(past.deaths, std::back_inserter(is_restless),
                         [](int count) { return count >= deaths_until_restless; });
  workshop_->mismatched = nullptr;
  return {options_,
          traits_,
          signature,
          call.graph,
          past.varies,
          std::move(is_restless),
          workshop_->wanted_tangents};
}

const Planner::Cache::Served* Planner::Cache::keep(std::shared_ptr<const Plan> plan,
                                                   const Signature& signature, Arguments args) {
  Entry& entry = entries_.emplace_front(Entry{signature.kind, std::move(plan)});
  const bool is_refusal = !entry.plan->refusal.empty();
  if (is_refusal) {
    // The plain call may fill a cache, after which the function assigns nothing.
    entry.expiry =
        entry.plan->trace.has_stores && pasts_.at(signature.kind).stores++ == 0 ? 1 : INT64_MAX;
    log_message(LogLevel::debug, "{}", entry.plan->refusal);
  } else {
    entry.expiry = entry.plan->has_restless ? runs_until_rest : INT64_MAX;
    ++report_.plans_made;
    step_positions_ = planning::describe_plan(*entry.plan, report_);
    workshop_->timed = entry.plan.get();
    workshop_->seconds.assign(entry.plan->lifetimes->born.size(), 0);
    log_message(LogLevel::debug, "made a plan: {}", fmt::join(report_.steps, "; "));
  }
  size_t alike = 0;
  entries_.remove_if([&](const Entry& each) {
    return each.plan->refusal.empty() != is_refusal &&
           ++alike > (is_refusal ? most_refusals : options_.max_plans);
  });
  if (const Served* const served = serve(entry, signature, args)) {
    return served;
  }
  return &entry.served.emplace_front(
      Served{signature.layout, signature.offsets, 0, nullptr,
             is_refusal ? entry.plan->refusal : "its plan does not suit these sizes"});
}

std::shared_ptr<planning::Instance> Planner::Cache::count_run(const Served& served,
                                                              Arguments args) {
  ++entries_.front().runs;
  if (const std::string_view obstacle =
          served.instance ? served.instance->plan->obstacle_in(args) : served.refusal;
      !obstacle.empty()) {
    return count_plain_run(obstacle);
  }
  ++report_.planned_runs;
  credit_ = std::min(credit_ + earned_by_plan, full_credit);
  if (served.instance->plan.get() == workshop_->timed) {
    report_.arena_bytes = served.instance->arena_bytes();
  }
  return served.instance;
}

std::nullptr_t Planner::Cache::count_plain_run(std::string_view why) {
  ++report_.interpreted_runs;
  report_.why_interpreted = why;
  credit_ = std::min(credit_ + earned_plainly, full_credit);
  return nullptr;
}

void Planner::Cache::clear() {
  const std::scoped_lock lock(workshop_->mutex);
  entries_.clear();
  pasts_.clear();
  credit_ = full_credit;
}

PlanReport Planner::Cache::report() const {
  const std::scoped_lock lock(workshop_->mutex);
  PlanReport report = report_;
  report.plans_kept = std::ranges::count_if(
      entries_, [](const Entry& entry) { return entry.plan->refusal.empty(); });
  for (const size_t position : step_positions_) {
    report.step_seconds.push_back(workshop_->seconds[position]);
  }
  return report;
}

}  // namespace strata::detail
