#include "front/gradient.h"

#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/joint_call.h>
#include <strata/autograd/detail/stand_in.h>
#include <strata/autograd/grad_mode.h>
#include <strata/core/detail/draws.h>
#include <strata/dispatch/library.h>
#include <strata/graph/detail/outside_effects.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <mutex>

namespace strata::planning {
namespace {

/// For a result from which the function itself has run backward.
class SpentPullback final : public detail::JointPullback {
 public:
  void save(VjpContext& /*context*/) override {}
  [[nodiscard]] bool is_inner(size_t /*result*/) const override { return false; }
  [[nodiscard]] bool holds_tensors() const override { return false; }
  [[nodiscard]] Gradients run(std::span<const Tensor> /*grads*/,
                              const Needs& /*needs*/) const override {
    throw AutogradError(
        "its saved tensors were freed by an earlier backward pass; give that pass {{.retain_graph "
        "= true}}");
  }
};

/// Runs the compiled backward pass. For one that must be differentiable, is made under a mode or
/// has gradients for other results, it runs the function's graph again, and goes back through that.
class PlannedPullback final : public detail::JointPullback {
 public:
  PlannedPullback(Instance& instance, Arguments args)
      : instance_(instance.shared_from_this()), plan_(*instance.plan) {
    for (size_t i = 0; plan_.can_recompute && i < args.size() + plan_.trace.captures.size(); ++i) {
      const Tensor& tensor = plan_.operand(i, args);
      operands_.push_back(!tensor.defined() ? args[i]
                                            : Value(plan_.is_written[i] ? tensor.clone() : tensor));
    }
  }

  [[nodiscard]] Values forward(Arguments args) {
    std::optional<detail::HeldDraws> held;
    if (plan_.can_recompute && !plan_.generators.empty()) {
      const std::span<const detail::DrawMark> marks = held.emplace(plan_.generators).marks();
      draws_.assign(marks.begin(), marks.end());
    }
    return instance_->forward(args, {}, &residuals_);
  }

  void save(VjpContext& context) override {
    saved_.reserve(operands_.size());
    for (Value& operand : operands_) {
      saved_.push_back(operand.is_tensor() ? context.save(operand.as<Tensor>()) : Saved());
    }
    operands_ = without_tensors(operands_);
  }

  [[nodiscard]] bool is_inner(size_t result) const override {
    return plan_.joint->is_inner[result];
  }
  [[nodiscard]] bool holds_tensors() const override { return plan_.joint->holds_tensors; }

  [[nodiscard]] Gradients run(std::span<const Tensor> grads,
                              const Needs& /*needs*/) const override {
    SmallVector<Tensor, 4> tangents;
    std::ranges::copy_if(grads, std::back_inserter(tangents), &Tensor::defined);
    if (tangents.empty()) {
      return Gradients(plan_.joint->sources.size());
    }
    if (!std::ranges::equal(grads, plan_.joint->has_tangent, {}, &Tensor::defined)) {
      ask_for_other_tangents(grads);
    } else if (!is_grad_enabled() && obstacle_on_thread(false).empty() &&
               std::ranges::all_of(tangents, is_plain)) {
      Gradients gradients;
      for (Value& gradient : instance_->backward(residuals_, tangents)) {
        gradients.push_back(std::move(gradient).take_tensor());
      }
      return gradients;
    }
    return recompute(grads);
  }

 private:
  static Values without_tensors(Arguments values) {
    Values literals;
    std::ranges::transform(values, std::back_inserter(literals),
                           [](const Value& value) { return value.is_tensor() ? Value() : value; });
    return literals;
  }

  void ask_for_other_tangents(std::span<const Tensor> grads) const {
    Workshop& workshop = *instance_->workshop;
    const std::scoped_lock lock(workshop.mutex);
    workshop.wanted_tangents.clear();
    std::ranges::transform(grads, std::back_inserter(workshop.wanted_tangents), &Tensor::defined);
    workshop.mismatched = &plan_;
  }

