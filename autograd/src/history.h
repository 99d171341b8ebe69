#pragma once

#include <strata/autograd/detail/node.h>
#include <strata/core/detail/mutex.h>
#include <strata/core/tensor.h>

#include <memory>
#include <mutex>

// What the tape knows of each tensor.
//
// A view and its base hold the same elements, so a write to one changes the history of both. The
// base is the authority: a write to a view is recorded on the base, as a write to that `Region`,
// and a view whose base has moved on works its own history out again, as a read of the region, when
// it is next used. Until then it needs no `History`.
namespace strata::autograd {

struct History final : Attachment {
  [[nodiscard]] std::string describe() const override;

  Edge edge;
  std::shared_ptr<GradSlot> grad;
};

[[nodiscard]] inline History* find_history(const Tensor& tensor) {
  return static_cast<History*>(tensor.impl().autograd.get());
}

/// Undefined unless `tensor` is a view.
[[nodiscard]] inline Tensor base_of(const Tensor& tensor) { return Tensor(tensor.impl().base); }

enum class Purpose : uint8_t {
  /// To differentiate the tensor as it is now.
  differentiating,
  /// To gather or read a gradient with respect to it.
  gathering,
};

/// The tensor that the tape knows for one that a user holds. See `TransformWrapper`.
[[nodiscard]] Tensor unwrap(Tensor tensor, Purpose purpose);

/// Made if need be.
History& history_of(const Tensor& tensor);

/// Brings the edge of a view up to date with the history of its base.
void catch_up_with_base(const Tensor& view);

/// Where the gradient of `tensor` goes, or null if it needs none or is undefined.
[[nodiscard]] inline const Edge* find_edge(const Tensor& tensor) {
  if (!tensor.defined()) {
    return nullptr;
  }
  if (tensor.impl().is_behind_base()) [[unlikely]] {
    catch_up_with_base(tensor);
  }
  const History* const history = find_history(tensor);
  return history != nullptr && history->edge ? &history->edge : nullptr;
}

[[nodiscard]] bool is_leaf_requiring_grad(const Tensor& tensor);

/// Changes the history of `tensor` alone. An edge gives it the Autograd key.
void set_edge(const Tensor& tensor, Edge edge);

/// Records that the elements of `tensor` now come from `edge`, on its base too if it is a view.
void note_overwrite(const Tensor& tensor, Edge edge);

/// Records that `view`, whose own edge is already set, shares its elements with `source`.
inline void note_view(detail::TensorImpl& view, detail::TensorImpl& source, bool is_tracked) {
  detail::TensorImpl& base = source.base ? *source.base : source;
  view.history_version.store(base.history_version.load(std::memory_order_relaxed),
                             std::memory_order_relaxed);
  view.is_untracked_view = !is_tracked || source.is_untracked_view;
  view.base = detail::Ref<detail::TensorImpl>::share(&base);
}

void make_leaf(const Tensor& tensor);

/// Has a leaf stop requiring grad, until `make_leaf` makes it the same leaf again.
void freeze_leaf(const Tensor& tensor);

/// Has backward accumulate the gradient that arrives at the tensor's edge.
void keep_gradient(const Tensor& tensor);

/// Guards the gradient in every `GradSlot`, and the hooks of every node. One lock lets a pass
/// change all of its leaves, or none.
[[nodiscard]] std::unique_lock<detail::RecursiveMutex> lock_gradients();

}  // namespace strata::autograd
