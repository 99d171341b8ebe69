#pragma once

#include <list>
#include <map>
#include <mutex>

#include "front/instance.h"

namespace strata::detail {

/// Finds the plan for a call, and decides when to make one.
class Planner::Cache {
 public:
  Cache(PlanOptions options, PlannerTraits traits)
      : options_(std::move(options)), traits_(traits) {}

  /// Null if the function itself must be called. Either way the run is counted.
  [[nodiscard]] std::shared_ptr<planning::Instance> instance_for(PlannedCall& call);
  void clear();
  [[nodiscard]] PlanReport report() const;

 private:
  /// Making a plan costs many runs. So a function whose plans seldom serve twice uses up its
  /// credit, and is then called plainly, but for a new try now and then.
  static constexpr double full_credit = 32;

  /// A call that an entry has been found to suit.
  struct Served {
    Words layout;
    Words offsets;
    int threads;
    /// Null if the call is refused.
    std::shared_ptr<planning::Instance> instance;
    std::string refusal;
  };

  struct Entry {
    Words kind;
    std::shared_ptr<const planning::Plan> plan;
    /// The latest first.
    std::list<Served> served = {};
    int64_t runs = 0;
    /// After how many it is made anew, in case it can then do better.
    int64_t expiry = INT64_MAX;
  };

  /// What the calls of one kind have been like.
  struct Past {
    Words first_layout;
    planning::Variation varies;
    /// For each operand, how many plans in a row have died young of its changes.
    std::vector<int> deaths = {};
    int stores = 0;
  };

  [[nodiscard]] const Served* find(const planning::Signature& signature, Arguments args);
  /// Null if there is no credit. It lets go of the lock meanwhile.
  [[nodiscard]] const Served* make(PlannedCall& call, planning::Signature signature,
                                   std::unique_lock<Mutex>& lock);
  [[nodiscard]] bool has_died(const Entry& entry, Arguments args);
  [[nodiscard]] const Served* serve(Entry& entry, const planning::Signature& signature,
                                    Arguments args);
  [[nodiscard]] planning::PlanRequest request_for(const PlannedCall& call,
                                                  const planning::Signature& signature);
  [[nodiscard]] const Served* keep(std::shared_ptr<const planning::Plan> plan,
                                   const planning::Signature& signature, Arguments args);
  [[nodiscard]] std::shared_ptr<planning::Instance> count_run(const Served& served, Arguments args);
  std::nullptr_t count_plain_run(std::string_view why);

  PlanOptions options_;
  PlannerTraits traits_;
  std::shared_ptr<planning::Workshop> workshop_ = std::make_shared<planning::Workshop>();
  /// Held while a plan is made, which leaves the others free to run.
  Mutex planning_mutex_;

  // Under the workshop's mutex.
  /// The one that was used last comes first.
  std::list<Entry> entries_;
  std::map<Words, Past> pasts_;
  /// How many more plans may be made for now.
  double credit_ = full_credit;
  PlanReport report_;
  std::vector<size_t> step_positions_;
};

}  // namespace strata::detail
