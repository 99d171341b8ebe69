#pragma once

#include <strata/dispatch/op.h>

#include <string>
#include <vector>

namespace strata::tools {

/// Calls, as `parse_sample` takes them.
struct Guess {
  /// The first plausible one that the kernel accepts, and then the same in each other floating
  /// dtype that it accepts. Empty if there is none.
  std::vector<std::string> calls;
  /// The first with its sizes related in other ways, which a kernel may trust without checking.
  /// They have not been tried.
  std::vector<std::string> alternatives;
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
