#pragma once

#include <strata/dispatch/op.h>
#include <strata/io/recorded_call.h>

#include <memory>
#include <string_view>

namespace strata::tools {

/// A runner's complaint about an operator.
class Finding : public Error {
 public:
  using Error::Error;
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

  /// Is shown the case before any call, and gives whether it can judge it. The case outlives the
  /// calls.
  [[nodiscard]] virtual bool takes(const RecordedCall& /*call*/) { return true; }

  virtual Values call(const Op& op, const Values& args) { return op.call(args); }

  /// Whether `error` is the runner's complaint about the operator rather than the operator's about
  /// its arguments. It then fails even a case that expects an error.
  [[nodiscard]] virtual bool is_finding(const Error& error) const {
    return dynamic_cast<const Finding*>(&error) != nullptr;
  }

  /// Whether the report should say which cases a transform looped over, refused or left out.
  [[nodiscard]] virtual bool is_transform() const { return false; }

  /// Whether the transform rightly refused the call, which was then made plainly.
  [[nodiscard]] virtual bool was_refused() const { return false; }
};

/// The same geometry over a copy of the whole storage, since `as_strided` reads beyond the view.
[[nodiscard]] Tensor fresh_copy(const Tensor& tensor);

/// Each tensor of a list becomes a result of its own.
[[nodiscard]] Values flatten_lists(const Values& results);

/// Throws ValueError unless `name` is among `runner_names()`.
[[nodiscard]] std::unique_ptr<Runner> make_runner(std::string_view name);

}  // namespace strata::tools
