#pragma once

#include <strata/dispatch/mode.h>

#include <iosfwd>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

struct CallLogOptions {
  /// `Key::pre_autograd` logs whole calls such as `linear`.
  Key key = Key::user;
  /// Gets each line, flushed, as its call ends. It must outlive the log.
  std::ostream* stream = nullptr;
  /// Whether `lines()` keeps them too.
  bool keep = true;
};

/// Writes a line for each call, with its results or what it threw:
///
///     aten::add.Tensor(float32[2, 3], 1.5, alpha=2) -> float32[2, 3]
class CallLog final : public Mode {
 public:
  explicit CallLog(const CallLogOptions& options = {}) : Mode(options.key), options_(options) {}

  Values handle(const Op& op, Arguments args) override;

  [[nodiscard]] const std::vector<std::string>& lines() const { return lines_; }
  void reset() { lines_.clear(); }

 private:
  void add(std::string line);

  CallLogOptions options_;
  std::vector<std::string> lines_;
};

/// A call as the log shows it. Keyword-only arguments that have their defaults are left out.
[[nodiscard]] std::string describe_call(const Op& op, Arguments args);

}  // namespace strata

#pragma GCC visibility pop
