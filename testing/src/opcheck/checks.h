#pragma once

#include <string_view>
#include <vector>

#include "trial.h"

// What the runner knows of each check.
namespace strata::opchecking {

struct CheckInfo {
  std::string_view name;
  void (*run)(const Trial&);
  /// Of the trials that it is run on.
  std::vector<Origin> origins;
  /// The later checks that a failure of this one would make fail too.
  std::vector<Check> explains = {};
};

[[nodiscard]] const CheckInfo& info_of(Check check);

struct Verdict {
  /// Of a failure: the check's own comparison, a stray access, or the operator's exception.
  enum class Cause : uint8_t { finding, stray_access, exception };

  CheckResult::Status status;
  std::string detail = {};
  Cause cause = Cause::finding;
};

/// For the sandbox.
[[nodiscard]] Verdict run_check(Check check, const Trial& trial);

}  // namespace strata::opchecking
