#include "record.h"

#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/overwrite_scope.h>
#include <strata/autograd/detail/slots.h>
#include <strata/dispatch/mode.h>
#include <strata/kernels/copy.h>

#include <algorithm>

#include "history.h"
#include "saved_tensor.h"

namespace strata::autograd {

Recording::Recording(const Op& op, Arguments args) {
  const detail::TableGuard guard;
  const detail::Table& table = guard.load(op.record());
  begin(op, table, args, table.vjp);
}

Recording::Recording(const Op& op, Arguments args, const VjpRule& rule) {
  const detail::TableGuard guard;
  begin(op, guard.load(op.record()), args, &rule);
}

[[gnu::flatten]] void Recording::begin(const Op& op, const detail::Table& table, Arguments args,
                                       const VjpRule* rule) {
  node_->record = &op.record();
  bool needs_any = false;
  // A call that is not differentiable gets no inputs: its node is where gradients end.
  if (!table.has_tag(Tag::non_differentiable)) {
    for_each_slot(op.schema().arguments, args, [&](const Tensor& tensor) {
      const Edge* const edge = find_edge(tensor);
      if (edge != nullptr) {
        node_->inputs.emplace_back(*edge);
        needs_any = true;
      } else {
        node_->inputs.emplace_back();
      }
      needs_.push_back(edge != nullptr);
    });
  }
  if (rule != nullptr && needs_any) {
    // What the rule computes now must be recorded too, or second derivatives would miss it.
    const GradScope recorded(true);
    node_->pullback = (*rule)(*this, args);
  }
  node_->take_sequence_number();
}

[[gnu::flatten]] Edge Recording::add_output(const Tensor& value, bool is_differentiable) {
  const auto index = static_cast<uint32_t>(node_->outputs.size());
  node_->outputs.emplace_back(value);
  for (const auto& each : awaited_) {
    if (auto& saved = static_cast<SavedTensor&>(*each); saved.edge.output == index) {
      if (value.defined() && detail::OverwriteScope::covers(value)) [[unlikely]] {
        const NoGradScope no_grad;
        saved.hold(clone(value));
      } else {
        saved.hold(value);
      }
      saved.owner = is_differentiable ? saved.owner : nullptr;
    }
  }
  return {node_, index};
}

Saved Recording::save(const Tensor& tensor) {
  if (!tensor.defined()) {
    return {};
  }
  if (detail::OverwriteScope::covers(tensor)) {
    return save(clone(tensor));
  }
  auto saved = detail::Ref<SavedTensor>::adopt(new SavedTensor);
  saved->hold(tensor);
  if (const Edge* const edge = find_edge(tensor)) {
    saved->edge = *edge;
  }
  node_->holds_tensors = true;
  return Saved(std::move(saved));
}

Saved Recording::save_result(size_t index) {
  auto saved = detail::Ref<SavedTensor>::adopt(new SavedTensor);
  saved->edge.output = static_cast<uint32_t>(index);
  saved->owner = node_.get();
  awaited_.emplace_back(saved);
  node_->holds_tensors = true;
  return Saved(std::move(saved));
}

}  // namespace strata::autograd

namespace strata::detail {
namespace {

thread_local const OverwriteScope* innermost_overwrite = nullptr;

}  // namespace

OverwriteScope::OverwriteScope(std::span<const Tensor> tensors)
    : tensors_(tensors), outer_(std::exchange(innermost_overwrite, this)) {}

OverwriteScope::~OverwriteScope() { innermost_overwrite = outer_; }

bool OverwriteScope::covers(const Tensor& tensor) {
  for (const auto* scope = innermost_overwrite; scope != nullptr; scope = scope->outer_) {
    if (std::ranges::any_of(scope->tensors_,
                            [&](const Tensor& each) { return each.shares_storage(tensor); })) {
      return true;
    }
  }
  return false;
}

void forget_history(const Tensor& tensor) {
  // Under functionalize the write is yet to come, and a view's history is that of its base.
  if (is_grad_enabled() && current_mode(Key::functionalize) == nullptr &&
      autograd::find_edge(tensor) != nullptr && !tensor.is_leaf() && !tensor.impl().base) {
    autograd::set_edge(tensor, {});
  }
}

}  // namespace strata::detail
