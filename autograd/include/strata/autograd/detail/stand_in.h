#pragma once

#include <strata/core/tensor.h>

// How the tape treats the tensors that modes put in the place of others.
namespace strata::detail {

/// The state of a transform's wrapper. Transforms stand above the tape, which only sees what they
/// wrap.
class TransformWrapper : public Attachment {
 public:
  // Both are answered without calling any operator.
  [[nodiscard]] virtual bool requires_grad(const Tensor& wrapper) = 0;
  /// Asked only of one that requires grad.
  [[nodiscard]] virtual bool is_leaf() const { return false; }

  /// The tensor from outside the transform that a write to the wrapper ends up in, if any.
  [[nodiscard]] virtual Tensor written_through() const = 0;

  /// What `wrapper` holds now. `backward` and the like look through a functionalized tensor.
  [[nodiscard]] virtual Tensor current(const Tensor& wrapper) = 0;

  /// The leaf that it held before it was written to, if any: that is where its gradient gathers.
  [[nodiscard]] virtual Tensor former_leaf() const { return {}; }

  /// `register_hook` for a wrapper that requires grad.
  [[nodiscard]] virtual HookHandle add_hook(const Tensor& wrapper,
                                            std::function<Tensor(const Tensor&)> hook) = 0;
};

/// `tensor.requires_grad()`, for code that gives the same numbers whatever the answer. A capture
/// does not hear it, and so needs neither a guard nor a plain run.
[[nodiscard]] bool tracks_grad(const Tensor& tensor);

/// Has `stand_in` require grad if `original` does, and be a leaf if that is one. No gradient flows
/// from the one to the other.
void mirror_grad_state(const Tensor& stand_in, const Tensor& original);

}  // namespace strata::detail
