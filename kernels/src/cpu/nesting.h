#pragma once

namespace strata::cpu {

/// Whether this thread is running part of a parallel loop, or all of one in place of its team.
[[nodiscard]] bool is_in_parallel_loop();

/// While it lasts, what this thread calls starts no other threads, oneDNN included.
class OneThread {
 public:
  OneThread();
  ~OneThread();
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;

 private:
  int threads_before_;
};

}  // namespace strata::cpu
