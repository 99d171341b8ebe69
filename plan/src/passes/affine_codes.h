#pragma once

#include "ir/uses.h"

namespace strata::planning {

/// A zero point or a scale: a number, or a view with the shape of the codes.
using AffineTerm = std::variant<Scalar, View>;

/// An operand that is `(codes - zero) * scales[0] * ...`, but for rounding.
struct AffineCodes {
  View codes;
  std::optional<AffineTerm> zero = {};
  std::vector<AffineTerm> scales = {};
};

/// Where a product lies.
struct Nesting {
  /// Outermost first.
  std::vector<const Block*> blocks = {};
  /// The `end` of the outermost step around it.
  size_t end = 0;
};

/// Follows an operand of `product` back to int8 or uint8 codes that are still there when it runs.
/// Nothing unless each zero point and scale is the same for all the terms of a sum.
[[nodiscard]] std::optional<AffineCodes> find_affine_codes(const Program& program, const Uses& uses,
                                                           const Nesting& nesting,
                                                           const Step& product, size_t operand);

}  // namespace strata::planning
