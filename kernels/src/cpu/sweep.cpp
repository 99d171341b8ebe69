#include "cpu/sweep.h"

#include <algorithm>
#include <atomic>
#include <vector>

// Each thread has a *share* of the items, which it takes in *legs*. One that finishes early goes on
// to the legs that are left of the others' shares, so a slow core holds nobody up.
//
// An operator mostly reads what the last one read or wrote, of which a core's cache still holds the
// end. So every other sweep takes the legs from the last to the first.
namespace strata::cpu {
namespace {

constexpr int64_t most_legs = 16;

struct alignas(64) Share {
  std::atomic<int64_t> legs_taken = 0;
};

}  // namespace

void run_sweep(int64_t count, int64_t grain, detail::RangeFunction function, const void* body) {
  thread_local bool last_ran_back = false;
  const bool runs_back = last_ran_back = !last_ran_back;
  const int64_t grains = count / std::max<int64_t>(grain, 1);
  const int64_t threads = std::min<int64_t>(num_threads(), grains);
  const int64_t legs = std::min(grains / threads, most_legs);
  const auto start_of = [count, all = threads * legs](int64_t leg) {
    return (count / all * leg) + std::min(leg, count % all);
  };
  std::vector<Share> shares(threads);
  parallel_for(threads, 1, [&](int64_t own, int64_t /*end*/) {
    for (int64_t turn = own; turn < own + threads; ++turn) {
      const int64_t share = turn % threads;
      const auto take = [&] { return shares[share].legs_taken.fetch_add(1); };
      for (int64_t taken = take(); taken < legs; taken = take()) {
        const int64_t leg = (share * legs) + (runs_back ? legs - 1 - taken : taken);
        function(body, start_of(leg), start_of(leg + 1));
      }
    }
  });
}

}  // namespace strata::cpu
