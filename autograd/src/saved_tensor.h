#pragma once

#include <strata/autograd/detail/packer_scope.h>
#include <strata/autograd/detail/slots.h>
#include <strata/autograd/grad_mode.h>
#include <strata/core/device_memory.h>

#include <array>
#include <cstdint>
#include <memory>

#include "history.h"

namespace strata::autograd {

// Inline, since the gold linker gives one with internal linkage the wrong offset.
[[gnu::tls_model(
    "initial-exec")]] inline constinit thread_local detail::PackerScope* innermost_packer = nullptr;

/// A tensor that the tape keeps for backward. It holds a shallow copy and an edge, since the
/// tensor's own history may come to lead back to the node, through a result or a later write.
///
/// A handle takes more memory than the elements of a small tensor do, so of a plain one of rank two
/// or less only the storage and the sizes are kept.
class SavedTensor final : public detail::SavedTensor {
  // First, so that they fill the padding after the reference count.
  uint8_t rank_ = 0;
  DType dtype_ = default_dtype;

 public:
  void hold(const Tensor& tensor) {
    if (!tensor.defined()) {
      return;
    }
    if (innermost_packer != nullptr && pack(tensor)) [[unlikely]] {
      return;
    }
    stamp_ = detail::ContentStamp(tensor);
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

  /// Offers it to this thread's saved-tensor hooks, and says whether they took it.
  [[gnu::noinline]] bool pack(const Tensor& tensor);

  [[nodiscard]] Tensor unpack() const override {
    Tensor value = packed_ ? (*packed_)() : held();
    if (!value.defined()) {
      return value;
    }
    if (!storage_.defined() && !value.device().is_cpu()) {
      // Another thread may allocate on the forward stream as soon as the node is freed.
      record_stream(value, current_stream(value.device()));
    }
    if (!packed_) {
      check_unchanged(value, stamp_);
    }
    if (!is_grad_enabled() || (!edge && owner == nullptr) || !has_gradient_dtype(value.dtype())) {
      return value;
    }
    Tensor tracked = value.shallow_copy();
    set_edge(tracked, owner != nullptr ? Edge{detail::Ref<Node>::share(owner), edge.output} : edge);
    return tracked;
  }

  /// For a result, only `output` is set, and `owner` is the node that holds this object.
  Edge edge;
  Node* owner = nullptr;

 private:
  [[nodiscard, gnu::flatten]] Tensor held() const {
    if (!storage_.defined()) {
      return whole_;
    }
    const auto row_major = [&] {
      TensorSpec spec;
      spec.dtype = dtype_;
      for (size_t d = 0; d != rank_; ++d) {
        spec.shape.push_back(sizes_[d]);
        spec.strides.push_back(d + 1 < rank_ ? sizes_[1] : 1);
      }
      return spec;
    };
    // `hold` has seen it as a tensor, so it needs no checks.
    auto impl = detail::make_ref<detail::TensorImpl>(row_major, storage_, Key::cpu);
    impl->is_contiguous = true;
    impl->numel = SymInt::from_word(sizes_[0].word() * sizes_[1].word());
    return Tensor(std::move(impl));
  }

  /// Whether the storage, the sizes and the dtype say all that there is to say.
  static bool is_plain(const detail::TensorImpl& impl) {
    const TensorSpec& spec = impl.spec;
    const size_t rank = spec.shape.size();
    return rank <= 2 && impl.keys - Key::autograd == Key::cpu && !impl.wrapper &&
           !impl.is_symbolic && !spec.is_number && spec.offset.word() == 0 &&
           impl.numel.word() > 0 && (rank < 1 || spec.strides.back().word() == 1) &&
           (rank < 2 || spec.strides[0].word() == spec.shape[1].word());
  }

  std::unique_ptr<const detail::Unpacker> packed_;
  detail::ContentStamp stamp_;
  Tensor whole_;
  Storage storage_;
  std::array<SymInt, 2> sizes_ = {1, 1};
};

}  // namespace strata::autograd
