#pragma once

#include <string_view>

#pragma GCC visibility push(default)

namespace strata::detail {

/// Hears what a function that is being captured does besides calling operators.
class CaptureWatch {
 public:
  CaptureWatch(const CaptureWatch&) = delete;
  CaptureWatch& operator=(const CaptureWatch&) = delete;

  /// This thread's innermost, or null.
  [[nodiscard]] static CaptureWatch* current();

  virtual void hear_effect(std::string_view what) = 0;

 protected:
  CaptureWatch();
  virtual ~CaptureWatch();

 private:
  CaptureWatch* outer_;
};

/// Call this before running code that should run each time its caller does, and on real tensors.
/// If that caller is a body that could run as a plain loop, its capture ends here, and it does.
/// `what` completes "the function ...": "calls a module that has hooks".
void note_effect(std::string_view what);

}  // namespace strata::detail

#pragma GCC visibility pop
