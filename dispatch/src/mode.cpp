#include <strata/dispatch/detail/capture_watch.h>
#include <strata/dispatch/mode.h>

#include "mode_stack.h"

namespace strata {

using detail::ModeFrame;
using detail::stack_of;
using detail::thread_state;

Mode::Mode(Key key) : key_(key) {
  if (key == Key::composite) {
    throw DispatchError("a mode cannot belong to the Composite key; use Key::pre_autograd");
  }
}

ModeScope::ModeScope(Mode& mode)
    : frame_{
          .mode = &mode, .outer = detail::visible_frame(mode.key()), .next = thread_state.frames},
      was_excluded_(thread_state.keys.excluded & stack_of(mode.key())),
      outer_modes_(thread_state.keys.modes & stack_of(mode.key())),
      owns_mode_(!mode.is_thread_safe()) {
  if (detail::CaptureWatch* const watch = detail::CaptureWatch::current()) [[unlikely]] {
    watch->hear_mode_entered(mode);
  }
  if (owns_mode_) {
    const void* owner = nullptr;
    if (!mode.owner_.compare_exchange_strong(owner, &thread_state) && owner != &thread_state) {
      throw DispatchError(
          "this {} mode is active on another thread; give each thread its own, or have "
          "is_thread_safe() return true",
          mode.key());
    }
    ++mode.entries_;
  }
  thread_state.frames = &frame_;
  thread_state.keys.modes = (thread_state.keys.modes - stack_of(mode.key())) | mode.key();
  thread_state.keys.excluded -= stack_of(mode.key());
}

ModeScope::~ModeScope() {
  Mode& mode = *frame_.mode;
  // Scopes held in objects may end out of order, so unlink this frame wherever it stands.
  bool is_innermost = true;
  ModeFrame** link = &thread_state.frames;
  for (; *link != nullptr && *link != &frame_; link = &(*link)->next) {
    if ((*link)->outer == &frame_) {
      (*link)->outer = frame_.outer;
      is_innermost = false;
    }
  }
  if (*link != nullptr) {
    *link = frame_.next;
  }
  if (is_innermost) {
    const KeySet beneath =
        frame_.outer != nullptr ? frame_.outer->mode->key() : outer_modes_ & was_excluded_;
    thread_state.keys.modes = (thread_state.keys.modes - stack_of(mode.key())) | beneath;
    thread_state.keys.excluded |= was_excluded_;
  }
  if (owns_mode_ && --mode.entries_ == 0) {
    mode.owner_.store(nullptr);
  }
}

Mode* current_mode(Key key) {
  const ModeFrame* const frame = detail::visible_frame(key);
  return frame != nullptr ? frame->mode : nullptr;
}

int mode_depth(Key key) {
  int depth = 0;
  for (const ModeFrame* frame = detail::visible_frame(key); frame != nullptr;
       frame = frame->outer) {
    ++depth;
  }
  return depth;
}

}  // namespace strata
