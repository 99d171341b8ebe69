#pragma once

#include <strata/autograd/detail/node.h>
#include <strata/core/detail/content_stamp.h>
#include <strata/dispatch/op.h>

#include <algorithm>

// What the tape and the transforms share in dealing with rules.
namespace strata::autograd {

/// Calls `visit` once for each slot of a rule: for each tensor among `values`, absent ones
/// included.
template <class Visit>
void for_each_slot(std::span<const Parameter> declared, Arguments values, const Visit& visit) {
  for (size_t i = 0; i < values.size(); ++i) {
    std::ranges::for_each(values[i].tensors(), visit);
    if (values[i].is_none() && declared[i].type.holds_tensors()) {
      visit(Tensor());
    }
  }
}

/// As in PyTorch, a float8 tensor has a gradient, which is rounded to its dtype.
[[nodiscard]] constexpr bool has_gradient_dtype(DType dtype) {
  return is_inexact(dtype) || is_storage_dtype(dtype);
}

[[nodiscard]] inline bool has_gradient(const Tensor& tensor) {
  return tensor.defined() && has_gradient_dtype(tensor.dtype());
}

/// For each slot of `results`, whether derivatives flow through it.
[[nodiscard]] Needs differentiable_outputs(const Op& op, Arguments results);

/// Sums a gradient down from a broadcast shape, and casts it.
[[nodiscard]] Tensor conform(Tensor grad, const GradientSpec& spec, size_t slot);

/// Throws MissingRuleError with `advice`, and more for an operator that writes.
[[noreturn]] void throw_missing_rule(const Op& op, std::string_view advice);
[[noreturn]] void throw_missing_vjp_rule(const Op& op);

/// Runs `pullback` with zeros for the gradients that never came, and checks that it fills every
/// slot.
[[nodiscard]] Gradients run_pullback(const Op& op, const Pullback* pullback,
                                     std::span<const GradientSpec> outputs, std::span<Tensor> grads,
                                     const Needs& needs);

/// For a saved tensor. `how` completes "has since been written to, ...".
[[noreturn]] void throw_written(const TensorSpec& saved, std::string_view how);

/// Throws if `saved` has been written to since it was stamped.
void check_unchanged(const Tensor& saved, detail::ContentStamp stamp);

}  // namespace strata::autograd
