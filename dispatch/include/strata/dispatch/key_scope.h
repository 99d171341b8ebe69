#pragma once

#include <strata/core/key.h>
#include <strata/dispatch/detail/thread_state.h>

namespace strata {

/// Sends this thread's calls through `keys` while it lives, whichever tensors they are given.
class [[nodiscard]] IncludeKeys {
 public:
  explicit IncludeKeys(KeySet keys) {
    detail::thread_state.keys.included |= keys;
    detail::thread_state.keys.excluded -= keys;
  }

 private:
  detail::RestoreKeys restore_;
};

/// Has this thread's calls skip `keys`, and their modes, while it lives.
class [[nodiscard]] ExcludeKeys {
 public:
  explicit ExcludeKeys(KeySet keys) { detail::thread_state.keys.excluded |= keys; }

 private:
  detail::RestoreKeys restore_;
};

}  // namespace strata
