#pragma once

#include <strata/core/detail/ref.h>
#include <strata/core/key.h>
#include <strata/core/storage.h>
#include <strata/core/tensor_spec.h>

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

  [[nodiscard]] KeySet all_keys() const { return keys | (*base_keys & Key::autograd); }

  // Facts that follow from the spec.
  bool is_symbolic = false;
  bool is_contiguous = false;  // Left false when symbolic, since asking may record a guard.

  KeySet keys;
  /// For a view, the keys of its base, which the tape's record keeps alive. Calls on a view so pass
  /// Autograd by until its base comes to require grad.
  const KeySet* base_keys = &keys;
  SymInt numel;
  Storage storage;
  TensorSpec spec;

  /// The tape's record of this very tensor.
  Ref<Attachment> autograd;
  /// The state of a fake or wrapper tensor. Shallow copies share it, so it is also their identity.
  Ref<Attachment> wrapper;
};

}  // namespace strata::detail

#pragma GCC visibility pop
