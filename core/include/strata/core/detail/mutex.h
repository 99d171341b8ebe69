#pragma once

#include <mutex>

#pragma GCC visibility push(default)

// A forked child has only the thread that forked, so a lock that another thread held would stay
// locked in it for ever. `fork` therefore waits for a moment at which no other thread holds one of
// the mutexes below. They all count their holders in one place, so it needs no order among them.
namespace strata::detail {

/// No other thread forks between a call of the first and the matching call of the second.
void defer_forks() noexcept;
void allow_forks() noexcept;

/// Has `fork` call `prepare` while other threads can still take locks, and `in_child` afterwards.
/// Either may be null.
void at_fork(void (*prepare)(), void (*in_child)()) noexcept;

template <class Plain>
class ForkSafe {
 public:
  void lock() {
    defer_forks();
    plain_.lock();
  }

  void unlock() {
    plain_.unlock();
    allow_forks();
  }

 private:
  Plain plain_;
};

using Mutex = ForkSafe<std::mutex>;
using RecursiveMutex = ForkSafe<std::recursive_mutex>;

}  // namespace strata::detail

#pragma GCC visibility pop
