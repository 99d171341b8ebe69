#include <omp.h>
#include <strata/core/detail/thread_state.h>
#include <strata/kernels/parallel.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <utility>

#include "threads/team.h"

namespace strata {
namespace {

/// Keeps account of the time that one calling thread's team saves it.
///
/// While other programs occupy the cores, a loop of microseconds waits milliseconds for a thread
/// that is not running. Once such waits have used up the savings, loops do without the team for
/// many times as long as the last wait.
class TeamAccount {
 public:
  [[nodiscard]] bool is_suspended(double now) const { return now < resumes_at_; }

  /// A loop that ended `now` took `elapsed` seconds, and would have taken `work` on one thread.
  void record(double now, double elapsed, double work) {
    savings_ = std::min(savings_ + work - elapsed, most_savings);
    if (savings_ < 0) {
      resumes_at_ = now + std::min(patience * (elapsed - work), longest_pause);
      savings_ = cost_of_waking;
    }
  }

 private:
  static constexpr double patience = 32;
  // In seconds. The savings cover one or two of the scheduler's time slices.
  static constexpr double most_savings = 0.008;
  static constexpr double longest_pause = 0.25;
  static constexpr double cost_of_waking = 0.0005;

  double savings_ = most_savings;
  double resumes_at_ = 0;
};

/// While it lasts, the calling thread behaves as a member of a team does, so that what a loop calls
/// takes the same paths, and rounds the same way, as it would with the team.
class StandIn {
 public:
  StandIn() { is_active = true; }
  ~StandIn() { is_active = false; }
  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;

  static inline thread_local bool is_active = false;

 private:
  cpu::TeamScope alone_{1};
};

}  // namespace

// Also in a region of one thread, under which libgomp would start new threads for every loop.
bool cpu::is_in_parallel_loop() { return omp_get_level() > 0 || StandIn::is_active; }

void detail::run_in_parallel(int64_t count, int64_t grain, RangeFunction function,
                             const void* body) {
  const int threads = num_threads();
  const int64_t wanted =
      std::min<int64_t>(threads, ignores_grain ? count : count / std::max<int64_t>(grain, 1));
  if (wanted <= 1) {
    function(body, 0, count);
    return;
  }
  thread_local TeamAccount account;
  if (!ignores_grain && account.is_suspended(omp_get_wtime())) {
    const StandIn stand_in;
    function(body, 0, count);
    return;
  }
  const cpu::TeamScope team(threads);
  const double start = omp_get_wtime();
  std::atomic_flag failed;
  std::exception_ptr failure;
  double work = 0;
  Substitutes* const substitutes = thread_state.substitutes;
  // Always the full team: libgomp ends and restarts threads when the team's size changes.
#pragma omp parallel default(shared) reduction(+ : work)
  {
    const int64_t workers = std::min<int64_t>(wanted, omp_get_num_threads());
    const int64_t worker = omp_get_thread_num();
    const auto start_of = [&](int64_t index) {
      return (count / workers * index) + std::min(index, count % workers);
    };
    // The body may read a module's tensors, and must see the ones that its caller does.
    Substitutes* const own_substitutes = std::exchange(thread_state.substitutes, substitutes);
    try {
      if (worker < workers) {
        const double own_start = omp_get_wtime();
        function(body, start_of(worker), start_of(worker + 1));
        work += omp_get_wtime() - own_start;
      }
    } catch (...) {
      if (!failed.test_and_set()) {
        failure = std::current_exception();
      }
    }
    thread_state.substitutes = own_substitutes;
  }
  const double end = omp_get_wtime();
  account.record(end, end - start, work);
  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace strata
