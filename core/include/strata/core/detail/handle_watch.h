#pragma once

#include <strata/core/tensor.h>

#include <cstdint>

namespace strata::detail {

/// Notices when a variable that held a tensor may have come to hold another, as after `w = w * 2`.
/// A trace knows the tensors that its function captured, but not the variables that they were in.
/// So this goes by every handle on the tensor, and may raise a false alarm.
class HandleWatch {
 public:
  /// `held` is the watcher's own handle, and must outlive this.
  explicit HandleWatch(const Tensor& held);
  HandleWatch(const HandleWatch&) = delete;
  HandleWatch& operator=(const HandleWatch&) = delete;
  ~HandleWatch();

  /// Whether a handle has been assigned to or moved into another, or only watchers are left.
  [[nodiscard]] bool is_displaced() const;

  static void note_displacement(const TensorImpl& tensor) noexcept;

  /// How often a module's empty slot has been given a tensor, which no watch could see.
  [[nodiscard]] static uint64_t slots_filled();
  static void note_slot_filled() noexcept;

  struct Record;

 private:
  TensorImpl& tensor_;
  Record* record_;
  uint64_t displacements_;
  /// Not so for a tensor that the traced function made itself.
  bool had_other_holders_;
};

}  // namespace strata::detail
