#pragma once

#include <strata/graph/detail/body_holder.h>
#include <strata/higher_order/detail/custom_call.h>

#include "shared.h"

namespace strata::detail {

/// The callable argument of `higher_order::custom_call`. The operands are the function's arguments,
/// and then the tensors that it captures, of which the last are those that the rule holds. The body
/// and the vmap rule take them all; the other rules take the arguments and the held ones.
struct Custom final : BodyHolder {
  explicit Custom(CustomFunction parts, std::vector<Generator> used = {}, size_t captured_count = 0,
                  size_t held_count = 0)
      : function(std::move(parts)),
        drawn_from(std::move(used)),
        captured(captured_count),
        held(held_count) {}

  [[nodiscard]] Values call(Arguments args) const override {
    return {function.body(args[0].tensors())};
  }
  [[nodiscard]] std::string describe() const override { return '<' + function.name + '>'; }
  [[nodiscard]] std::vector<Generator> generators() const override { return drawn_from; }

  [[nodiscard]] CallablePtr with_body(const BodyEdit& edit) const override {
    return std::make_shared<const Custom>(edited(edit));
  }

  [[nodiscard]] Custom edited(const BodyEdit& edit) const { return remake ? remake(edit) : *this; }

  /// Notes that this is `derive(base)`, so that an edit of the body of `base` reaches it.
  template <class Derive>
  [[nodiscard]] Custom derived_from(const Custom& base, Derive derive) && {
    remake = [base, derive](const BodyEdit& edit) { return derive(base.edited(edit)); };
    return std::move(*this);
  }

  [[nodiscard]] std::span<const Tensor> arguments(std::span<const Tensor> operands) const {
    return operands.first(operands.size() - captured);
  }

  [[nodiscard]] Tensors for_rule(std::span<const Tensor> operands) const {
    return joined(arguments(operands), operands.last(held));
  }

  /// How many of the operands a derivative can be wanted for. The results depend on those that only
  /// a rule holds just if that rule runs in the place of the function.
  [[nodiscard]] size_t differentiable(size_t operand_count) const {
    return operand_count - (function.vmap ? 0 : held);
  }

  CustomFunction function;
  /// The generators that the body is known to use.
  std::vector<Generator> drawn_from;
  size_t captured;
  size_t held;
  /// Builds it again around an edited body, which its rules hold too. Empty if that is no graph.
  std::function<Custom(const BodyEdit&)> remake;
};

[[nodiscard]] std::vector<Tensor> call_operator(const Custom& custom,
                                                const std::vector<Tensor>& operands);

/// The rules hold graphs where no trace can give their numbers new values, so those are fixed.
[[nodiscard]] Subgraph with_fixed_numbers(const Subgraph& body);

/// If the rule of `function` captures a tensor of a transform, trace or body, has it take all that
/// it captures after its arguments, and gives those. `body` takes `args` and then `captured`.
[[nodiscard]] Tensors close_rule(CustomFunction& function, const Subgraph& body,
                                 std::span<const Tensor> args, std::span<const Tensor> captured);

/// Has the rule throw rather than give a fake or a wrapper for real tensors.
void refuse_dead_tensors(CustomFunction& function);

/// The body of `plain`, with the vmap rule that loops over the examples.
[[nodiscard]] Custom sequential(const Custom& plain);

// A derivative of a function with a vmap rule is again one, whose rule is that derivative of the
// first. So batching it never goes round the rule. Neither rule can run if `by_captured`.

/// From (operands, tangents) to (results, tangents).
[[nodiscard]] Custom custom_vmap_jvp(const Custom& base, bool by_captured);

/// From (`operand_count` operands, gradients of the results) to the gradients of the operands.
[[nodiscard]] Custom custom_vmap_vjp(const Custom& base, size_t operand_count, bool by_captured);

}  // namespace strata::detail
