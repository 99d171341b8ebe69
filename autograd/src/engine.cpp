#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/backward_walk.h>
#include <strata/autograd/detail/effect_recorder.h>
#include <strata/autograd/detail/hooks.h>
#include <strata/autograd/detail/joint_call.h>
#include <strata/autograd/detail/stand_in.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/dispatch/detail/capture_watch.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>

#include <algorithm>
#include <unordered_map>

#include "history.h"
#include "kept_gradients.h"

namespace strata::autograd {
namespace {

bool is_transformed(const Tensor& tensor) { return !(tensor.keys() & transform_keys).empty(); }

/// A gradient in its tensor's own layout, and in memory of its own.
Tensor with_layout(Tensor grad, const TensorSpec& layout) {
  const bool same_layout =
      layout.is_contiguous() ? grad.is_contiguous() : identical(grad.sym_strides(), layout.strides);
  if (same_layout && is_exclusive(grad)) {
    return grad;
  }
  if (layout.is_contiguous()) {
    return grad.clone(MemoryFormat::contiguous);
  }
  return empty_strided(layout.shape, layout.strides, {layout.dtype, grad.device()}).copy_(grad);
}

/// The tape stands beneath Functionalize, and what it saved must not be taken for a newer value.
KeySet keys_skipped_in_backward(const BackwardOptions& options) {
  const KeySet always = {Key::autocast, Key::functionalize};
  return options.create_graph ? always : always | Key::autograd;
}

/// Call this before a pass hides the levels that the tensors belong to.
SmallVector<Tensor, 2> unwrap_all(std::span<const Tensor> tensors, Purpose purpose) {
  SmallVector<Tensor, 2> unwrapped;
  for (const Tensor& tensor : tensors) {
    unwrapped.push_back(unwrap(tensor, purpose));
  }
  return unwrapped;
}

void announce_pass(std::span<const Tensor> inputs, const BackwardOptions& options) {
  if (detail::Assumptions* const compiled = detail::Assumptions::current()) {
    compiled->has_backward_pass = true;
    for (const Tensor& argument : compiled->arguments) {
      if (detail::tracks_grad(argument) && (inputs.empty() || !argument.is_leaf())) {
        detail::Assumptions::refuse("runs a backward pass that leads into one of its arguments");
      }
    }
  }
  if (detail::CaptureWatch* const watch = detail::CaptureWatch::current()) {
    watch->hear_backward(inputs, options.retain_graph.value_or(options.create_graph));
  }
}

/// One backward pass over the tape: its roots, its hooks, and where its gradients end up.
class BackwardPass final : BackwardWalk {
 public:
  /// A pass that accumulates into `grad()`.
  explicit BackwardPass(const BackwardOptions& options)
      : BackwardWalk(options.retain_graph.value_or(options.create_graph)),
        skipped_keys_(keys_skipped_in_backward(options)),
        grad_mode_(options.create_graph) {}

  /// Makes this a pass that computes the gradients of `inputs`, and nothing else.
  void set_targets(std::span<const Tensor> inputs) {
    has_targets_ = true;
    for (const Tensor& input : inputs) {
      const Edge* const edge = find_edge(input);
      if (edge == nullptr) {
        throw AutogradError("gradients: input {} does not require grad", targets_.size());
      }
      targets_.push_back(*edge);
    }
  }

  std::vector<Tensor> run_from(std::span<const Tensor> outputs,
                               std::span<const Tensor> output_grads) {
    if (!output_grads.empty() && output_grads.size() != outputs.size()) {
      throw AutogradError("backward: {} gradients were given for {} outputs", output_grads.size(),
                          outputs.size());
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      add_root(outputs[i], output_grads.empty() ? Tensor() : output_grads[i], i);
    }
    if (has_targets_) {
      find_useful_nodes();
    }
    run();
    commit();
    return std::move(results_);
  }

