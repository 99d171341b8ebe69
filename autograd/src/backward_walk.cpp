#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/backward_walk.h>
#include <strata/autograd/detail/pass_locals.h>
#include <strata/autograd/detail/slots.h>
#include <strata/kernels/pointwise.h>

#include <algorithm>

#include "history.h"

namespace strata::autograd {

bool is_exclusive(const Tensor& tensor) {
  const detail::StorageImpl& storage = *tensor.storage().impl();
  return tensor.impl().is_unique() && storage.is_unique() && find_edge(tensor) == nullptr &&
         storage.memory != detail::StorageImpl::Memory::foreign;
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
    input_grads = run_pullback(node.op(), node.pullback.get(), node.outputs, grads, needs);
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

}  // namespace strata::autograd
