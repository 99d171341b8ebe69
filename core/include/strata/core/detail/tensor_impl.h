#pragma once

#include <strata/core/detail/ref.h>
#include <strata/core/key.h>
#include <strata/core/storage.h>
#include <strata/core/tensor_spec.h>

#include <atomic>
#include <concepts>
#include <cstdint>
#include <utility>

#pragma GCC visibility push(default)

namespace strata::detail {

/// What a `Tensor` points to. Its spec always lies within its storage, so kernels need not check.
struct TensorImpl final : RefCounted {
  /// The spec comes from a function, so that it is made in its place.
  template <std::invocable MakeSpec>
  TensorImpl(const MakeSpec& make_spec, Storage memory, KeySet dispatch_keys)
      : keys(dispatch_keys), storage(std::move(memory)), spec(make_spec()) {}

  /// Takes the geometry and the facts about it from `model`, without checking them again.
  TensorImpl(const TensorImpl& model, Storage memory, KeySet dispatch_keys)
      : is_symbolic(model.is_symbolic),
        is_contiguous(model.is_contiguous),
        keys(dispatch_keys),
        numel(model.numel),
        storage(std::move(memory)),
        spec(model.spec) {}

  // The pool's, but where the compiler can see them.
  // NOLINTNEXTLINE(misc-new-delete-overloads): the sized form is the matching one.
  static void* operator new(size_t bytes);
  static void operator delete(void* block, size_t bytes) noexcept;

  static void destroy(TensorImpl* impl) noexcept;

  /// Calls on a view pass Autograd by until its base comes to require grad.
  [[nodiscard]] KeySet all_keys() const {
    if (base) [[unlikely]] {
      return keys | (base->keys & Key::autograd);
    }
    return keys;
  }

  /// Whether it is a view whose base has had another history since its own was worked out.
  [[nodiscard]] bool is_behind_base() const {
    return base && !is_untracked_view &&
           history_version.load(std::memory_order_acquire) !=
               base->history_version.load(std::memory_order_relaxed);
  }

  // Facts that follow from the spec.
  bool is_symbolic = false;
  bool is_contiguous = false;  // Left false when symbolic, since asking may record a guard.

  /// Set for a view taken with grad mode off, which never follows its base.
  bool is_untracked_view = false;
  /// See `HandleWatch`.
  std::atomic<bool> is_watched{false};

  KeySet keys;
  SymInt numel;
  Storage storage;
  TensorSpec spec;

  /// For a floating view, the first tensor in its chain. It is all that most views need of the
  /// tape.
  Ref<TensorImpl> base;
  /// How often the history has changed. For a view, that of its base when its own was worked out.
  std::atomic<uint64_t> history_version{0};
  /// The tape's record of this very tensor.
  Ref<Attachment> autograd;
  /// The state of a fake or wrapper tensor. Shallow copies share it, so it is also their identity.
  /// Schema-check follows the life of a real tensor and its views by it.
  Ref<Attachment> wrapper;
};

}  // namespace strata::detail

#pragma GCC visibility pop
