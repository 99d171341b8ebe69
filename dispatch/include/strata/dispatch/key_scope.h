#pragma once

#include <strata/core/detail/thread_state.h>
#include <strata/core/key.h>

#pragma GCC visibility push(default)

namespace strata {

namespace detail {

/// Puts the included and excluded keys back. The modes stay, as their scopes may end in any order.
class RestoreKeyChoice {
 public:
  RestoreKeyChoice() = default;
  RestoreKeyChoice(const RestoreKeyChoice&) = delete;
  RestoreKeyChoice& operator=(const RestoreKeyChoice&) = delete;
  ~RestoreKeyChoice() {
    thread_state.keys.included = included_;
    thread_state.keys.excluded = excluded_;
  }

 private:
  KeySet included_ = thread_state.keys.included;
  KeySet excluded_ = thread_state.keys.excluded;
};

}  // namespace detail

/// Sends this thread's calls through `keys` while it lives, whichever tensors they are given.
class [[nodiscard]] IncludeKeys {
 public:
  explicit IncludeKeys(KeySet keys) {
    detail::thread_state.keys.included |= keys;
    detail::thread_state.keys.excluded -= keys;
  }

 private:
  detail::RestoreKeyChoice restore_;
};

/// Has this thread's calls skip `keys`, and their modes, while it lives.
class [[nodiscard]] ExcludeKeys {
 public:
  explicit ExcludeKeys(KeySet keys) { detail::thread_state.keys.excluded |= keys; }

 private:
  detail::RestoreKeyChoice restore_;
};

/// Gives this thread the state of a new one while it lives: no modes, no keys included or excluded,
/// and grad mode on.
class [[nodiscard]] CleanStateScope {
 public:
  CleanStateScope() {
    detail::thread_state.keys = {};
    detail::thread_state.grad_enabled = true;
  }
  CleanStateScope(const CleanStateScope&) = delete;
  CleanStateScope& operator=(const CleanStateScope&) = delete;
  ~CleanStateScope() { detail::thread_state.grad_enabled = grad_was_enabled_; }

 private:
  detail::RestoreKeys restore_;
  bool grad_was_enabled_ = detail::thread_state.grad_enabled;
};

}  // namespace strata

#pragma GCC visibility pop
