#include <strata/autograd/autograd.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "history.h"
#include "slots.h"

namespace strata::autograd {
namespace {

bool is_transformed(const Tensor& tensor) { return !(tensor.keys() & transform_keys).empty(); }

/// Whether nothing else can see the elements of `tensor`, so that it may be written or kept.
bool is_exclusive(const Tensor& tensor) {
  const detail::StorageImpl& storage = *tensor.storage().impl();
  return tensor.impl().is_unique() && storage.is_unique() && find_edge(tensor) == nullptr &&
         storage.memory != detail::StorageImpl::Memory::foreign;
}

/// `total + term`, in the memory of `total` where nobody can tell. Modes are shown the pure call.
Tensor accumulate(const Tensor& total, const Tensor& term) {
  const bool in_place = !is_grad_enabled() && detail::thread_state.keys.modes.empty() &&
                        is_exclusive(total) && total.spec().is_dense();
  return in_place ? total.add_(term) : total + term;
}

/// A gradient in its tensor's own layout, and in memory of its own.
Tensor laid_out(Tensor grad, const TensorSpec& layout) {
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

/// One backward pass. It keeps all of its state to itself, so passes may nest, and may share nodes
/// across threads. Nodes run by falling sequence number, by when each has all of its gradients.
class Pass {
 public:
  /// A pass that accumulates into `grad()`.
  explicit Pass(const BackwardOptions& options)
      : retains_graph_(options.retain_graph.value_or(options.create_graph)),
        skipped_keys_(keys_skipped_in_backward(options)),
        grad_mode_(options.create_graph) {}

  /// Makes this a pass that computes the gradients of `inputs`, and nothing else.
  void aim_at(std::span<const Tensor> inputs) {
    is_aimed_ = true;
    for (const Tensor& input : inputs) {
      const Edge* const edge = find_edge(input);
      if (edge == nullptr) {
        throw AutogradError("gradients: input {} does not require grad", targets_.size());
      }
      targets_.push_back(*edge);
    }
  }

  std::vector<Tensor> run(std::span<const Tensor> outputs, std::span<const Tensor> output_grads) {
    if (!output_grads.empty() && output_grads.size() != outputs.size()) {
      throw AutogradError("backward: {} gradients were given for {} outputs", output_grads.size(),
                          outputs.size());
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      add_root(outputs[i], output_grads.empty() ? Tensor() : output_grads[i], i);
    }
    if (is_aimed_) {
      find_useful_nodes();
    }
    while (!pending_.empty()) {
      auto entry = pending_.extract(pending_.begin());
      visit(*entry.key(), entry.mapped());
    }
    commit();
    return std::move(results_);
  }

 private:
  struct Later {
    bool operator()(const Node* a, const Node* b) const {
      return a->sequence != b->sequence ? a->sequence > b->sequence : std::less<>()(a, b);
    }
  };

  using OutputGrads = SmallVector<Tensor, 1>;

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
      is_useful_[node] =
          target_positions_.contains(node) ||
          std::ranges::any_of(node->inputs, [&](const Edge& edge) { return wants(edge); });
    }
    results_.resize(targets_.size());
  }

  [[nodiscard]] bool wants(const Edge& edge) const {
    if (!edge || !is_aimed_) {
      return static_cast<bool>(edge);
    }
    const auto found = is_useful_.find(edge.node.get());
    return found != is_useful_.end() && found->second;
  }

  void send(const Edge& edge, Tensor grad, size_t slot) {
    Node& node = *edge.node;
    grad = conform(std::move(grad), node.outputs[edge.output], slot);
    Tensor& total = pending_.try_emplace(&node, node.outputs.size()).first->second[edge.output];
    total = total.defined() ? accumulate(total, grad) : std::move(grad);
  }

  void visit(Node& node, OutputGrads& grads) {
    if (node.observers) {
      notify(*node.observers, grads);
    }
    for (auto [target, end] = target_positions_.equal_range(&node); target != end; ++target) {
      results_[target->second] = grads[targets_[target->second].output];
    }
    Needs needs;
    for (const Edge& input : node.inputs) {
      needs.push_back(wants(input));
    }
    if (node.is_leaf() || std::ranges::none_of(needs, std::identity())) {
      return;
    }
    try {
      pull_back(node, grads, needs);
    } catch (Error& error) {
      error.attribute_to(fmt::format("{} (backward)", node.op()));
      throw;
    }
  }

