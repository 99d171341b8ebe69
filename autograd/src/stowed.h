#pragma once

#include <strata/core/tensor.h>

#include <array>
#include <cstdint>

namespace strata::autograd {

/// A shallow copy of a tensor, put away for later. A handle takes more memory than the elements of
/// a small tensor do, so of a plain one of rank two or less only the storage and the sizes are
/// kept.
class Stowed {
 public:
  Stowed() = default;

  explicit Stowed(const Tensor& tensor) {
    if (!is_plain(tensor.impl())) {
      whole_ = tensor.shallow_copy();
      return;
    }
    storage_ = tensor.storage();
    dtype_ = tensor.dtype();
    for (const SymInt size : tensor.sym_sizes()) {
      sizes_[rank_++] = size;
    }
  }

  /// Undefined if nothing was put away.
  [[nodiscard]] Tensor get() const {
    if (!storage_.defined()) {
      return whole_;
    }
    return {TensorSpec(Shape(sizes_.begin(), sizes_.begin() + rank_), dtype_), storage_};
  }

 private:
  /// Whether the storage, the sizes and the dtype say all that there is to say.
  static bool is_plain(const detail::TensorImpl& impl) {
    const TensorSpec& spec = impl.spec;
    const size_t rank = spec.shape.size();
    return rank <= 2 && impl.keys - Key::autograd == Key::cpu && !impl.wrapper &&
           !impl.is_symbolic && !spec.is_number && spec.offset.word() == 0 &&
           impl.numel.word() > 0 && (rank < 1 || spec.strides.back().word() == 1) &&
           (rank < 2 || spec.strides[0].word() == spec.shape[1].word());
  }

  Tensor whole_;
  Storage storage_;
  std::array<SymInt, 2> sizes_;
  uint8_t rank_ = 0;
  DType dtype_ = default_dtype;
};

}  // namespace strata::autograd
