#include "threads/team.h"

#include <omp.h>
#include <strata/core/detail/mutex.h>
#include <strata/core/error.h>
#include <strata/kernels/detail/cpu_quota.h>
#include <strata/kernels/parallel.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

namespace strata {
namespace {

constinit thread_local bool has_chosen_thread_count = false;

/// OpenMP's own default counts the cores, however little time a container may spend on them.
int most_threads_by_default() {
  static const int most = [] {
    const char* const chosen = std::getenv("OMP_NUM_THREADS");
    return chosen != nullptr && *chosen != '\0' ? INT_MAX : detail::cpu_quota().value_or(INT_MAX);
  }();
  return most;
}

// A child would wait for ever for the team of the thread that forked, which it does not inherit.
// So that team is dismissed first, and each process starts a new one when it needs it.
[[maybe_unused]] const bool dismisses_team_at_fork =
    (detail::at_fork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr), true);

}  // namespace

cpu::TeamScope::TeamScope(int threads)
    : threads_before_(omp_get_max_threads()), was_dynamic_(omp_get_dynamic() != 0) {
  omp_set_num_threads(threads);
  omp_set_dynamic(0);
  if (threads > 1) {
    adapt_waiting_to_load(threads);
  }
}

cpu::TeamScope::~TeamScope() {
  omp_set_num_threads(threads_before_);
  omp_set_dynamic(static_cast<int>(was_dynamic_));
}

int num_threads() {
  if (cpu::is_in_parallel_loop() || omp_get_max_active_levels() == 0) {
    return 1;
  }
  const int granted = std::min(omp_get_max_threads(), omp_get_thread_limit());
  return has_chosen_thread_count ? granted : std::min(granted, most_threads_by_default());
}

void set_num_threads(int count) {
  if (count < 1) {
    throw ValueError("set_num_threads: argument 'count' is {}, but must be at least 1", count);
  }
  has_chosen_thread_count = true;
  omp_set_num_threads(count);
}

constinit thread_local bool detail::ignores_grain = false;

ForceThreads::ForceThreads(int count)
    : outer_count_(omp_get_max_threads()),
      had_chosen_(has_chosen_thread_count),
      ignored_grain_(detail::ignores_grain) {
  set_num_threads(count);
  detail::ignores_grain = true;
}

ForceThreads::~ForceThreads() {
  detail::ignores_grain = ignored_grain_;
  has_chosen_thread_count = had_chosen_;
  omp_set_num_threads(outer_count_);
}

}  // namespace strata
