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
  TensorImpl(TensorSpec&& geometry, Storage memory, KeySet dispatch_keys) noexcept
      : keys(dispatch_keys), storage(std::move(memory)), spec(std::move(geometry)) {}

  /// Takes the geometry and the facts about it from `model`, without checking them again.
  TensorImpl(const TensorImpl& model, Storage memory, KeySet dispatch_keys)
      : is_symbolic(model.is_symbolic),
        is_contiguous(model.is_contiguous),
        keys(dispatch_keys),
        numel(model.numel),
        storage(std::move(memory)),
        spec(model.spec) {}

  static void destroy(TensorImpl* impl) noexcept;

  // Facts that follow from the spec.
  bool is_symbolic = false;
  bool is_contiguous = false;  // Left false when symbolic, since asking may record a guard.

  KeySet keys;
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