 private:
  void add_root(const Tensor& output, Tensor grad, size_t index) {
    if (is_transformed(output)) {
      throw AutogradError(
          "backward: output {} belongs to vmap, grad or jvp, which the tape cannot see; use grad() "
          "or vjp() inside them",
          index);
    }
    const Edge* const edge = find_edge(output);
    if (edge == nullptr) {
      throw AutogradError(
          "backward: output {} does not require grad; call requires_grad_() on an input before "
          "using it, and check that grad mode was on",
          index);
    }
    if (grad.defined() ? !expect_equal(grad.sym_sizes(), output.sym_sizes())
                       : !expect(output.sym_numel() == 1)) {
      throw AutogradError(
          "backward: output {} has shape {}, and needs a gradient of that shape, but got {}", index,
          output.sym_sizes(), grad.defined() ? to_string(grad.sym_sizes()) : "none");
    }
    if (!grad.defined() && is_complex(output.dtype())) {
      throw AutogradError(
          "backward: output {} is {}, which cannot be minimised; take real() or abs() of it, or "
          "pass a gradient",
          index, output.dtype());
    }
    if (grad.defined() && is_complex(grad.dtype()) && !is_complex(output.dtype())) {
      throw AutogradError("backward: output {} is {}, but its gradient is {}", index,
                          output.dtype(), grad.dtype());
    }
    roots_.push_back(*edge);
    send(*edge, grad.defined() ? std::move(grad) : ones_like(output), index);
  }

  /// Finds the nodes that are targets or lead to one. None can lie below the earliest target.
  void find_useful_nodes() {
    uint64_t earliest = UINT64_MAX;
    for (size_t i = 0; i < targets_.size(); ++i) {
      earliest = std::min(earliest, targets_[i].node->sequence);
      target_positions_.emplace(targets_[i].node.get(), i);
    }
    std::vector<Node*> reached;
    const auto reach = [&](const Edge& edge) {
      if (edge && edge.node->sequence >= earliest &&
          is_useful_.emplace(edge.node.get(), false).second) {
        reached.push_back(edge.node.get());
      }
    };
    std::ranges::for_each(roots_, reach);
    // NOLINTNEXTLINE(modernize-loop-convert): it grows.
    for (size_t next = 0; next < reached.size(); ++next) {
      std::ranges::for_each(reached[next]->inputs, reach);
    }
    std::ranges::sort(reached, {}, &Node::sequence);
    for (Node* const node : reached) {
      is_useful_[node] = target_positions_.contains(node) || has_useful_companion(*node) ||
                         std::ranges::any_of(
                             node->inputs, [&](const Edge& edge) { return edge && follows(edge); });
    }
    results_.resize(targets_.size());
  }

  [[nodiscard]] bool has_useful_companion(const Node& node) const {
    return node.observers &&
           std::ranges::any_of(node.observers->companions, [&](const Node* companion) {
             const auto found = is_useful_.find(companion);
             return found != is_useful_.end() && found->second;
           });
  }

  [[nodiscard]] bool follows(const Edge& edge) const override {
    if (!has_targets_) {
      return true;
    }
    const auto found = is_useful_.find(edge.node.get());
    return found != is_useful_.end() && found->second;
  }

  void arrive(Node& node, std::span<Tensor> grads) override {
    if (node.outputs.size() > 1) [[unlikely]] {
      check_inner_results(node, grads);
    }
    if (node.observers) {
      notify(*node.observers, grads);
    }
    for (auto [target, end] = target_positions_.equal_range(&node); target != end; ++target) {
      results_[target->second] = grads[targets_[target->second].output];
    }
  }

