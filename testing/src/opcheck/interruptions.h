#pragma once

#include <csignal>
#include <ctime>
#include <vector>

namespace strata::opchecking {

/// While it lives, each thread of the caller's team is stopped for a moment every few microseconds,
/// wherever it happens to be. So the threads interleave finely even on one core or a busy machine,
/// where each would otherwise finish its share before the next began, and no race would show.
class [[nodiscard]] Interruptions {
 public:
  Interruptions();
  Interruptions(const Interruptions&) = delete;
  Interruptions& operator=(const Interruptions&) = delete;
  ~Interruptions();

  /// For when a crash has kept the destructor from running.
  static void stop();

 private:
  std::vector<timer_t> timers_;
  struct sigaction earlier_{};
};

}  // namespace strata::opchecking