  [[nodiscard]] Gradients recompute(std::span<const Tensor> grads) const {
    if (!plan_.can_recompute) {
      throw AutogradError(
          "a compiled function that has effects, or writes to a large tensor, takes only a plain "
          "backward pass: none under a "
          "mode, and none with create_graph. Call the function itself for those");
    }
    const bool creates_graph = is_grad_enabled();
    const GradScope tracking(true);
    Values operands;
    std::vector<Tensor> entries;
    for (size_t i = 0; i < saved_.size(); ++i) {
      // The pass ends at these views, whatever the operands have to do with each other.
      const Tensor saved = saved_[i].get();
      const Tensor& entry = entries.emplace_back(
          saved.defined() && detail::tracks_grad(saved) ? alias(saved) : saved);
      operands.push_back(!entry.defined() ? operands_[i]
                                          : Value(plan_.is_written[i] ? entry.clone() : entry));
    }
    std::vector<Tensor> results = [&] {
      const detail::ReplayedDraws draws(draws_);
      return tensors_among(Substitution::run(plan_.trace, operands));
    }();
    results.resize(results.size() + plan_.joint->hidden_results);
    for (const auto& [view, base] : plan_.joint->bases) {
      results[base] = Tensor(results[view].impl().base);
    }
    std::vector<Tensor> outputs;
    std::vector<Tensor> tangents;
    for (size_t i = 0; i < grads.size(); ++i) {
      if (grads[i].defined()) {
        outputs.push_back(results[plan_.joint->outputs[i]]);
        tangents.push_back(grads[i]);
      }
    }
    std::vector<Tensor> inputs;
    std::ranges::transform(plan_.joint->sources, std::back_inserter(inputs),
                           [&](size_t source) { return entries[source]; });
    Gradients found;
    std::ranges::move(gradients(outputs, inputs, tangents, {.create_graph = creates_graph}),
                      std::back_inserter(found));
    return found;
  }

  std::shared_ptr<Instance> instance_;
  const Plan& plan_;
  Residuals residuals_;
  /// As they were before the run. The tensors among them move to `saved_`.
  Values operands_;
  std::vector<Saved> saved_;
  std::vector<detail::DrawMark> draws_;
};

void mark_spent(const Plan& plan, Arguments args, std::span<const Tensor> results) {
  // The node needs one input that requires grad, though no gradient will reach it.
  const Tensor* source = nullptr;
  for (size_t i = 0; source == nullptr && i < plan.operand_buffers().size(); ++i) {
    const Tensor& tensor = plan.operand(i, args);
    source =
        tensor.defined() && detail::tracks_grad(tensor) && tensor.is_leaf() ? &tensor : nullptr;
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (plan.trace.histories[i] == History::spent && !detail::tracks_grad(results[i])) {
      detail::record_joint_call(
          joint_call_op(),
          {source != nullptr ? *source : Tensor::allocate({{}, default_dtype}).requires_grad_()},
          results.subspan(i, 1), std::make_unique<SpentPullback>());
    }
  }
}

}  // namespace

const Op& joint_call_op() {
  static const Op op = [] {
    (void)
        detail::host_read_op();  // So that two threads never define operators of the host at once.
    static Library& library = *new Library("host", Library::Kind::fragment);  // Tapes hold it.
    return Op(library.define("compiled_function(Tensor[] operands) -> Tensor[]"));
  }();
  return op;
}

Values run_on_tape(Instance& instance, Arguments args, Arguments places) {
  const Plan& plan = *instance.plan;
  const bool has_spent = std::ranges::count(plan.trace.histories, History::spent) > 0;
  if (!plan.joint && !has_spent) {
    return instance.forward(args, places, nullptr);
  }
  const GradScope tracking(true);  // The function may have switched it on for itself.
  auto pullback = plan.joint && !plan.joint->outputs.empty()
                      ? std::make_unique<PlannedPullback>(instance, args)
                      : nullptr;
  Values results = pullback ? pullback->forward(args) : instance.forward(args, places, nullptr);
  const std::vector<Tensor> tensors = tensors_among(results);
  if (pullback) {
    std::vector<Tensor> sources;
    std::vector<Tensor> outputs;
    std::ranges::transform(plan.joint->sources, std::back_inserter(sources),
                           [&](size_t source) { return plan.operand(source, args); });
    std::ranges::transform(plan.joint->outputs, std::back_inserter(outputs),
                           [&](size_t output) { return tensors[output]; });
    detail::record_joint_call(joint_call_op(), std::move(sources), outputs, std::move(pullback));
  }
  if (has_spent) {
    mark_spent(plan, args, std::span(tensors).first(plan.trace.histories.size()));
  }
  results.resize(results.size() - (plan.joint ? plan.joint->hidden_results : 0));
  return results;
}

}  // namespace strata::planning
