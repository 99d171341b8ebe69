#include <strata/dispatch/detail/capture_watch.h>

namespace strata::detail {

CaptureWatch::CaptureWatch(const Mode& tracer)
    : tracer_(tracer), outer_(std::exchange(thread_state.watch, this)) {}

CaptureWatch::~CaptureWatch() { thread_state.watch = outer_; }

bool CaptureWatch::is_listening() const { return current_mode(Key::proxy) == &tracer_; }

void note_effect(std::string_view what) {
  if (CaptureWatch* const watch = CaptureWatch::current()) {
    watch->hear_effect(what);
  }
}

}  // namespace strata::detail
