#pragma once

#include <strata/kernels/parallel.h>

#include <cstdint>

namespace strata::cpu {

void run_sweep(int64_t count, int64_t grain, detail::RangeFunction function, const void* body);

/// `parallel_for` for a `body` that is cheap to start, since it is called on many shorter ranges.
/// That makes better use of both the caches and the threads.
template <class Body>
void sweep(int64_t count, int64_t grain, const Body& body) {
  if (count / 4 < grain) {
    parallel_for(count, grain, body);
    return;
  }
  run_sweep(
      count, grain,
      [](const void* erased, int64_t begin, int64_t end) {
        (*static_cast<const Body*>(erased))(begin, end);
      },
      &body);
}

}  // namespace strata::cpu
