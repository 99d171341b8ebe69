#pragma once

#include <strata/dispatch/mode.h>

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

namespace strata {

/// Times each call, those that throw included. A time covers the modes beneath the profiler too.
/// Several threads may enter one profiler, and it may be read meanwhile.
class Profiler final : public Mode {
 public:
  struct Row {
    /// The full name.
    std::string op;
    int64_t calls = 0;
    std::chrono::nanoseconds total{};
  };

  /// At `Key::pre_autograd` it times whole calls such as `linear`.
  explicit Profiler(Key key = Key::user) : Mode(key) {}

  Values handle(const Op& op, Arguments args) override;
  [[nodiscard]] bool is_thread_safe() const override { return true; }

  /// One for each operator, the greatest total first.
  [[nodiscard]] std::vector<Row> rows() const;

  /// `rows()` as text, with the mean time of a call.
  [[nodiscard]] std::string table() const;

  /// Writes every call in Chrome's trace event format, which Perfetto reads too. Throws Error if
  /// the file cannot be written.
  void write_chrome_trace(const std::string& path) const;

  /// Forgets the calls so far, each of which takes memory.
  void reset();

 private:
  using Clock = std::chrono::steady_clock;

  struct Event {
    Op op;
    int thread;
    Clock::time_point start;
    Clock::time_point end;
  };

  void record(const Op& op, Clock::time_point start);
  [[nodiscard]] std::vector<Event> events() const;

  Clock::time_point origin_ = Clock::now();
  mutable std::mutex mutex_;
  std::vector<Event> events_;
};

}  // namespace strata
