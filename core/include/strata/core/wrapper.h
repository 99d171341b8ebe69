#pragma once

#include <strata/core/tensor.h>

#include <concepts>
#include <memory>

#pragma GCC visibility push(default)

// A *wrapper* is a tensor with a dtype, a shape and a device but no elements of its own. It carries
// a key and some state, and that key's kernels and fallback say what calls on it mean.
//
//     struct Diagonal final : Attachment { Tensor values; ... };
//     Tensor matrix = make_wrapper(key, {{n, n}, dtype}, std::make_unique<Diagonal>(values));
//     const Diagonal* state = wrapper_state<Diagonal>(matrix);
namespace strata {

/// `state` belongs to the new storage, so views share it and the key, and it lives as long as any
/// of them. Throws ValueError if `state` is null or `key` was not claimed below or above autograd.
[[nodiscard]] Tensor make_wrapper(Key key, TensorSpec spec, std::unique_ptr<Attachment> state,
                                  Device device = {});

/// Null unless `tensor` is a wrapper, or a view of one, whose state is a `State`.
template <std::derived_from<Attachment> State>
[[nodiscard]] State* wrapper_state(const Tensor& tensor) {
  return tensor.defined() ? dynamic_cast<State*>(tensor.storage().impl()->attachment.get())
                          : nullptr;
}

}  // namespace strata

#pragma GCC visibility pop
