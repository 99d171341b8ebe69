#include <strata/dispatch/detail/capture_watch.h>

#include <utility>

namespace strata::detail {
namespace {

constinit thread_local CaptureWatch* innermost_watch = nullptr;

}  // namespace

CaptureWatch::CaptureWatch() : outer_(std::exchange(innermost_watch, this)) {}

CaptureWatch::~CaptureWatch() { innermost_watch = outer_; }

CaptureWatch* CaptureWatch::current() { return innermost_watch; }

void note_effect(std::string_view what) {
  if (innermost_watch != nullptr) {
    innermost_watch->hear_effect(what);
  }
}

}  // namespace strata::detail
