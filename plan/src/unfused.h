#pragma once

#include <span>
#include <variant>
#include <vector>

#include "plan_builder.h"

// What a fused step falls back on, for values so large that folding would change what overflows.
namespace strata::planning {

/// Whether no element of the dense float32 `tensor` is NaN or larger in magnitude than `bound`.
[[nodiscard]] bool is_within(const Tensor& tensor, float bound);

/// The calls that a step stands for, made one by one.
class Unfused {
 public:
  /// Each of `nodes` reads only literals, constants, `operands` and the one before it.
  Unfused(std::span<Node* const> nodes, std::span<const Operand> operands);

  /// `args` are the values of the operands.
  [[nodiscard]] Tensor run(Arguments args) const;

 private:
  struct Previous {};
  /// A fixed value, the position of an operand, or the result so far.
  using Source = std::variant<Value, size_t, Previous>;

  std::vector<std::pair<Op, std::vector<Source>>> calls_;
};

}  // namespace strata::planning
