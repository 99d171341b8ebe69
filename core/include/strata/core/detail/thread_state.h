#pragma once

#include <strata/core/key.h>

#include <atomic>
#include <cstdint>

#pragma GCC visibility push(default)

namespace strata {
class Mode;
}

namespace strata::detail {

/// An entry in the thread's one list of modes, which holds the stacks of all keys, newest first.
struct ModeFrame {
  Mode* mode = nullptr;
  /// The next mode of the same stack that was visible when this one was entered.
  ModeFrame* outer = nullptr;
  ModeFrame* next = nullptr;
};

class CaptureWatch;
class StoreJournal;
struct Substitutes;

/// What a thread adds to and takes from the keys of each call.
struct ThreadKeys {
  KeySet included;
  KeySet excluded;
  /// For each stack with a visible mode, the key of its innermost one.
  KeySet modes;
};

struct ThreadState {
  ThreadKeys keys;
  ModeFrame* frames = nullptr;
  /// What this thread sees in the slots of modules, newest first.
  Substitutes* substitutes = nullptr;
  // Set while a function is being captured.
  StoreJournal* stores = nullptr;
  CaptureWatch* watch = nullptr;
  bool grad_enabled = true;

  /// See `TableGuard`.
  bool is_fenced_by_writers = false;
  /// See `BlockingCopies`.
  bool copies_block = false;
  /// See `TableGuard`.
  std::atomic<uint64_t> reading_since{0};
};

// Constant-initialised and trivially destructible, so that an access is one instruction.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local ThreadState thread_state;

/// Puts the thread's keys back as they were.
class RestoreKeys {
 public:
  RestoreKeys() = default;
  RestoreKeys(const RestoreKeys&) = delete;
  RestoreKeys& operator=(const RestoreKeys&) = delete;
  ~RestoreKeys() { thread_state.keys = saved_; }

 private:
  ThreadKeys saved_ = thread_state.keys;
};

/// Has this thread's calls ignore `non_blocking` while it lives. It is for code that goes on after
/// a user's copy without giving them the chance to wait for it: graphs, loops and modes.
class [[nodiscard]] BlockingCopies {
 public:
  explicit BlockingCopies(bool enabled = true) { thread_state.copies_block = outer_ || enabled; }
  BlockingCopies(const BlockingCopies&) = delete;
  BlockingCopies& operator=(const BlockingCopies&) = delete;
  ~BlockingCopies() { thread_state.copies_block = outer_; }

 private:
  bool outer_ = thread_state.copies_block;
};

/// Hides `key` and all that stands above it, so that calls go on beneath it. Composites must always
/// expand and a call must always end, so those keys are never excluded.
[[gnu::always_inline]] inline void hide_from(Key key) {
  ThreadKeys& keys = thread_state.keys;
  const KeySet below = KeySet::below(key);
  keys.included &= below;
  keys.modes &= below;
  keys.excluded |= KeySet::all() - below - backend_keys - Key::composite;
}

/// Whether all that can be hidden is, as it is while a backend's kernel runs.
inline bool is_in_kernel() {
  return (KeySet::all() - backend_keys - Key::composite - thread_state.keys.excluded).empty();
}

}  // namespace strata::detail

#pragma GCC visibility pop
