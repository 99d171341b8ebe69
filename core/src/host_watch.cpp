#include <strata/core/detail/host_watch.h>

#include <utility>

namespace strata::detail {
namespace {

constinit thread_local HostWatch* innermost_host_watch = nullptr;

}  // namespace

HostWatch::Pause::Pause() : paused_(std::exchange(innermost_host_watch, nullptr)) {}

HostWatch::Pause::~Pause() { innermost_host_watch = paused_; }

HostWatch::HostWatch() : outer_(std::exchange(innermost_host_watch, this)) {}

HostWatch::~HostWatch() { innermost_host_watch = outer_; }

HostWatch* HostWatch::current() {
  HostWatch* const watch = innermost_host_watch;
  return watch != nullptr && watch->is_current() ? watch : nullptr;
}

}  // namespace strata::detail
