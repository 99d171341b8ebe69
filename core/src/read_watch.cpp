#include <strata/core/detail/read_watch.h>

#include <utility>

namespace strata::detail {
namespace {

thread_local ReadWatch* innermost_read_watch = nullptr;

}  // namespace

ReadWatch::ReadWatch() : outer_(std::exchange(innermost_read_watch, this)) {}

ReadWatch::~ReadWatch() { innermost_read_watch = outer_; }

void ReadWatch::note_offset(SymInt offset) {
  for (ReadWatch* watch = innermost_read_watch; watch != nullptr; watch = watch->outer_) {
    watch->hear_layout(offset);
  }
}

void ReadWatch::note_elements(const Tensor& tensor) {
  for (ReadWatch* watch = innermost_read_watch; watch != nullptr; watch = watch->outer_) {
    watch->hear_elements(tensor);
  }
}

}  // namespace strata::detail
