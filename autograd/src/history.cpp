#include "history.h"

#include <strata/autograd/detail/move_leaf.h>
#include <strata/core/detail/unexpanded.h>
#include <strata/core/device_memory.h>

#include "record_region.h"

namespace strata::autograd {
namespace {

void add_sink(const History& history) {
  history.edge.node->observe().sinks.push_back({history.edge.output, history.grad});
}

/// Says whether the sink was there.
bool remove_sink(const History& history) {
  if (!history.grad || !history.edge || !history.edge.node->observers) {
    return false;
  }
  return std::erase_if(history.edge.node->observers->sinks, [&](const Observers::Sink& sink) {
           return sink.slot.lock() == history.grad;
         }) > 0;
}

}  // namespace

std::string History::describe() const {
  if (!edge) {
    return "";
  }
  return edge.node->is_leaf() ? "requires_grad" : fmt::format("from {}", edge.node->op());
}

History& history_of(const Tensor& tensor) {
  detail::TensorImpl& impl = tensor.impl();
  if (!impl.autograd) {
    impl.autograd = detail::Ref<History>::adopt(new History);
  }
  return *find_history(tensor);
}

[[gnu::noinline]] void catch_up_with_base(const Tensor& view) {
  // Threads that only read the view may get here together.
  static detail::RecursiveMutex mutex;
  const std::scoped_lock lock(mutex);
  if (!view.impl().is_behind_base()) {
    return;
  }
  const Tensor base = base_of(view);
  if (view.shares_storage(base)) {
    set_edge(view, find_edge(base) != nullptr ? record_as_view(view, base) : Edge());
  }
  view.impl().history_version.store(base.impl().history_version.load(std::memory_order_relaxed),
                                    std::memory_order_release);
}

bool is_leaf_requiring_grad(const Tensor& tensor) {
  const Edge* const edge = find_edge(tensor);
  return edge != nullptr && edge->node->is_leaf();
}

void set_edge(const Tensor& tensor, Edge edge) {
  History& history = history_of(tensor);
  // A retained gradient is that of the tensor's latest value.
  const bool was_kept = history.grad && remove_sink(history);
  history.edge = std::move(edge);
  if (history.grad) {
    history.grad->frozen = {};
  }
  detail::TensorImpl& impl = tensor.impl();
  if (!impl.base) {
    impl.history_version.store(impl.history_version.load(std::memory_order_relaxed) + 1,
                               std::memory_order_relaxed);
  }
  // A view that follows its base has the key already, so threads that read it write nothing here.
  if (history.edge && !impl.all_keys().has(Key::autograd)) {
    impl.keys |= Key::autograd;
  }
  if (was_kept && history.edge) {
    keep_gradient(tensor);
  }
}

void note_overwrite(const Tensor& tensor, Edge edge) {
  const Tensor base = base_of(tensor);
  (void)find_edge(tensor);  // Catches up first, or that would later replace `edge`.
  set_edge(tensor, std::move(edge));
  if (!tensor.shares_storage(base)) {
    return;
  }
  Tensor part = tensor;
  if (const TensorSpec spec = detail::unexpanded(tensor.spec()); !identical(spec, tensor.spec())) {
    part = tensor.make_view(spec);
    set_edge(part, record_as_view(part, tensor));
  }
  set_edge(base, record_as_scatter(base, part));
}

void make_leaf(const Tensor& tensor) {
  History& history = history_of(tensor);
  detail::Ref<Node> node = history.grad ? history.grad->frozen : detail::Ref<Node>();
  if (node && node->outputs[0].has_shape(tensor.sym_sizes())) {
    node->outputs[0] = GradientSpec(tensor);
  } else {
    node = detail::make_ref<Node>();
    node->outputs.emplace_back(tensor);
    node->take_sequence_number();
  }
  tensor.impl().base = {};  // A leaf is where history starts, whatever it is a view of.
  tensor.impl().is_untracked_view = false;
  set_edge(tensor, {.node = std::move(node)});
  try {
    keep_gradient(tensor);
  } catch (...) {
    history.edge = {};  // Or it would seem to require grad, and never be given one.
    throw;
  }
}

void freeze_leaf(const Tensor& tensor) {
  History& history = history_of(tensor);
  detail::Ref<Node> node = history.edge.node;
  set_edge(tensor, {});
  if (history.grad) {
    history.grad->frozen = std::move(node);
  }
}

void move_leaf(const Tensor& from, const Tensor& to) {
  if (!is_leaf_requiring_grad(from)) {
    return;
  }
  History& history = *find_history(from);
  history.edge.node->outputs[0] = GradientSpec(to);
  if (!to.is_same(from)) {
    to.impl().base = {};
    set_edge(to, history.edge);
    history_of(to).grad = std::move(history.grad);
    make_leaf(from);
  }
  keep_gradient(to);
}

void keep_gradient(const Tensor& tensor) {
  History& history = history_of(tensor);
  if (!history.grad) {
    history.grad = std::make_shared<GradSlot>();
  }
  GradSlot& slot = *history.grad;
  slot.is_real = tensor.has_data();
  slot.device = tensor.device();
  slot.layout = tensor.spec().like(tensor.dtype());
  if (const Tensor& grad = slot.read(); grad.defined() && grad.sym_sizes() != tensor.sym_sizes()) {
    Tensor none;
    slot.swap(none);
  }
  remove_sink(history);
  add_sink(history);
}

const Tensor& GradSlot::read() const {
  if (grad_.defined() && !grad_.device().is_cpu()) {
    if (const Stream reader = current_stream(grad_.device()); reader != writer_) {
      reader.wait_stream(writer_);
      record_stream(grad_, reader);
    }
  }
  return grad_;
}

void GradSlot::swap(Tensor& grad) {
  if (grad.defined() && !grad.device().is_cpu()) {
    writer_ = current_stream(grad.device());
  }
  std::swap(grad_, grad);
}

std::unique_lock<detail::RecursiveMutex> lock_gradients() {
  static detail::RecursiveMutex mutex;
  return std::unique_lock(mutex);
}

}  // namespace strata::autograd
