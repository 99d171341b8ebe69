#pragma once

#include <strata/dispatch/key_scope.h>

#include <utility>

#pragma GCC visibility push(default)

namespace strata {

/// Whether this thread records calls for `backward`.
[[nodiscard]] inline bool is_grad_enabled() {
  const detail::ThreadState& thread = detail::thread_state;
  return thread.grad_enabled && !thread.keys.excluded.has(Key::autograd);
}

/// Switches recording on or off for this thread while it lives. Switching it on works anywhere:
/// inside an inference scope, a kernel, a mode's handler or a backward pass.
class [[nodiscard]] GradScope {
 public:
  explicit GradScope(bool enabled)
      : was_enabled_(std::exchange(detail::thread_state.grad_enabled, enabled)),
        was_excluded_(detail::thread_state.keys.excluded & Key::autograd) {
    if (enabled) {
      detail::thread_state.keys.excluded -= Key::autograd;
    }
  }
  GradScope(const GradScope&) = delete;
  GradScope& operator=(const GradScope&) = delete;
  ~GradScope() {
    detail::thread_state.grad_enabled = was_enabled_;
    detail::thread_state.keys.excluded |= was_excluded_;
  }

 private:
  bool was_enabled_;
  KeySet was_excluded_;
};

/// Records nothing, and lets leaves be updated in place.
class [[nodiscard]] NoGradScope : GradScope {
 public:
  NoGradScope() : GradScope(false) {}
};

/// Skips the Autograd key altogether, which is faster than `NoGradScope`. A view taken inside is
/// unknown to autograd, as if detached. Writes still raise versions, so saved tensors stay checked.
class [[nodiscard]] InferenceScope {
 private:
  NoGradScope no_grad_;
  ExcludeKeys exclude_{Key::autograd};
};

}  // namespace strata

#pragma GCC visibility pop
