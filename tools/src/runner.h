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

  /// Is shown the case before any call. The case outlives the calls.
  virtual void prepare(const RecordedCall& /*call*/) {}

  virtual Values call(const Op& op, const Values& args) { return op.call(args); }

  /// Whether `error` is the runner's complaint about the operator rather than the operator's about
  /// its arguments. It then fails even a case that expects an error.
  [[nodiscard]] virtual bool is_finding(const Error& error) const {
    return dynamic_cast<const Finding*>(&error) != nullptr;
  }

  /// Whether the report should say how many cases a transform looped over.
  [[nodiscard]] virtual bool is_transform() const { return false; }

  /// Whether the mode rightly refused the call, which was then made plainly.
  [[nodiscard]] bool was_refused() const { return was_refused_; }

 protected:
  /// Notes a refusal if `error` says that only the data can tell how many results `op` has. Fakes
  /// have symbols for sizes, but not for the length of a list.
  [[nodiscard]] bool refuse_for_count(const Op& op, const Error& error);

  bool was_refused_ = false;
};

/// The same geometry over a copy of the whole storage, since `as_strided` reads beyond the view.
[[nodiscard]] Tensor fresh_copy(const Tensor& tensor);

/// Each tensor of a list becomes a result of its own.
[[nodiscard]] Values flatten_lists(const Values& results);

/// Throws ValueError unless `name` is among `runner_names()`.
[[nodiscard]] std::unique_ptr<Runner> make_runner(std::string_view name);

}  // namespace strata::tools
