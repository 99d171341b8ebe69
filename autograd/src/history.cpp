#include "history.h"

#include <strata/core/detail/unexpanded.h>

#include "record_region.h"

namespace strata::autograd {
namespace {

uint64_t changes_of(const Tensor& tensor) {
  const History* const history = find_history(tensor);
  return history != nullptr ? history->changes : 0;
}

bool is_behind_base(const History& history) {
  return history.base.defined() && !history.is_untracked_view &&
         history.base_changes.load(std::memory_order_acquire) != changes_of(history.base);
}

[[gnu::noinline]] void catch_up_with_base(const Tensor& view, History& history) {
  // Threads that only read the view may get here together.
  static detail::RecursiveMutex mutex;
  const std::scoped_lock lock(mutex);
  if (!is_behind_base(history)) {
    return;
  }
  if (view.shares_storage(history.base)) {
    const bool follows = find_edge(history.base) != nullptr;
    set_edge(view, follows ? record_as_view(view, history.base) : Edge());
  }
  history.base_changes.store(changes_of(history.base), std::memory_order_release);
}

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
  if (is_behind_base(*this)) {
    return find_edge(base) != nullptr ? "view of a tensor that requires grad" : "";
  }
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

void follow_base(const Tensor& view, History& history) {
  if (is_behind_base(history)) [[unlikely]] {
    catch_up_with_base(view, history);
  }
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
  ++history.changes;
  // A view that follows its base has the key already, so threads that read it write nothing here.
  if (history.edge && !tensor.keys().has(Key::autograd)) {
    tensor.impl().keys |= Key::autograd;
  }
  if (was_kept && history.edge) {
    keep_gradient(tensor);
  }
}

void note_overwrite(const Tensor& tensor, Edge edge) {
  const History& history = history_of(tensor);
  const Tensor& base = history.base;
  (void)find_edge(tensor);  // Catches up first, or that would later replace `edge`.
  set_edge(tensor, std::move(edge));
  if (!tensor.shares_storage(base)) {
    return;
  }
  Tensor part = tensor;
  if (TensorSpec spec = detail::unexpanded(tensor.spec()); !identical(spec, tensor.spec())) {
    part = tensor.make_view(std::move(spec));
    set_edge(part, record_as_view(part, tensor));
  }
  set_edge(base, record_as_scatter(base, part));
}

[[gnu::flatten]] void note_view(const Tensor& view, const Tensor& source, bool is_tracked) {
  const History* const parent = find_history(source);
  const bool is_chained = parent != nullptr && parent->base.defined();
  History& history = history_of(view);
  history.base = is_chained ? parent->base : source;
  history.base_changes.store(changes_of(history.base), std::memory_order_relaxed);
  view.impl().base_keys = &history.base.impl().keys;
  history.is_untracked_view = !is_tracked || (is_chained && parent->is_untracked_view);
}

void make_leaf(const Tensor& tensor) {
  auto node = detail::make_ref<Node>();
  node->outputs.emplace_back(tensor);
  node->take_sequence_number();
  History& history = history_of(tensor);
  tensor.impl().base_keys = &tensor.impl().keys;
  history.base = Tensor();  // A leaf is where history starts, whatever it is a view of.
  history.is_untracked_view = false;
  set_edge(tensor, {.node = std::move(node)});
  try {
    keep_gradient(tensor);
  } catch (...) {
    history.edge = {};  // Or it would seem to require grad, and never be given one.
    throw;
  }
}

void keep_gradient(const Tensor& tensor) {
  History& history = history_of(tensor);
  if (!history.grad) {
    history.grad = std::make_shared<GradSlot>();
  }
  GradSlot& slot = *history.grad;
  slot.is_real = tensor.has_data();
  slot.layout = tensor.spec().like(tensor.dtype());
  if (slot.grad.defined() && slot.grad.sym_sizes() != tensor.sym_sizes()) {
    slot.grad = Tensor();
  }
  remove_sink(history);
  add_sink(history);
}

std::unique_lock<detail::RecursiveMutex> lock_gradients() {
  static detail::RecursiveMutex mutex;
  return std::unique_lock(mutex);
}

}  // namespace strata::autograd
