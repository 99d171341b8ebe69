#pragma once

#include <strata/core/tensor.h>

#include <span>

namespace strata::detail {

/// Tells autograd that `tensors` are about to be overwritten, so that while the scope lives this
/// thread saves copies of them for backward. They must outlive the scope.
class [[nodiscard]] OverwriteScope {
 public:
  explicit OverwriteScope(std::span<const Tensor> tensors);
  OverwriteScope(const OverwriteScope&) = delete;
  OverwriteScope& operator=(const OverwriteScope&) = delete;
  ~OverwriteScope();

  /// Whether `tensor` shares its storage with one that a live scope names.
  [[nodiscard]] static bool covers(const Tensor& tensor);

 private:
  std::span<const Tensor> tensors_;
  const OverwriteScope* outer_;
};

/// Call before all of `tensor` is given a new value that brings its own history. Backward then does
/// not go on into the history of the old value, which an earlier pass may have freed.
void forget_history(const Tensor& tensor);

}  // namespace strata::detail
