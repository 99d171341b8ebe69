#pragma once

#include <strata/dispatch/mode.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// Times each call, those that throw included. A time covers the modes beneath the profiler too.
/// It waits for the devices of a call before and after it, so a time is that of the kernel itself.
/// Several threads may enter one profiler, and it may be read meanwhile.
class Profiler final : public Mode {
 public:
  struct Row {
    /// The full name.
    std::string op;
    int64_t calls = 0;
    /// For all of the calls together.
    double seconds = 0;
  };

  /// The calls of one module and those beneath it.
  struct ModuleRow {
    /// See `current_modules()`.
    std::string path;
    /// Empty for a container that is never called.
    std::string type;
    /// Of operators.
    int64_t calls = 0;
    double forward_seconds = 0;
    double backward_seconds = 0;
  };

  /// At `Key::pre_autograd` it times whole calls such as `linear`.
  explicit Profiler(Key key = Key::user);
  ~Profiler() override;

  Values handle(const Op& op, Arguments args) override;
  [[nodiscard]] bool is_thread_safe() const override { return true; }

  /// One for each operator, the longest time first.
  [[nodiscard]] std::vector<Row> rows() const;

  /// `rows()` as text, with the mean time of a call.
  [[nodiscard]] std::string table() const;

  /// One for each module, before those beneath it and otherwise in the order of their first calls.
  /// Roots of different types, such as a model and its loss, each have their own.
  [[nodiscard]] std::vector<ModuleRow> module_rows() const;

  /// `module_rows()` as text.
  [[nodiscard]] std::string module_table() const;

  /// Writes every call, with its module, in Chrome's trace event format, which Perfetto reads too.
  /// Throws IoError if the file cannot be written.
  void write_chrome_trace(const std::string& path) const;

  /// Forgets the calls so far, each of which takes memory.
  void reset();

 private:
  class Timeline;

  std::unique_ptr<Timeline> timeline_;
};

}  // namespace strata

#pragma GCC visibility pop
