#include "interruptions.h"

#include <strata/kernels/parallel.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <optional>

namespace strata::opchecking {
namespace {

/// Programs ignore it by default, and so do debuggers.
constexpr int interruption = SIGURG;

thread_local timer_t own_timer{};
thread_local int64_t own_pauses = 0;
std::atomic<bool> is_interrupting = false;

/// It fires once, so a thread gets to run between two pauses however slow signals are. They grow
/// rarer, so that a long call is not slowed many times over.
void start_timer() {
  const int64_t nanoseconds = std::min<int64_t>(30'000 + (3000 * own_pauses++), 10'000'000);
  const itimerspec once{.it_interval = {}, .it_value = {.tv_sec = 0, .tv_nsec = nanoseconds}};
  timer_settime(own_timer, 0, &once, nullptr);
}

/// A stack for the handler, unless the thread has one. For a long sum oneDNN's sgemm points the
/// stack pointer at the start of a buffer on the heap, and a signal's frame would land before that.
class PauseStack {
 public:
  PauseStack() {
    stack_t present{};
    if (sigaltstack(nullptr, &present) == 0 && (present.ss_flags & SS_DISABLE) != 0) {
      memory_.resize(size_t{1} << 18);
      const stack_t own{.ss_sp = memory_.data(), .ss_flags = 0, .ss_size = memory_.size()};
      sigaltstack(&own, nullptr);
    }
  }
  PauseStack(const PauseStack&) = delete;
  PauseStack& operator=(const PauseStack&) = delete;
  ~PauseStack() {
    if (!memory_.empty()) {
      const stack_t none{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
      sigaltstack(&none, nullptr);
    }
  }

 private:
  std::vector<std::byte> memory_;
};

void pause_briefly(int /*signal*/, siginfo_t* info, void* /*context*/) {
  if (info->si_code == SI_TIMER && is_interrupting) {
    const int error = errno;
    const timespec moment{.tv_sec = 0, .tv_nsec = 1000};
    nanosleep(&moment, nullptr);
    start_timer();
    errno = error;
  }
}

}  // namespace

Interruptions::Interruptions() {
  struct sigaction action{};
  action.sa_sigaction = pause_briefly;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  sigaction(interruption, &action, &earlier_);
  is_interrupting = true;

  const int threads = num_threads();
  std::vector<std::optional<timer_t>> made(threads);
  parallel_for(threads, 1, [&](int64_t thread, int64_t /*end*/) {
    static thread_local const PauseStack stack;
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = interruption;
    event._sigev_un._tid = gettid();
    if (timer_create(CLOCK_MONOTONIC, &event, &own_timer) == 0) {
      made[thread] = own_timer;
      own_pauses = 0;
      start_timer();
    }
  });
  for (const std::optional<timer_t>& timer : made) {
    if (timer) {
      timers_.push_back(*timer);
    }
  }
}

void Interruptions::stop() { is_interrupting = false; }

Interruptions::~Interruptions() {
  stop();
  for (timer_t timer : timers_) {
    timer_delete(timer);
  }
  sigaction(interruption, &earlier_, nullptr);
}

}  // namespace strata::opchecking
