#pragma once

#include <cstdint>

#pragma GCC visibility push(default)

namespace strata {

/// How many threads a kernel called from this thread uses at most. The default is OMP_NUM_THREADS,
/// or else the cores, within the container's CPU quota. It never exceeds OMP_THREAD_LIMIT, and is 1
/// inside a parallel region.
[[nodiscard]] int num_threads();

/// Sets that number for calls from this thread, oneDNN's included. Throws ValueError below 1.
void set_num_threads(int count);

/// While it lives, this thread has `count` threads, and `parallel_for` ignores its grain. So a test
/// reaches a kernel's threaded code with small tensors. Throws ValueError below 1.
class [[nodiscard]] ForceThreads {
 public:
  explicit ForceThreads(int count);
  ForceThreads(const ForceThreads&) = delete;
  ForceThreads& operator=(const ForceThreads&) = delete;
  ~ForceThreads();

 private:
  int outer_count_;
  bool had_chosen_;
  bool ignored_grain_;
};

namespace detail {

[[gnu::tls_model("initial-exec")]] extern constinit thread_local bool ignores_grain;

using RangeFunction = void (*)(const void* body, int64_t begin, int64_t end);
void run_in_parallel(int64_t count, int64_t grain, RangeFunction function, const void* body);

}  // namespace detail

/// Calls `body(begin, end)` on disjoint ranges that cover [0, count), one for each thread, using
/// only as many threads as get `grain` items each. The first exception is rethrown once all have
/// finished. A nested call runs on its own thread. Modes are not active on the other threads, so
/// `body` should work on pointers rather than call operators.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  if (count / 2 >= grain || (detail::ignores_grain && count > 1)) {
    detail::run_in_parallel(
        count, grain,
        [](const void* erased, int64_t begin, int64_t end) {
          (*static_cast<const Body*>(erased))(begin, end);
        },
        &body);
  } else if (count > 0) {
    body(int64_t{0}, count);
  }
}

}  // namespace strata

#pragma GCC visibility pop
