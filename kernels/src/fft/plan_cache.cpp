#include <strata/core/detail/mutex.h>

#include <list>
#include <map>
#include <utility>

#include "fft/plan.h"

namespace strata::cpu::fft {
namespace {

/// Keeps the plans that were used last. A plan that is dropped lives on for the calls that hold it.
class FftPlanCache {
 public:
  /// The problem, and the size of a real number.
  using Id = std::pair<Problem, size_t>;

  [[nodiscard]] std::shared_ptr<const void> find(const Id& id) {
    const std::scoped_lock lock(mutex_);
    const auto found = index_.find(id);
    if (found == index_.end()) {
      return nullptr;
    }
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->plan;
  }

  void add(const Id& id, std::shared_ptr<const void> plan, size_t bytes) {
    if (bytes > max_bytes) {
      return;
    }
    // Outside the list until nothing more can throw.
    std::list<Entry> added{{id, std::move(plan), bytes}};
    const std::scoped_lock lock(mutex_);
    if (!index_.emplace(id, added.begin()).second) {
      return;
    }
    entries_.splice(entries_.begin(), added);
    for (bytes_ += bytes; bytes_ > max_bytes; entries_.pop_back()) {
      bytes_ -= entries_.back().bytes;
      index_.erase(entries_.back().id);
    }
  }

 private:
  static constexpr size_t max_bytes = size_t{64} << 20;

  struct Entry {
    Id id;
    std::shared_ptr<const void> plan;
    size_t bytes;
  };

  detail::Mutex mutex_;
  /// The most recently used is first.
  std::list<Entry> entries_;
  std::map<Id, std::list<Entry>::iterator> index_;
  size_t bytes_ = 0;
};

// It needs no guard of a static variable, which a fork could leave locked. It is never destroyed,
// so that a transform may run while the program exits.
FftPlanCache& fft_plan_cache() {
  static constinit detail::Mutex mutex;
  static constinit FftPlanCache* cache = nullptr;
  const std::scoped_lock lock(mutex);
  if (cache == nullptr) {
    cache = new FftPlanCache;
  }
  return *cache;
}

template <class... Vectors>
size_t bytes_in(const Vectors&... vectors) {
  return ((vectors.capacity() * sizeof(typename Vectors::value_type)) + ...);
}

template <class T>
size_t plan_bytes(const Plan<T>& plan) {
  size_t bytes = sizeof(plan) + bytes_in(plan.twiddles, plan.order, plan.inverse_order, plan.chirp,
                                         plan.filter, plan.mirror_twiddles);
  for (const RadixPlan<T>* const part : {&plan.first, &plan.second}) {
    bytes += bytes_in(part->passes, part->order);
    for (const Pass<T>& pass : part->passes) {
      bytes += bytes_in(pass.twiddles, pass.roots);
    }
  }
  return bytes;
}

}  // namespace

template <class T>
std::shared_ptr<const Plan<T>> cached_plan(const Problem& problem) {
  FftPlanCache& cache = fft_plan_cache();
  if (const auto found = cache.find({problem, sizeof(T)})) {
    return std::static_pointer_cast<const Plan<T>>(found);
  }
  // Without the lock, so that a long plan holds up no other thread.
  auto plan = std::make_shared<const Plan<T>>(make_plan<T>(problem));
  cache.add({problem, sizeof(T)}, plan, plan_bytes(*plan));
  return plan;
}

template std::shared_ptr<const Plan<float>> cached_plan(const Problem& problem);
template std::shared_ptr<const Plan<double>> cached_plan(const Problem& problem);

}  // namespace strata::cpu::fft
