#pragma once

#include <strata/dispatch/mode.h>

#pragma GCC visibility push(default)

namespace strata {

/// An operator made a NaN or an infinity. `op()` names it.
class NonFiniteError : public Error {
 public:
  using Error::Error;
};

struct NanFinderOptions {
  /// Also stops at an infinity made from finite numbers.
  bool infinities = false;
};

/// Throws NonFiniteError at the first call, forward or backward, that makes a NaN from arguments
/// that hold none. The call has been made by then, writes included. Views, uninitialised memory and
/// tensors that have no data are not examined. The message names the layer, if there is one.
///
///     NanFinder finder({.infinities = true});
///     ModeScope scope(finder);
class NanFinder final : public Mode {
 public:
  explicit NanFinder(const NanFinderOptions& options = {}) : options_(options) {}

  Values handle(const Op& op, Arguments args) override;
  [[nodiscard]] bool is_thread_safe() const override { return true; }

 private:
  NanFinderOptions options_;
};

}  // namespace strata

#pragma GCC visibility pop