  /// Refuses to show anyone a gradient of which a part stays inside a joint call.
  void check_inner_results(const Node& node, std::span<const Tensor> grads) const {
    const auto* const joint = dynamic_cast<const detail::JointPullback*>(node.pullback.get());
    const auto check = [&](uint32_t output) {
      if (joint->is_inner(output) &&
          std::ranges::count_if(grads, &Tensor::defined) > (grads[output].defined() ? 1 : 0)) {
        throw AutogradError(
            "backward: a compiled function has computed another of its results from this one, so "
            "the tape sees only a part of its gradient; compile the function in two parts");
      }
    };
    if (joint == nullptr) {
      return;
    }
    for (auto [target, end] = target_positions_.equal_range(&node); target != end; ++target) {
      check(targets_[target->second].output);
    }
    if (const auto lock = lock_gradients(); node.observers) {
      for (const Observers::Sink& sink : node.observers->sinks) {
        check(sink.output);
      }
      for (size_t i = 0; node.observers->hooks && i < node.observers->hooks->size(); ++i) {
        check((*node.observers->hooks)[i].output);
      }
    }
  }

  void notify(const Observers& observers, std::span<Tensor> grads) {
    run_hooks(observers, grads);
    for (const Observers::Sink& sink : observers.sinks) {
      if (auto slot = sink.slot.lock(); slot && !has_targets_ && grads[sink.output].defined()) {
        arrivals_.emplace_back(std::move(slot), grads[sink.output]);
      }
    }
  }

  /// Computes every new `grad()` before it changes any.
  void commit() {
    for (auto& [slot, grad] : arrivals_) {
      check_arrival(*slot, grad);
      grad = with_layout(std::move(grad), slot->layout);
    }
    if (detail::EffectRecorder* const recorder = detail::EffectRecorder::current()) {
      recorder->note_backward_pass();
      for (auto& [slot, grad] : std::exchange(arrivals_, {})) {
        add_gradient(slot, std::move(grad));
      }
    }
    const auto lock = lock_gradients();
    for (auto& [slot, grad] : arrivals_) {
      if (const Tensor& earlier = slot->read(); earlier.defined()) {
        grad = accumulate(grad, earlier);
      }
    }
    for (auto& [slot, grad] : arrivals_) {
      slot->swap(grad);
    }
  }

  bool has_targets_ = false;
  ExcludeKeys skipped_keys_;
  GradScope grad_mode_;

  /// They keep every node alive, whatever a hook does to the outputs.
  SmallVector<Edge, 1> roots_;
  std::vector<std::pair<std::shared_ptr<GradSlot>, Tensor>> arrivals_;

  std::vector<Edge> targets_;
  std::unordered_multimap<const Node*, size_t> target_positions_;
  std::unordered_map<const Node*, bool> is_useful_;
  std::vector<Tensor> results_;
};

}  // namespace
}  // namespace strata::autograd

namespace strata {

using autograd::Purpose;

void backward(std::span<const Tensor> outputs, std::span<const Tensor> output_grads,
              const BackwardOptions& options) {
  const auto roots = autograd::unwrap_all(outputs, Purpose::differentiating);
  const auto weights = autograd::unwrap_all(output_grads, Purpose::differentiating);
  autograd::announce_pass({}, options);
  autograd::BackwardPass(options).run_from(roots, weights);
}

std::vector<Tensor> gradients(std::span<const Tensor> outputs, std::span<const Tensor> inputs,
                              std::span<const Tensor> output_grads,
                              const BackwardOptions& options) {
  const auto roots = autograd::unwrap_all(outputs, Purpose::differentiating);
  const auto weights = autograd::unwrap_all(output_grads, Purpose::differentiating);
  const auto targets = autograd::unwrap_all(inputs, Purpose::gathering);
  autograd::announce_pass(targets, options);
  autograd::BackwardPass pass(options);
  pass.set_targets(targets);
  return pass.run_from(roots, weights);
}

std::vector<Tensor> gradients(const Tensor& output, const std::vector<Tensor>& inputs,
                              const Tensor& output_grad, const BackwardOptions& options) {
  return gradients(std::span(&output, 1), std::span(inputs), std::span(&output_grad, 1), options);
}

}  // namespace strata
