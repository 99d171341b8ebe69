#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/own_rule.h>
#include <strata/autograd/detail/register.h>
#include <strata/autograd/detail/slots.h>

#include <bit>

#include "history.h"
#include "record.h"

// What the Autograd key does with a call.
namespace strata::autograd {
namespace {

bool any_requires_grad(Arguments args) {
  for (const Value& argument : args) {
    for (const Tensor& tensor : argument.tensors()) {
      if (find_edge(tensor) != nullptr) {
        return true;
      }
    }
  }
  return false;
}

bool is_shared(const detail::TensorImpl& impl) {
  return !impl.is_unique() || impl.autograd || impl.base;
}

[[gnu::noinline]] const Tensor& copy_handle(Tensor& tensor) {
  return tensor = tensor.shallow_copy();
}

[[gnu::noinline]] void copy_handles(Value& result) {
  result = map_tensors(result, [](const Tensor& tensor) { return tensor.shallow_copy(); });
}

/// Results are about to be given a history. One that others hold too, such as an argument that the
/// kernel passed back or a tensor that it caches, is swapped for a handle that is the caller's
/// alone.
void make_private(Value& result) {
  for (const Tensor& tensor : result.tensors()) {
    if (tensor.defined() && is_shared(tensor.impl())) [[unlikely]] {
      copy_handles(result);
      return;
    }
  }
}

/// Makes the results, other than written arguments, outputs of the recording.
void attach_results(const Op& op, const detail::Table& table, std::span<Value> results,
                    Recording& recording) {
  for (size_t i = 0; i < results.size(); ++i) {
    const Parameter& declared = op.schema().results[i];
    if (declared.is_written()) {
      continue;
    }
    if (results[i].is_none() && declared.type.holds_tensors()) {
      recording.add_output({});
    }
    make_private(results[i]);
    const bool is_differentiable = table.differentiates_result(i);
    for (const Tensor& tensor : results[i].tensors()) {
      if (Edge edge = recording.add_output(tensor, is_differentiable);
          is_differentiable && has_gradient(tensor)) {
        set_edge(tensor, std::move(edge));
      }
    }
  }
}

void note_views(Arguments args, Arguments results, bool is_tracked) {
  for_each_tensor(results, [&](const Tensor& view) {
    // Integers can never come to require grad, so their views need no record.
    if (!has_gradient(view)) {
      return;
    }
    for_each_tensor(args, [&](const Tensor& source) {
      if (view.shares_storage(source)) {
        note_view(view.impl(), source.impl(), is_tracked);
      }
    });
  });
}

[[gnu::noinline]] void add_node(const Op& op, const detail::Table& table, Arguments args,
                                std::span<Value> results) {
  if (std::ranges::any_of(results, [](const Value& result) {
        return std::ranges::any_of(result.tensors(), has_gradient);
      })) {
    Recording recording(op, args);
    attach_results(op, table, results, recording);
  }
}

/// Gives the results of a pure call their histories.
[[gnu::flatten]] void record_pure(const Op& op, const detail::Table& table, Arguments args,
                                  std::span<Value> results) {
  if (table.has_tag(Tag::non_differentiable)) {
    return;
  }
  const bool grad_enabled = detail::thread_state.grad_enabled;
  const bool returns_views = table.implied.has(Key::autograd);
  if (grad_enabled && any_requires_grad(args)) {
    add_node(op, table, args, results);
  } else if (returns_views) {
    for (Value& result : results) {
      if (std::ranges::any_of(result.tensors(), has_gradient)) {
        make_private(result);
      }
    }
  }
  if (returns_views) {
    note_views(args, results, grad_enabled);
  }
}

/// `record_pure` for a view of a tensor that needs no gradient yet.
[[gnu::flatten]] void record_view(const detail::Table& table, detail::TensorImpl& source,
                                  Tensor& view) {
  detail::TensorImpl* impl = view.impl_or_null();
  if (table.has_tag(Tag::non_differentiable) || impl == nullptr || !is_floating(impl->spec.dtype)) {
    return;
  }
  if (is_shared(*impl)) [[unlikely]] {
    impl = &copy_handle(view).impl();
  }
  if (impl->storage == source.storage) {
    note_view(*impl, source, detail::thread_state.grad_enabled);
  }
}

Values call_pure(const Op& op, Arguments args, const detail::Table& table) {
  Values results = op.call(args);
  record_pure(op, table, args, results);
  return results;
}

void check_write(const Tensor& tensor, const Parameter& argument, bool gains_history) {
  const Tensor base = base_of(tensor);
  if (is_leaf_requiring_grad(tensor) || is_leaf_requiring_grad(base)) {
    throw AutogradError(
        "argument '{}' is {}a leaf that requires grad, so it cannot be written while calls are "
        "recorded; update it under NoGradScope, or write to a clone",
        argument.name, base.defined() ? "a view of " : "");
  }
  if (tensor.impl().is_untracked_view && (gains_history || find_edge(base) != nullptr)) {
    throw AutogradError(
        "argument '{}' is a view that was taken with grad mode off, so a write to it cannot be "
        "recorded; take the view and write to it in the same mode",
        argument.name);
  }
}

Values call_writing(const Op& op, Arguments args, const detail::Table& table) {
  const Op recorded = table.functional != nullptr ? Op(*table.functional) : op;
  const bool gains_history = any_requires_grad(args) && !recorded.has_tag(Tag::non_differentiable);
  SmallVector<Tensor, 2> written;
  for (uint64_t bits = op.record().written; bits != 0; bits &= bits - 1) {
    const auto index = static_cast<size_t>(std::countr_zero(bits));
    for_each_tensor(args.subspan(index, 1), [&](const Tensor& tensor) {
      check_write(tensor, op.schema().arguments[index], gains_history && has_gradient(tensor));
      if (has_gradient(tensor) && (gains_history || find_edge(tensor) != nullptr)) {
        written.push_back(tensor);
      }
    });
  }
  if (written.empty() && (!gains_history || table.functional != nullptr)) {
    return op.call(args);
  }
  Recording recording(recorded, args.first(recorded.schema().arguments.size()),
                      written.empty() ? Tensor() : written[0]);
  Values results = op.call(args);
  for (const Tensor& tensor : written) {
    note_overwrite(tensor, recording.add_output(tensor));
  }
  if (gains_history) {
    attach_results(op, table, results, recording);
  }
  return results;
}

/// The elements stay as they are, so only the tensor's own history changes, and its base's does
/// not. Grad mode does not excuse that: a gradient must have its tensor's shape.
Values call_changing_metadata(const Op& op, Arguments args, const detail::Table& table) {
  const auto index = static_cast<size_t>(std::countr_zero(op.record().written));
  const Tensor* const tensor = args[index].is_tensor() ? &args[index].as<Tensor>() : nullptr;
  if (tensor == nullptr || find_edge(*tensor) == nullptr) {
    return op.call(args);
  }
  if (table.functional != nullptr && Op(*table.functional).has_tag(Tag::non_differentiable)) {
    if (tensor->impl().base) {
      throw AutogradError(
          "argument '{}' is a view, which cannot leave its base's history; use detach()",
          op.schema().arguments[index].name);
    }
    Values results = op.call(args);
    set_edge(*tensor, {});
    return results;
  }
  if (is_leaf_requiring_grad(*tensor)) {
    if (detail::thread_state.grad_enabled) {
      check_write(*tensor, op.schema().arguments[index], true);
    }
    Values results = op.call(args);
    make_leaf(*tensor);
    return results;
  }
  if (table.functional == nullptr) {
    throw AutogradError(
        "argument '{}' requires grad, so its geometry cannot change; detach() it first",
        op.schema().arguments[index].name);
  }
  Recording recording(Op(*table.functional), args);
  Values results = op.call(args);
  set_edge(*tensor, recording.add_output(*tensor));
  return results;
}

/// The fallback.
class Recorder final : public detail::Kernel {
 public:
  Recorder() {
    observe = record_pure;
    observe_view = record_view;
  }

  [[nodiscard]] bool looks_into(Arguments args) const override {
    return detail::thread_state.grad_enabled && any_requires_grad(args);
  }

  Values call(const Op& op, Arguments args, Mode* /*mode*/) const override {
    const detail::TableGuard guard;
    const detail::Table& table = guard.load(op.record());
    if (op.record().written == 0) {
      return call_pure(op, args, table);
    }
    if (table.has_tag(Tag::changes_metadata)) {
      return call_changing_metadata(op, args, table);
    }
    return detail::thread_state.grad_enabled ? call_writing(op, args, table) : op.call(args);
  }
};

}  // namespace
}  // namespace strata::autograd

namespace strata::detail {

Values record_on_tape(const Op& op, Arguments args, const OwnRule& rule) {
  if (!thread_state.grad_enabled || !autograd::any_requires_grad(args)) {
    return op.call(args);
  }
  Values results = rule.compute(args);
  autograd::Recording recording(op, args, rule.vjp);
  const TableGuard guard;
  autograd::attach_results(op, guard.load(op.record()), results, recording);
  return results;
}

void register_autograd(Library& lib) {
  lib.add_fallback(Key::autograd, std::make_shared<autograd::Recorder>());
}

}  // namespace strata::detail
