#pragma once

#include <strata/dispatch/op.h>

#include <memory>
#include <string_view>

namespace strata::tools {

/// Which parts of a recorded outcome can be compared. Dtypes and shapes always can.
struct Comparable {
  /// The elements of results and of arguments.
  bool values = true;
  /// Strides, offsets and aliasing.
  bool layout = true;
  bool gradients = true;
};

/// How `strata replay` makes a call: one class for each value of `--under`. This one calls plainly.
///
/// A runner lives for one case, backward pass included, so it may hold a mode and its scope.
class Runner {
 public:
  Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  /// Makes the call. A runner that passes stand-ins puts them in `args`, to be examined afterwards.
  virtual Values call(const Op& op, Values& args) { return op.call(args); }

  [[nodiscard]] virtual Comparable comparable() const { return {}; }

  /// Whether `error` is the runner's complaint about the operator rather than the operator's about
  /// its arguments. It then fails even a case that expects an error.
  [[nodiscard]] virtual bool is_finding(const Error& /*error*/) const { return false; }
};

/// Throws ValueError unless `name` is among `runner_names()`.
[[nodiscard]] std::unique_ptr<Runner> make_runner(std::string_view name);

}  // namespace strata::tools
