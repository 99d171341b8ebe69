#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/overwrite_scope.h>
#include <strata/autograd/detail/own_rule.h>
#include <strata/autograd/detail/register.h>
#include <strata/autograd/detail/slots.h>
#include <strata/autograd/detail/writing_call.h>

#include <bit>
#include <optional>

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

/// Makes the results, other than written arguments, outputs of the recording. `flows` is asked
/// once for each slot, in order, with the position of its result.
template <class Flows>
void attach_results(const Op& op, std::span<Value> results, Recording& recording,
                    const Flows& flows) {
  for (size_t i = 0; i < results.size(); ++i) {
    const Parameter& declared = op.schema().results[i];
    if (declared.is_written()) {
      continue;
    }
    if (results[i].is_none() && declared.type.holds_tensors()) {
      recording.add_output({}, flows(i));
    }
    make_private(results[i]);
    for (const Tensor& tensor : results[i].tensors()) {
      const bool is_differentiable = flows(i);
      if (Edge edge = recording.add_output(tensor, is_differentiable);
          is_differentiable && has_gradient(tensor)) {
        set_edge(tensor, std::move(edge));
      }
    }
  }
}

void attach_results(const Op& op, const detail::Table& table, std::span<Value> results,
                    Recording& recording) {
  attach_results(op, results, recording, [&](size_t i) { return table.differentiates_result(i); });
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
  if (table.has_tag(Tag::non_differentiable) || impl == nullptr ||
      !has_gradient_dtype(impl->spec.dtype)) {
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

/// For a node whose inputs already have the histories of its outputs.
class IdentityPullback final : public Pullback {
 public:
  [[nodiscard]] Gradients run(std::span<const Tensor> grads, const Needs& needs) const override {
    if (grads.size() != needs.size()) {
      throw AutogradError("its kernel gave {} tensors, but its pure form gave {}", grads.size(),
                          needs.size());
    }
    return {grads.begin(), grads.end()};
  }
  [[nodiscard]] bool skips_unused_results() const override { return true; }
};

/// Records one call that writes. The kernel gives the values, and the history comes from the
/// operator's own rule, from that of its pure form, or from the parts of that form. Parts that draw
/// random numbers give the values too.
class WritingCall {
 public:
  WritingCall(const Op& op, const detail::Table& table, Arguments args)
      : op_(op),
        table_(table),
        args_(args),
        recorded_(table.functional != nullptr ? Op(*table.functional) : op),
        rules_(detail::TableGuard().load(recorded_.record())),
        gains_history_(any_requires_grad(args) && !rules_.has_tag(Tag::non_differentiable)) {}

  Values run() {
    if (!check_written()) {
      return op_.call(args_);
    }
    Recording recording = begin();
    Values results = drawn_ ? write_drawn_outputs(op_, args_, std::move(*drawn_)) : op_.call(args_);
    size_t output = 0;
    for_each_written(op_, [&](size_t index) {
      for_each_slot(std::span(op_.schema().arguments).subspan(index), args_.subspan(index, 1),
                    [&](const Tensor& tensor) {
                      attach_written(tensor, recording, recorded_ == op_ || flows(output));
                    });
      ++output;
    });
    if (gains_history_) {
      attach_results(op_, results, recording, [&](size_t i) {
        const auto earlier = std::span(op_.schema().results).first(i);
        const size_t position = output + i - std::ranges::count_if(earlier, &Parameter::is_written);
        return (recorded_ == op_ || flows(position)) && table_.differentiates_result(i);
      });
    }
    return results;
  }

 private:
  /// Refuses what cannot be recorded, and says whether there is anything to record.
  bool check_written() {
    bool changes_history =
        gains_history_ && !std::ranges::all_of(op_.schema().results, &Parameter::is_written);
    for_each_written(op_, [&](size_t index) {
      for_each_tensor(args_.subspan(index, 1), [&](const Tensor& tensor) {
        const bool gains = gains_history_ && has_gradient(tensor);
        check_write(tensor, op_.schema().arguments[index], gains);
        changes_history = changes_history || gains || find_edge(tensor) != nullptr;
        written_.push_back(tensor);
      });
    });
    if (written_.size() > 1 && gains_history_ && declares_derivative(op_)) {
      check_writes_apart(op_, args_);
    }
    return changes_history;
  }

  Recording begin() {
    const detail::OverwriteScope overwrites(written_);
    if (recorded_ == op_) {
      return {op_, args_};
    }
    // A second run would repeat the kernel's effects.
    if (rules_.decomposition != nullptr && rules_.vjp == nullptr && gains_history_ &&
        !op_.has_tag(Tag::effectful) && !rules_.has_tag(Tag::effectful) &&
        !is_in_functional_form(op_)) {
      return begin_from_parts();
    }
    if (const uint64_t taken = table_.functional_arguments; (taken & (taken + 1)) == 0) [[likely]] {
      return {recorded_, args_.first(recorded_.schema().arguments.size())};
    }
    return {recorded_, op_.functional_arguments(args_)};
  }

  /// Only the parts of a composite have rules, so it runs as well, for its history.
  [[gnu::noinline]] Recording begin_from_parts() {
    const GradScope recorded(true);
    Values outputs =
        call_functional_form(op_, args_, [&](Arguments args) { return recorded_.call(args); });
    std::vector<Tensor> slots;
    for_each_slot(recorded_.schema().results, outputs, [&](const Tensor& tensor) {
      slots.push_back(tensor);
      tracked_parts_.push_back(find_edge(tensor) != nullptr);
    });
    if (op_.has_tag(Tag::random) || rules_.has_tag(Tag::random)) {
      drawn_ = std::move(outputs);
    }
    const Value inputs(std::move(slots));
    return {op_, Arguments(&inputs, 1),
            [](VjpContext&, Arguments) { return std::make_unique<IdentityPullback>(); }};
  }

  /// Whether the next slot, which belongs to that result of the pure form, has a gradient.
  bool flows(size_t result) {
    const size_t slot = next_slot_++;
    return rules_.differentiates_result(result) &&
           (slot >= tracked_parts_.size() || tracked_parts_[slot]);
  }

  void attach_written(const Tensor& tensor, Recording& recording, bool is_differentiable) const {
    Edge edge = recording.add_output(tensor, is_differentiable);
    if (!has_gradient(tensor)) {
      return;
    }
    if (gains_history_ && is_differentiable) {
      note_overwrite(tensor, std::move(edge));
    } else if (find_edge(tensor) != nullptr) {
      // A node without inputs, so that no gradient reaches what the tensor held before.
      note_overwrite(tensor, Recording(op_, {}, VjpRule()).add_output(tensor));
    }
  }

  const Op& op_;
  const detail::Table& table_;
  Arguments args_;
  /// The pure form, or else the operator itself.
  Op recorded_;
  const detail::Table& rules_;
  bool gains_history_;
  SmallVector<Tensor, 2> written_;
  /// For each slot, whether the parts of a composite form gave it a history.
  Needs tracked_parts_;
  /// The outputs of such a form, if the kernel would not repeat them.
  std::optional<Values> drawn_;
  size_t next_slot_ = 0;
};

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
    return detail::thread_state.grad_enabled ? WritingCall(op, table, args).run() : op.call(args);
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