  void notify(const Observers& observers, OutputGrads& grads) {
    // A copy, since a hook or another thread may add or remove hooks.
    const std::vector hooks = [&] {
      const auto lock = lock_gradients();
      return observers.hooks;
    }();
    for (const auto& [output, hook] : hooks) {
      Tensor& grad = grads[output];
      if (Tensor replacement = grad.defined() ? (*hook)(grad) : Tensor(); replacement.defined()) {
        if (replacement.dtype() != grad.dtype() ||
            !expect_equal(replacement.sym_sizes(), grad.sym_sizes())) {
          throw AutogradError("a hook was given a {}{} gradient, but returned a {}{} one",
                              grad.dtype(), grad.sym_sizes(), replacement.dtype(),
                              replacement.sym_sizes());
        }
        grad = std::move(replacement);
      }
    }
    for (const Observers::Sink& sink : observers.sinks) {
      if (auto slot = sink.slot.lock(); slot && !is_aimed_ && grads[sink.output].defined()) {
        arrivals_.emplace_back(std::move(slot), grads[sink.output]);
      }
    }
  }

  void pull_back(Node& node, OutputGrads& grads, const Needs& needs) {
    const bool releases = node.holds_tensors && !retains_graph_;
    // In one step, so that of two threads that reach the node, one gets this error.
    if (releases ? node.is_released.exchange(true) : node.is_released.load()) {
      throw AutogradError(
          "its saved tensors were freed by an earlier backward pass; give that pass "
          "{.retain_graph = true}");
    }
    Gradients input_grads;
    try {
      input_grads = run_pullback(node.op(), node.pullback.get(), node.outputs, grads, needs);
    } catch (...) {
      node.is_released = node.is_released && !releases;
      throw;
    }
    if (releases) {
      node.pullback.reset();
    }
    for (size_t slot = 0; slot < needs.size(); ++slot) {
      if (needs[slot] && input_grads[slot].defined()) {
        send(node.inputs[slot], std::move(input_grads[slot]), slot);
      }
    }
  }

  /// Computes every new `grad()` before it changes any.
  void commit() {
    for (auto& [slot, grad] : arrivals_) {
      if (is_transformed(grad)) {
        throw AutogradError(
            "backward: a gradient that belongs to a transform cannot be kept in grad(); use "
            "gradients()");
      }
      if (slot->is_real && !grad.has_data()) {
        throw AutogradError(
            "backward: a fake gradient reached the real leaf {}{}; pass that leaf to trace(), "
            "convert it with FakeMode::from_real(), or use gradients()",
            slot->layout.dtype, slot->layout.shape);
      }
      grad = laid_out(std::move(grad), slot->layout);
    }
    const auto lock = lock_gradients();
    for (auto& [slot, grad] : arrivals_) {
      if (slot->grad.defined()) {
        grad = accumulate(grad, slot->grad);
      }
    }
    for (auto& [slot, grad] : arrivals_) {
      std::swap(slot->grad, grad);
    }
  }

  bool retains_graph_;
  bool is_aimed_ = false;
  ExcludeKeys skipped_keys_;
  GradScope grad_mode_;

  /// They keep every node alive, whatever a hook does to the outputs.
  SmallVector<Edge, 1> roots_;
  std::map<Node*, OutputGrads, Later, detail::PoolAllocator<std::pair<Node* const, OutputGrads>>>
      pending_;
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
  autograd::Pass(options).run(roots, weights);
}

std::vector<Tensor> gradients(std::span<const Tensor> outputs, std::span<const Tensor> inputs,
                              std::span<const Tensor> output_grads,
                              const BackwardOptions& options) {
  const auto roots = autograd::unwrap_all(outputs, Purpose::differentiating);
  const auto weights = autograd::unwrap_all(output_grads, Purpose::differentiating);
  const auto targets = autograd::unwrap_all(inputs, Purpose::gathering);
  autograd::Pass pass(options);
  pass.aim_at(targets);
  return pass.run(roots, weights);
}

std::vector<Tensor> gradients(const Tensor& output, const std::vector<Tensor>& inputs,
                              const Tensor& output_grad, const BackwardOptions& options) {
  return gradients(std::span(&output, 1), std::span(inputs), std::span(&output_grad, 1), options);
}

}  // namespace strata
