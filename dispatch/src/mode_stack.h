#pragma once

#include <strata/dispatch/mode.h>

namespace strata::detail {

/// The keys that share a stack with `key`.
inline KeySet stack_of(Key key) { return transform_keys.has(key) ? transform_keys : key; }

/// The innermost visible mode on the stack of `key`, or null.
inline ModeFrame* visible_frame(Key key) {
  const KeySet visible = (thread_state.keys.modes - thread_state.keys.excluded) & stack_of(key);
  ModeFrame* frame = visible.empty() ? nullptr : thread_state.frames;
  while (frame != nullptr && !visible.has(frame->mode->key())) {
    frame = frame->next;
  }
  return frame;
}

/// The state in which a kernel or a handler runs: `key` and all above it are hidden, but for the
/// modes outside `frame` on its own stack.
class HandlerScope {
 public:
  HandlerScope(Key key, const ModeFrame* frame) {
    if (key == Key::composite) {
      return;  // A composite's parts pass through every key that is still visible.
    }
    hide_from(transform_keys.has(key) ? Key::functionalize : key);
    if (frame != nullptr && frame->outer != nullptr) {
      outer_.mode = frame->outer->mode;
      outer_.outer = frame->outer->outer;
      thread_state.frames = &outer_;
      thread_state.keys.modes |= outer_.mode->key();
      thread_state.keys.excluded -= stack_of(key);
    }
  }

  HandlerScope(const HandlerScope&) = delete;
  HandlerScope& operator=(const HandlerScope&) = delete;
  ~HandlerScope() { thread_state.frames = outer_.next; }

 private:
  RestoreKeys restore_;
  /// A copy of the next mode's frame, pushed so that it shadows the running one.
  ModeFrame outer_{.next = thread_state.frames};
};

}  // namespace strata::detail
