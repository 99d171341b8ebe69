#pragma once

#include <strata/dispatch/op.h>

#include <optional>
#include <string>

namespace strata::tools {

/// Calls, as `parse_sample` takes them.
struct Guess {
  /// The first plausible one that the kernel accepts, if there is one.
  std::optional<std::string> call;
  /// The same with all sizes equal, which suits a kernel whichever of them it trusts to agree.
  std::string square_call;
  /// The likeliest, and what the kernel said if it refused that.
  std::string first_call;
  std::string first_refusal;
};

/// Finds a call of an operator that has no samples, by its arguments' names and types.
///
/// `samples_from_schema` draws ranks and sizes at random, which is sound only for operators that
/// validate everything. A hand-written kernel checks a few things and trusts the rest.
[[nodiscard]] Guess guess_sample(const Op& op);

}  // namespace strata::tools
