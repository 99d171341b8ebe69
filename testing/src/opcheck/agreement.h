#pragma once

#include <functional>
#include <string_view>

#include "trial.h"

// Holds a kernel to another way of computing the same thing, which rounds differently.
//
// A fixed tolerance is too tight where terms cancel or a sum is long, and too loose elsewhere. So
// where it is exceeded, the other way is run again on arguments that are off by a rounding. How far
// its results then move is how far any right kernel's may be off.
namespace strata::opchecking {

struct Oracle {
  /// Introduces a failure: "against the reference".
  std::string_view whose;
  /// What it is called on, which may be in a wider dtype than the trial's.
  Values args;
  /// Gives a snapshot, and leaves the arguments as they are.
  std::function<Outcome(Arguments)> call;
  /// Whether it is the same kernel, which must then also break ties in the same way.
  bool is_same_kernel = false;
  /// A relative error that is allowed in any case.
  double least_error = 0;
  /// Whether only a result that is not finite, where its own is, counts as wrong.
  bool judges_only_overflow = false;
};

/// How `actual`, a snapshot of the trial's outcome, differs from `expected`, which the oracle gave.
[[nodiscard]] std::optional<std::string> disagreement(const Trial& trial, const Outcome& actual,
                                                      const Outcome& expected,
                                                      const Oracle& oracle);

/// Throws Mismatch if there is one.
void require_agreement(const Trial& trial, const Outcome& actual, const Outcome& expected,
                       const Oracle& oracle);

/// `caller` on copies of `args`.
[[nodiscard]] Oracle oracle_from(const Trial& trial, std::string_view whose, Values args,
                                 Caller caller);

/// The same with the trial's operator.
[[nodiscard]] Oracle same_operator(const Trial& trial, std::string_view whose, Values args);

}  // namespace strata::opchecking
