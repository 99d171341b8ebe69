#pragma once

#include <strata/core/detail/formula.h>

#include <functional>
#include <string_view>

#include "spelling.h"
#include "value_table.h"

namespace strata::pt2 {

/// The graph in a file that a formula is written to.
struct StepWriter {
  ValueTable& values;
  Spelling& spelling;
  /// Gives the argument for an operand.
  std::function<Json(const Scalar& value)> number;
  std::function<Json&(std::string_view target, Array inputs, Array outputs)> add_node;
};

/// Computes the value of a formula with the few functions on numbers that `torch.export.load`
/// accepts, and gives its argument. Strata skips those steps, and reads the formula's text from the
/// last node.
[[nodiscard]] Json write_formula(const Scalar& value, const StepWriter& writer);

}  // namespace strata::pt2
