#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/backward_walk.h>
#include <strata/autograd/detail/pass_locals.h>
#include <strata/autograd/detail/slots.h>
#include <strata/kernels/pointwise.h>

#include <algorithm>

#include "history.h"

namespace strata::autograd {
namespace {

bool owns_memory(const Tensor& tensor) {
  const detail::StorageImpl& storage = *tensor.storage().impl();
  return tensor.impl().is_unique() && storage.is_unique() &&
         storage.memory != detail::StorageImpl::Memory::foreign;
}

/// Meaningless for symbolic sizes, but their gradients are never updated in place.
int64_t element_count(const GradientSpec& spec) {
  uint64_t count = 1;
  for (const SymInt size : spec.shape) {
    count *= static_cast<uint64_t>(size.word());
  }
  return static_cast<int64_t>(count);
}

int64_t element_count(const Edge& edge) { return element_count(edge.node->outputs[edge.output]); }

}  // namespace

bool is_exclusive(const Tensor& tensor) {
  return owns_memory(tensor) && find_edge(tensor) == nullptr;
}

bool may_update_in_place(const Tensor& whole, const Tensor& part) {
  // Another backend may have kernels for the pure calls alone.
  const auto is_plain = [](const Tensor& tensor) {
    return tensor.keys() - Key::autograd == KeySet(Key::cpu);
  };
  return detail::thread_state.keys.modes.empty() && owns_memory(whole) && is_plain(whole) &&
         is_plain(part) && whole.dtype() == part.dtype() && whole.spec().is_dense() &&
         (find_edge(whole) == nullptr || (is_grad_enabled() && !is_leaf_requiring_grad(whole)));
}

Tensor accumulate(const Tensor& total, const Tensor& term) {
  const bool in_place = !is_grad_enabled() && detail::thread_state.keys.modes.empty() &&
                        is_exclusive(total) && total.spec().is_dense();
  return in_place ? total.add_(term) : total + term;
}

void BackwardWalk::send(const Edge& edge, Tensor grad, size_t slot) {
  Node& node = *edge.node;
  grad = conform(std::move(grad), node.outputs[edge.output], slot);
  Tensor& total = pending_.try_emplace(&node, node.outputs.size()).first->second[edge.output];
  total = total.defined() ? accumulate(total, grad) : std::move(grad);
}

void BackwardWalk::run() {
  const PassLocals pass_locals;
  while (!pending_.empty()) {
    auto entry = pending_.extract(pending_.begin());
    Node& node = *entry.key();
    const detail::ResumedPlace place(node.place.get());
    for (const GradientSpec& output : node.outputs) {
      if (!output.device.is_cpu() && !node.is_leaf()) [[unlikely]] {
        wait_for_forward(output.stream());
      }
    }
    arrive(node, entry.mapped());
    Needs needs;
    for (const Edge& input : node.inputs) {
      needs.push_back(input && follows(input));
    }
    if (std::ranges::none_of(needs, std::identity())) {
      continue;
    }
    try {
      pull_back(node, entry.mapped(), needs);
    } catch (Error& error) {
      error.attribute_to(fmt::format("{} (backward)", node.op()));
      throw;
    }
  }
  // Their later work may overwrite what the pullbacks read.
  for (const Stream stream : std::exchange(forward_streams_, {})) {
    stream.wait_stream(current_stream(stream.device()));
  }
}

void BackwardWalk::wait_for_forward(Stream stream) {
  const Stream current = current_stream(stream.device());
  if (stream != current && std::ranges::count(forward_streams_, stream) == 0) {
    current.wait_stream(stream);
    forward_streams_.push_back(stream);
  }
}

void BackwardWalk::pull_back(Node& node, std::span<Tensor> grads, const Needs& needs) {
  const bool releases = node.holds_tensors && !retains_graph_;
  // In one step, so that of two threads that reach the node, one gets this error.
  if (releases ? node.is_released.exchange(true) : node.is_released.load()) {
    throw AutogradError(
        "its saved tensors were freed by an earlier backward pass; give that pass "
        "{.retain_graph = true}");
  }
  Gradients input_grads;
  try {
    const bool is_large = needs[0] && detail::is_small_part(1, element_count(node.inputs[0]));
    if (!is_large || !run_in_place(node, grads, needs, input_grads)) {
      input_grads = run_pullback(node.op(), node.pullback.get(), node.outputs, grads, needs);
    }
  } catch (...) {
    node.is_released = node.is_released && !releases;
    throw;
  }
  if (releases) {
    node.pullback.reset();
  }
  pass_.drop_used();
  for (size_t slot = 0; slot < needs.size(); ++slot) {
    if (needs[slot] && input_grads[slot].defined()) {
      send(node.inputs[slot], std::move(input_grads[slot]), slot);
    }
  }
}

const detail::ViewPullback* BackwardWalk::as_passing_view(const Edge& edge) const {
  const Node& node = *edge.node;
  // With one reference, it is neither a target nor the input of another node.
  const bool passes = node.is_unique() && !node.observers &&
                      (pending_.empty() || Later()(&node, pending_.begin()->first));
  const auto* const view =
      passes ? dynamic_cast<const detail::ViewPullback*>(node.pullback.get()) : nullptr;
  return view != nullptr && follows(node.inputs[0]) ? view : nullptr;
}

bool BackwardWalk::run_in_place(const Node& node, std::span<Tensor> grads, const Needs& needs,
                                Gradients& unsent) {
  if (grads.size() != 1 || !grads[0].defined()) {
    return false;
  }
  if (detail::is_small_part(element_count(node.outputs[0]), element_count(node.inputs[0]))) {
    unsent.resize(needs.size());
    return send_in_place(node, grads[0]);
  }
  const auto* const write = dynamic_cast<const detail::OverwritePullback*>(node.pullback.get());
  if (write == nullptr || !may_update_in_place(grads[0], grads[0])) {
    return false;
  }
  unsent = write->run_in_place(std::exchange(grads[0], {}), needs);
  return true;
}

bool BackwardWalk::send_in_place(const Node& node, const Tensor& grad) {
  const auto* const view = dynamic_cast<const detail::ViewPullback*>(node.pullback.get());
  const auto* const gather = dynamic_cast<const detail::GatherPullback*>(node.pullback.get());
  if (view == nullptr && gather == nullptr) {
    return false;
  }
  // In `x.t()[i]`, each read has a transpose of its own, and the total is that of `x`.
  SmallVector<std::pair<const detail::ViewPullback*, const GradientSpec*>, 4> between;
  const Edge* edge = node.inputs.data();
  while (const auto* const step = as_passing_view(*edge)) {
    between.emplace_back(step, edge->node->outputs.data());
    edge = edge->node->inputs.data();
  }
  const auto found = pending_.find(edge->node.get());
  if (found == pending_.end()) {
    return false;
  }
  const Tensor& total = found->second[edge->output];
  if (!total.defined() || !may_update_in_place(total, grad) ||
      (gather != nullptr && (find_edge(total) != nullptr || find_edge(grad) != nullptr))) {
    return false;
  }
  Tensor part = total;
  for (size_t i = between.size(); i-- > 0 && part.defined();) {
    part = between[i].first->view_of(part, between[i].second->shape);
  }
  part = view != nullptr && part.defined() ? view->view_of(part, grad.sym_sizes()) : part;
  if (!part.shares_storage(total)) {
    return false;
  }
  if (view != nullptr) {
    part.add_(grad);
  } else {
    gather->add_to(part, grad);
  }
  return true;
}

}  // namespace strata::autograd
