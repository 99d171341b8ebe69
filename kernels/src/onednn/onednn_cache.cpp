#include "onednn/onednn_cache.h"

namespace strata::cpu::onednn {

RecentPlans& RecentPlans::instance() {
  static auto* const plans = new RecentPlans;  // Never destroyed, so usable at exit.
  return *plans;
}

void RecentPlans::add(Entries& single) noexcept {
  bytes_ += single.front().bytes;
  entries_.splice(entries_.begin(), single);
}

void RecentPlans::use(Entries::iterator entry) noexcept {
  // There is room for the forward and backward passes of a network with about 70 distinct layers.
  constexpr size_t most_bytes = size_t{64} << 20;
  constexpr uint64_t most_uses_missed = 1 << 14;
  entry->last_use = ++uses_;
  entries_.splice(entries_.begin(), entries_, entry);
  while (entries_.size() > 1 &&
         (bytes_ > most_bytes || uses_ - entries_.back().last_use > most_uses_missed)) {
    bytes_ -= entries_.back().bytes;
    entries_.back().forget();
    entries_.pop_back();
  }
}

}  // namespace strata::cpu::onednn
