#pragma once

#include <strata/core/detail/has_strides.h>
#include <strata/graph/graph.h>

#include <algorithm>

// How steps come by the memory that they read and write.
namespace strata::planning {

/// Whether a kernel can read `tensor` without any layer's help.
[[nodiscard]] inline bool is_plain(const Tensor& tensor) {
  return tensor.keys() - Key::autograd == KeySet(Key::cpu);
}

[[nodiscard]] inline bool same_layout(const TensorSpec& a, const TensorSpec& b) {
  return a.dtype == b.dtype && identical(a.shape, b.shape) && detail::has_strides(a, b.strides);
}

[[nodiscard]] inline bool has_layout(const Tensor& tensor, const TensorSpec& spec) {
  return is_plain(tensor) && same_layout(tensor.spec(), spec);
}

/// A copy of `tensor` with the dense `spec`. A step trusts the sizes that were traced, so this is
/// where it notices a shape rule that was wrong.
[[nodiscard]] inline Tensor copy_as(const Tensor& tensor, const TensorSpec& spec) {
  if (tensor.dtype() != spec.dtype || !identical(tensor.sym_sizes(), spec.shape)) {
    throw GuardError("an operator gave {} where its shape rule says {}{}; try opcheck on it",
                     tensor.spec(), spec.dtype, spec.shape);
  }
  return Tensor::allocate(spec).copy_(tensor);
}

/// `tensor` itself if it lies as `spec` says, and otherwise a copy that does.
[[nodiscard]] inline Tensor with_layout(const Tensor& tensor, const TensorSpec& spec) {
  return has_layout(tensor, spec) ? tensor : copy_as(tensor, spec);
}

/// Whether a step may write its result, which has `spec`, over this operand: nothing else can see
/// it.
[[nodiscard]] inline bool is_spare(const Tensor& operand, const TensorSpec& spec) {
  const detail::StorageImpl& storage = *operand.storage().impl();
  return operand.impl().is_unique() && storage.is_unique() &&
         storage.memory == detail::StorageImpl::Memory::owned && !operand.impl().autograd &&
         has_layout(operand, spec) && operand.storage_offset() == 0;
}

/// The memory of a spare tensor, as a result with `spec`.
[[nodiscard]] inline Tensor recycled(const Tensor& spare, const TensorSpec& spec) {
  return identical(spare.spec(), spec) ? spare : spare.make_view(spec);
}

}  // namespace strata::planning
