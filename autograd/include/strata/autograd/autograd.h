#pragma once

#include <strata/autograd/grad_mode.h>
#include <strata/core/tensor.h>

#include <functional>
#include <span>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

// Reverse-mode differentiation on a tape. A call is recorded if grad mode is on and an argument
// requires grad; `Tensor::requires_grad_` makes the leaves that start this.
//
// A backward pass runs on the calling thread, under the modes that are active there. It frees the
// saved tensors as it goes unless told to retain the graph.
namespace strata {

/// A gradient cannot be recorded or computed.
class AutogradError : public Error {
 public:
  using Error::Error;
};

/// An operator has no rule for the derivative that is wanted of it.
class MissingRuleError : public AutogradError {
 public:
  using AutogradError::AutogradError;
};

/// Removes a hook on request. Dropping the handle leaves the hook in place.
class HookHandle {
 public:
  HookHandle() = default;
  explicit HookHandle(std::function<void()> remover) : remover_(std::move(remover)) {}

  void remove() {
    if (const auto remover = std::exchange(remover_, nullptr)) {
      remover();
    }
  }

 private:
  std::function<void()> remover_;
};

/// Adds the gradient of `outputs` to the `grad()` of every leaf behind them. `output_grads` weighs
/// the outputs; it may be empty, or hold undefined tensors, for outputs of one element. If this
/// throws, no leaf's gradient has changed.
void backward(std::span<const Tensor> outputs, std::span<const Tensor> output_grads = {},
              const BackwardOptions& options = {});

/// The gradient of `outputs` with respect to each of `inputs`, which need not be leaves; undefined
/// where the outputs do not depend on one. Only what leads to the inputs runs, and no `grad()`
/// changes.
[[nodiscard]] std::vector<Tensor> gradients(std::span<const Tensor> outputs,
                                            std::span<const Tensor> inputs,
                                            std::span<const Tensor> output_grads = {},
                                            const BackwardOptions& options = {});

/// The same for one output.
///
///     Tensor slope = gradients(y, {x}, {}, {.create_graph = true})[0];
[[nodiscard]] std::vector<Tensor> gradients(const Tensor& output, const std::vector<Tensor>& inputs,
                                            const Tensor& output_grad = {},
                                            const BackwardOptions& options = {});

}  // namespace strata

#pragma GCC visibility pop
