#pragma once

#include <algorithm>
#include <limits>

#include "families/pointwise.h"

// What the shape rule and the CPU kernel of the pointwise family share.
namespace strata::pointwise {

/// Stands for the destination of a form that has none.
inline constexpr size_t no_destination = std::numeric_limits<size_t>::max();

/// One form of an operator.
struct Form {
  Pointwise how;
  /// How many leading arguments the functional form has.
  size_t arguments = 0;
  /// The argument that receives the result.
  size_t destination = no_destination;
};

/// A call that has been validated.
struct Plan {
  DType working_dtype;
  /// Of the functional form.
  TensorSpec result;
};

/// The shape rule.
[[nodiscard]] Plan plan_call(const Form& form, const Schema& schema, Arguments args);

[[nodiscard]] detail::KernelPtr cpu_kernel(const Schema& schema, const Form& form);

/// Whether `part` is the last few sizes of `whole`, down to their expressions.
[[nodiscard]] inline bool ends_with(const Shape& whole, const Shape& part) {
  return part.size() <= whole.size() &&
         std::equal(part.begin(), part.end(), whole.end() - part.size(),
                    [](SymInt a, SymInt b) { return a.word() == b.word(); });
}

}  // namespace strata::pointwise
