#pragma once

#include <strata/autograd/detail/node.h>
#include <strata/core/detail/mutex.h>
#include <strata/core/tensor.h>

#include <atomic>
#include <memory>
#include <mutex>

// What the tape knows of each tensor.
//
// A view and its base hold the same elements, so a write to one changes the history of both. The
// base is the authority: a write to a view is recorded on the base, as a write to that `Region`,
// and a view whose base has moved on works its own history out again, as a read of the region, when
// it is next used.
namespace strata::autograd {

struct History final : Attachment {
  [[nodiscard]] std::string describe() const override;

  /// Set for a view taken with grad mode off, which never follows its base.
  bool is_untracked_view = false;
  Edge edge;
  /// How often `edge` has changed.
  uint64_t changes = 0;
  /// For a view, the first tensor in its chain, and that tensor's `changes` when `edge` was set.
  Tensor base;
  std::atomic<uint64_t> base_changes{0};
  std::shared_ptr<GradSlot> grad;
};

[[nodiscard]] inline History* find_history(const Tensor& tensor) {
  return static_cast<History*>(tensor.impl().autograd.get());
}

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
void follow_base(const Tensor& view, History& history);

/// Where the gradient of `tensor` goes, or null if it needs none or is undefined.
[[nodiscard]] inline const Edge* find_edge(const Tensor& tensor) {
  History* const history = tensor.defined() ? find_history(tensor) : nullptr;
  if (history == nullptr) {
    return nullptr;
  }
  if (history->base.defined()) {
    follow_base(tensor, *history);
  }
  return history->edge ? &history->edge : nullptr;
}

[[nodiscard]] bool is_leaf_requiring_grad(const Tensor& tensor);

/// Changes the history of `tensor` alone. An edge gives it the Autograd key.
void set_edge(const Tensor& tensor, Edge edge);

/// Records that the elements of `tensor` now come from `edge`, on its base too if it is a view.
void note_overwrite(const Tensor& tensor, Edge edge);

/// Records that `view`, whose own edge is already set, shares its elements with `source`.
void note_view(const Tensor& view, const Tensor& source, bool is_tracked);

void make_leaf(const Tensor& tensor);

/// Has backward accumulate the gradient that arrives at the tensor's edge.
void keep_gradient(const Tensor& tensor);

/// Guards the `grad` of every `GradSlot`, and the hooks of every node. One lock lets a pass change
/// all of its leaves, or none.
[[nodiscard]] std::unique_lock<detail::RecursiveMutex> lock_gradients();

}  // namespace strata::autograd
