#pragma once

#include <strata/testing/op_database.h>

#include <span>
#include <string>

#include "samples/sample_text.h"

// opcheck for operators that were not written for Strata. The report is given even if it passes,
// since it shows what was skipped for want of a rule.
namespace strata::tools {

struct Verdict {
  CheckResult::Status status;
  /// What to print, if anything.
  std::string text;
};

/// On those of `calls` that are of `op`.
[[nodiscard]] Verdict check_samples(const Op& op, std::span<const SampleCall> calls,
                                    const OpcheckOptions& options);

[[nodiscard]] Verdict check_bridged_entry(const OpEntry& entry, const OpcheckOptions& options);

/// Skipped if no call is found, or if the failure may be the guess's.
[[nodiscard]] Verdict check_guessed_sample(const Op& op, const OpcheckOptions& options);

}  // namespace strata::tools
