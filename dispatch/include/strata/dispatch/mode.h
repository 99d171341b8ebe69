#pragma once

#include <strata/core/detail/thread_state.h>
#include <strata/dispatch/op.h>

#include <atomic>

#pragma GCC visibility push(default)

namespace strata {

/// Intercepts every operator call on the threads that enter it.
///
///     struct OpCounter final : Mode {
///       Values handle(const Op& op, Arguments args) override {
///         ++counts[op.name()];
///         return op.call(args);
///       }
///       std::map<std::string, int> counts;
///     };
///
/// Modes of different keys run in key order. Modes of one key nest, innermost first.
class Mode {
 public:
  /// At `Key::user` a mode sees primitives, forward and backward. At `Key::pre_autograd` it sees
  /// whole calls such as `linear`, and the calls that it makes are differentiated.
  explicit Mode(Key key = Key::user);
  Mode(const Mode&) = delete;
  Mode& operator=(const Mode&) = delete;
  virtual ~Mode() = default;

  /// Gives the results of one call. Meanwhile this mode and all that stands above it are hidden, so
  /// `op.call(args)` passes the call on, and other operators can be called freely.
  virtual Values handle(const Op& op, Arguments args) = 0;

  /// A composite that has a kernel of its own reaches a mode whole, unless this says that the mode
  /// needs its decomposition.
  [[nodiscard]] virtual bool needs_parts(const Op& /*composite*/) const { return false; }

  /// Whether several threads may be inside this mode at once.
  [[nodiscard]] virtual bool is_thread_safe() const { return false; }

  [[nodiscard]] Key key() const { return key_; }

 private:
  friend class ModeScope;

  Key key_;
  /// The thread inside a mode that is not thread-safe.
  std::atomic<const void*> owner_{nullptr};
  int entries_ = 0;
};

/// Enters a mode on this thread while it lives. Other threads are not affected, new ones included.
/// Throws DispatchError if another thread is inside the mode and it is not thread-safe.
class [[nodiscard]] ModeScope {
 public:
  explicit ModeScope(Mode& mode);
  ModeScope(const ModeScope&) = delete;
  ModeScope& operator=(const ModeScope&) = delete;
  ~ModeScope();

 private:
  detail::ModeFrame frame_;
  KeySet was_excluded_;
  KeySet outer_modes_;
  bool owns_mode_;
};

/// The innermost mode that is visible on the stack of `key`, or null.
[[nodiscard]] Mode* current_mode(Key key = Key::user);

/// How many modes are visible on the stack of `key`.
[[nodiscard]] int mode_depth(Key key = Key::user);

}  // namespace strata

#pragma GCC visibility pop
