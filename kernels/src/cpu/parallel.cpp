#include <omp.h>
#include <strata/core/error.h>
#include <strata/kernels/parallel.h>

#include <algorithm>
#include <atomic>
#include <exception>

#include "cpu/nesting.h"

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
  cpu::OneThread alone_;
};

}  // namespace

bool cpu::is_in_parallel_loop() { return omp_in_parallel() != 0 || StandIn::is_active; }

cpu::OneThread::OneThread() : threads_before_(omp_get_max_threads()) { omp_set_num_threads(1); }

cpu::OneThread::~OneThread() { omp_set_num_threads(threads_before_); }

int num_threads() { return cpu::is_in_parallel_loop() ? 1 : omp_get_max_threads(); }

void set_num_threads(int count) {
  if (count < 1) {
    throw ValueError("set_num_threads: argument 'count' is {}, but must be at least 1", count);
  }
  omp_set_num_threads(count);
}

void detail::run_in_parallel(int64_t count, int64_t grain, RangeFunction function,
                             const void* body) {
  const int64_t wanted = std::min<int64_t>(num_threads(), count / std::max<int64_t>(grain, 1));
  if (wanted <= 1) {
    function(body, 0, count);
    return;
  }
  thread_local TeamAccount account;
  const double start = omp_get_wtime();
  if (account.is_suspended(start)) {
    const StandIn stand_in;
    function(body, 0, count);
    return;
  }
  std::atomic_flag failed;
  std::exception_ptr failure;
  double work = 0;
  // Always the full team: libgomp ends and restarts threads when the team's size changes.
#pragma omp parallel default(shared) reduction(+ : work)
  {
    const int64_t workers = std::min<int64_t>(wanted, omp_get_num_threads());
    const int64_t worker = omp_get_thread_num();
    const auto start_of = [&](int64_t index) {
      return (count / workers * index) + std::min(index, count % workers);
    };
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
  }
  const double end = omp_get_wtime();
  account.record(end, end - start, work);
  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace strata
