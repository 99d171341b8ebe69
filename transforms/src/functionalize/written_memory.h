#pragma once

#include <strata/autograd/detail/stand_in.h>
#include <strata/core/detail/may_overlap.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace strata {

/// The outside tensors that a functionalized function has written. Writes are followed storage by
/// storage, so one would not reach a tensor that has the same memory through another storage: a
/// second wrapping of foreign memory, or a tensor that an enclosing transform has not wrapped.
class WrittenMemory {
 public:
  void add(const Tensor& outside) {
    check(outside);
    if (known_.insert(&outside.impl()).second) {
      const Tensor memory = beneath(outside);
      has_foreign_ = has_foreign_ || detail::has_foreign_memory(memory);
      by_storage_[memory.storage().impl()][outside.storage().impl()].emplace_back(outside, memory);
    }
  }

  /// Throws DispatchError if `outside` would miss a write.
  void check(const Tensor& outside) const {
    if (by_storage_.empty()) {
      return;
    }
    const Tensor memory = beneath(outside);
    if (has_foreign_ || detail::has_foreign_memory(memory)) {
      for (const auto& [storage, writes] : by_storage_) {
        check(outside, memory, writes);
      }
    } else if (const auto found = by_storage_.find(memory.storage().impl());
               found != by_storage_.end()) {
      check(outside, memory, found->second);
    }
  }

 private:
  /// Each tensor with what lies beneath it, by the tensor's own storage.
  using Writes = std::unordered_map<const void*, std::vector<std::pair<Tensor, Tensor>>>;

  static Tensor beneath(const Tensor& tensor) {
    const auto* const state =
        dynamic_cast<const detail::TransformWrapper*>(tensor.impl().wrapper.get());
    const Tensor wrapped = state != nullptr ? state->written_through() : Tensor();
    return wrapped.defined() ? beneath(wrapped) : tensor;
  }

  static void check(const Tensor& outside, const Tensor& memory, const Writes& writes) {
    for (const auto& [storage, tensors] : writes) {
      const auto overlaps = [&](const auto& each) {
        return detail::may_overlap(each.second, memory);
      };
      if (storage != outside.storage().impl() && std::ranges::any_of(tensors, overlaps)) {
        throw DispatchError(
            "a {} tensor shares memory with one that the function writes to, but not as a view of "
            "it, so functionalize cannot pass the write on; pass a clone, or pass one tensor and "
            "take the other as a view of it inside the function",
            Value(outside));
      }
    }
  }

  std::unordered_map<const void*, Writes> by_storage_;
  std::unordered_set<const void*> known_;
  bool has_foreign_ = false;
};

}  // namespace strata
