#pragma once

#include <strata/core/detail/mutex.h>
#include <strata/kernels/parallel.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "threads/team.h"

// The cache of what oneDNN generates for each shape. A *plan* is some primitives with their
// layouts.
namespace strata::cpu::onednn {

/// The plans of all kinds that are kept, in the order of their last use.
class RecentPlans {
 public:
  struct Entry {
    std::shared_ptr<const void> plan;
    size_t bytes;
    /// Takes it out of the index of its kind.
    std::function<void()> forget;
    uint64_t last_use = 0;
  };
  using Entries = std::list<Entry>;

  [[nodiscard]] static RecentPlans& instance();

  /// It guards the indexes too.
  [[nodiscard]] detail::Mutex& mutex() { return mutex_; }

  /// Takes over the one entry of `single`. Iterators to it stay valid.
  void add(Entries& single) noexcept;

  /// Makes `entry` the newest, and drops others that are too old or for which there is no room.
  void use(Entries::iterator entry) noexcept;

 private:
  detail::Mutex mutex_;
  Entries entries_;
  size_t bytes_ = 0;
  uint64_t uses_ = 0;
};

/// `Plan(key)`, which is made anew only if it is not kept. A plan has a method `bytes`, and a key
/// holds the number of threads.
template <class Plan, class Key>
[[nodiscard]] std::shared_ptr<const Plan> cached(const Key& key) {
  RecentPlans& recent = RecentPlans::instance();
  const std::scoped_lock lock(recent.mutex());
  // Never destroyed, so that it serves static destructors too.
  static auto* const index = new std::map<Key, RecentPlans::Entries::iterator>;
  auto found = index->find(key);
  if (found == index->end()) {
    const TeamScope team(num_threads());
    const auto plan = std::make_shared<const Plan>(key);
    RecentPlans::Entries single;
    single.push_back({plan, sizeof(Plan) + plan->bytes(), [key] { index->erase(key); }});
    found = index->emplace(key, single.begin()).first;
    recent.add(single);
  }
  recent.use(found->second);
  return std::static_pointer_cast<const Plan>(found->second->plan);
}

}  // namespace strata::cpu::onednn
