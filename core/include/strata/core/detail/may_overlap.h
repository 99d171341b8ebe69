#pragma once

#include <strata/core/tensor.h>

#include <functional>

namespace strata::detail {

/// Whether `tensor` wraps memory that Strata did not allocate, which another storage may wrap too.
[[nodiscard]] inline bool has_foreign_memory(const Tensor& tensor) {
  return tensor.storage().impl()->memory == StorageImpl::Memory::foreign;
}

/// Also for two storages that wrap the same memory.
[[nodiscard]] inline bool may_overlap(const Tensor& a, const Tensor& b) {
  if (a.shares_storage(b)) {
    return !guard_or_false((a.spec().extent() <= b.sym_storage_offset()) |
                           (b.spec().extent() <= a.sym_storage_offset()));
  }
  if (!a.defined() || !b.defined() || !(has_foreign_memory(a) || has_foreign_memory(b)) ||
      !a.has_data() || !b.has_data() || a.device() != b.device() || a.numel() == 0 ||
      b.numel() == 0) {
    return false;
  }
  const auto address = [](const Tensor& tensor, SymInt element) {
    return tensor.storage().impl()->data + element.guard() * element_size(tensor.dtype());
  };
  return std::less()(address(a, a.sym_storage_offset()), address(b, b.spec().extent())) &&
         std::less()(address(b, b.sym_storage_offset()), address(a, a.spec().extent()));
}

}  // namespace strata::detail
