#pragma once

#include <strata/dispatch/detail/thread_state.h>

namespace strata::detail {

/// The keys that share a stack with `key`.
inline KeySet stack_of(Key key) { return transform_keys.has(key) ? transform_keys : key; }

/// The innermost visible mode on the stack of `key`, or null.
ModeFrame* visible_frame(Key key);

/// The state in which a kernel or a handler runs: `key` and all above it are hidden, but for the
/// modes outside `frame` on its own stack.
class HandlerScope {
 public:
  HandlerScope(Key key, const ModeFrame* frame);
  HandlerScope(const HandlerScope&) = delete;
  HandlerScope& operator=(const HandlerScope&) = delete;
  ~HandlerScope() { thread_state.frames = outer_.next; }

 private:
  RestoreKeys restore_;
  /// A copy of the next mode's frame, pushed so that it shadows the running one.
  ModeFrame outer_{.next = thread_state.frames};
};

}  // namespace strata::detail
