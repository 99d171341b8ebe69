#pragma once

#include <strata/core/tensor.h>

#include <unordered_map>

namespace strata::detail {

/// The place of a module's parameter or buffer. Modules hold plain references to their tensors, so
/// for a thread to see another tensor there, the `Tensor` itself must lead to it: `tensor()` holds
/// a mark for a pointer, and each use of it goes to the thread's substitute, or else to its own.
class TensorSlot {
 public:
  explicit TensorSlot(Tensor tensor);
  TensorSlot(const TensorSlot&) = delete;
  TensorSlot& operator=(const TensorSlot&) = delete;
  ~TensorSlot() = default;

  [[nodiscard]] Tensor& tensor() { return marked_; }

  /// What this thread sees in the slot whose `tensor()` is `marked`.
  [[nodiscard]] static Tensor& content_of(const Tensor& marked) noexcept;

 private:
  Tensor marked_;  // First, so that its address is the slot's.
  mutable Tensor own_;
};

/// While it lives, the thread that made it sees `by_slot` in the place of those slots' tensors.
struct Substitutes {
  using Map = std::unordered_map<const Tensor*, Tensor>;

  explicit Substitutes(Map tensors);
  Substitutes(const Substitutes&) = delete;
  Substitutes& operator=(const Substitutes&) = delete;
  ~Substitutes();

  Map by_slot;
  Substitutes* outer;
};

}  // namespace strata::detail
