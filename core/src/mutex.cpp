#include <pthread.h>
#include <strata/core/detail/mutex.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace strata::detail {
namespace {

/// How many threads hold or await a lock, or `is_forking`.
constinit std::atomic<int> lock_holders{0};
constexpr int is_forking = -1;

[[gnu::tls_model("initial-exec")]] constinit thread_local int locks_held = 0;

void wait_for_other_holders() { std::this_thread::sleep_for(std::chrono::microseconds(50)); }

// New holders are let in while a fork waits, since an old one may be waiting for them, as a kernel
// does for its team. A thread that forks under a lock of its own cannot wait, for the same reason.
void shut_out_holders() {
  if (locks_held++ > 0) {
    return;
  }
  for (int none = 0; !lock_holders.compare_exchange_strong(none, is_forking); none = 0) {
    wait_for_other_holders();
  }
}

void admit_holders_in_parent() {
  if (--locks_held == 0) {
    lock_holders = 0;
  }
}

void admit_holders_in_child() { lock_holders = --locks_held == 0 ? 0 : 1; }

void guard_locks_at_fork() noexcept {
  [[maybe_unused]] static const int status =
      pthread_atfork(shut_out_holders, admit_holders_in_parent, admit_holders_in_child);
}

[[maybe_unused]] const bool locks_are_guarded = (guard_locks_at_fork(), true);

}  // namespace

void defer_forks() noexcept {
  if (locks_held++ > 0) {
    return;
  }
  int holders = lock_holders.load(std::memory_order_relaxed);
  while (holders == is_forking || !lock_holders.compare_exchange_weak(holders, holders + 1)) {
    if (holders == is_forking) {
      wait_for_other_holders();
      holders = lock_holders.load(std::memory_order_relaxed);
    }
  }
}

void allow_forks() noexcept {
  if (--locks_held == 0) {
    --lock_holders;
  }
}

void at_fork(void (*prepare)(), void (*in_child)()) noexcept {
  guard_locks_at_fork();  // First, since handlers prepare in the reverse of this order.
  pthread_atfork(prepare, nullptr, in_child);
}

}  // namespace strata::detail
