#pragma once

#include <strata/core/device.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>

namespace strata::test_backend {

/// A stream: a thread that runs tasks in order, but only as far as someone has waited for. It is
/// never destroyed.
class Queue {
 public:
  explicit Queue(Device device);

  [[nodiscard]] Device device() const { return device_; }

  /// Returns how many tasks it has then been given, which is the position after this one.
  uint64_t push(std::function<void()> task);
  [[nodiscard]] uint64_t end();
  /// When it was last given a task, in an order that all queues share.
  [[nodiscard]] uint64_t latest_push();
  [[nodiscard]] bool is_idle();

  /// Lets it run up to `position`, and waits until it has. Then throws what a task threw, if any
  /// has since the last wait.
  void wait(uint64_t position);

  /// Whether it has reached `position`. Being asked again and again lets it run, so that a loop
  /// that polls ends.
  [[nodiscard]] bool poll(uint64_t position);

 private:
  void release(uint64_t position);
  [[noreturn]] void work();

  Device device_;
  std::mutex mutex_;
  std::condition_variable was_released_;
  std::condition_variable has_run_;
  std::deque<std::function<void()>> tasks_;
  uint64_t pushed_ = 0;
  uint64_t released_ = 0;
  uint64_t done_ = 0;
  uint64_t latest_push_ = 0;
  int polls_ = 0;
  std::exception_ptr failure_;
};

/// An event: a position in a queue, and the time at which the queue got there.
struct Marker {
  Queue* queue = nullptr;
  uint64_t position = 0;
  std::shared_ptr<std::chrono::steady_clock::time_point> reached_at;
};

}  // namespace strata::test_backend
