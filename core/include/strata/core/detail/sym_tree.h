#pragma once

#include <strata/core/scalar.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace strata::detail {

/// The steps by which a symbolic number is worked out, for those who write it in another notation.
struct SymTree {
  enum class Form : uint8_t { leaf, operation, negation };

  Form form = Form::leaf;
  /// A symbol, a plain number or the value of a `Formula`.
  Scalar leaf = {};
  SymOp op = SymOp::add;
  /// Two for an operation, and one for a negation.
  std::vector<SymTree> operands = {};
};

/// `value` as it is written, or nothing if that takes more than `most_leaves` numbers and symbols.
/// Any number of threads may ask.
[[nodiscard]] std::optional<SymTree> tree_of(const Scalar& value, int64_t most_leaves);

}  // namespace strata::detail
