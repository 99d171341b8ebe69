#pragma once

#include <strata/higher_order/detail/custom_call.h>

namespace strata::detail {

/// The callable argument of `strata::custom_call`. The operands are the function's arguments, and
/// then the tensors that it captures. The body and the vmap rule take them all; the other rules
/// take the arguments.
struct Custom final : Callable {
  explicit Custom(CustomFunction parts, size_t captured_count = 0)
      : function(std::move(parts)), captured(captured_count) {}

  [[nodiscard]] Values call(Arguments args) const override {
    return {function.body(args[0].tensors())};
  }
  [[nodiscard]] std::string describe() const override { return '<' + function.name + '>'; }

  [[nodiscard]] std::span<const Tensor> arguments(std::span<const Tensor> operands) const {
    return operands.first(operands.size() - captured);
  }

  CustomFunction function;
  size_t captured;
  /// Whether the body is known to draw random numbers.
  bool is_random = false;
};

[[nodiscard]] std::vector<Tensor> call_operator(const Custom& custom,
                                                const std::vector<Tensor>& operands);

[[nodiscard]] inline std::vector<Tensor> joined(std::span<const Tensor> first,
                                                std::span<const Tensor> second) {
  std::vector<Tensor> all(first.begin(), first.end());
  all.insert(all.end(), second.begin(), second.end());
  return all;
}

/// `tensor` with its examples at dim 0, repeated `size` times if it has none.
[[nodiscard]] Tensor at_front(const Tensor& tensor, BatchDim dim, SymInt size);

// A derivative of a function with a vmap rule is again one, whose rule is that derivative of the
// first. So batching it never goes round the rule. Neither rule can run if `by_captured`.

/// From (operands, tangents) to (results, tangents).
[[nodiscard]] Custom custom_vmap_jvp(const Custom& base, bool by_captured);

/// From (`operand_count` operands, gradients of the results) to the gradients of the operands.
[[nodiscard]] Custom custom_vmap_vjp(const Custom& base, size_t operand_count, bool by_captured);

}  // namespace strata::detail
