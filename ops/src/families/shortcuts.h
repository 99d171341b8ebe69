#pragma once

#include <strata/core/shape_env.h>
#include <strata/core/tensor_spec.h>
#include <strata/dispatch/detail/assumptions.h>

#include <algorithm>

// Tests for shortcuts, such as a view in place of a copy. The long way is right for all sizes, so
// these record a guard only if they answer true. One for false would rule out the sizes of 1, at
// which even a transposed tensor is contiguous.
namespace strata {

// A plan has no such sizes, and can be made again, so under `Assumptions` they guard either answer.
inline bool surely(SymBool condition) {
  const bool may_hold = !condition.is_symbolic() || example_of(condition).value_or(true).to<bool>();
  return (may_hold || detail::Assumptions::current() != nullptr) && guard_or_false(condition);
}

/// Whether stride `a` is the larger. The guard allows a tie, which comes of a size of 1 and leaves
/// either order right.
inline bool lies_outside(SymInt a, SymInt b) {
  const SymBool is_larger = a > b;
  const std::optional<Scalar> example =
      is_larger.is_symbolic() ? example_of(is_larger) : std::nullopt;
  return guard_or_false(example && example->to<bool>() ? a >= b : is_larger);
}

inline bool surely_contiguous(const TensorSpec& spec,
                              MemoryFormat format = MemoryFormat::contiguous) {
  if (std::ranges::none_of(spec.shape, &SymInt::is_symbolic) ||
      detail::Assumptions::current() != nullptr) {
    return spec.is_contiguous(format);
  }
  TensorSpec example = spec;
  for (Shape* const numbers : {&example.shape, &example.strides}) {
    for (SymInt& number : *numbers) {
      number = example_of(number).value_or(number).to_sym_int();
    }
  }
  return example.is_contiguous(format) && spec.is_contiguous(format);
}

}  // namespace strata
