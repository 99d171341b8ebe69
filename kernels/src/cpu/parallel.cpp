#include <omp.h>
#include <strata/core/error.h>
#include <strata/kernels/parallel.h>

#include <algorithm>
#include <atomic>
#include <exception>

namespace strata {

int num_threads() { return omp_in_parallel() != 0 ? 1 : omp_get_max_threads(); }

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
  std::atomic_flag failed;
  std::exception_ptr failure;
  // Always the full team: libgomp ends and restarts threads when the team's size changes.
#pragma omp parallel default(shared)
  {
    const int64_t workers = std::min<int64_t>(wanted, omp_get_num_threads());
    const int64_t worker = omp_get_thread_num();
    const auto start_of = [&](int64_t index) {
      return (count / workers * index) + std::min(index, count % workers);
    };
    try {
      if (worker < workers) {
        function(body, start_of(worker), start_of(worker + 1));
      }
    } catch (...) {
      if (!failed.test_and_set()) {
        failure = std::current_exception();
      }
    }
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace strata
