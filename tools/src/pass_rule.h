#pragma once

#include <strata/io/recorded_call.h>

#include <string>
#include <vector>

#include "runner.h"

namespace strata::tools {

/// Makes `call` on copies of its arguments, and gives a sentence for each way in which the outcome
/// differs from the recorded one. The case passes if there is none.
[[nodiscard]] std::vector<std::string> find_mismatches(const RecordedCall& call, const Op& op,
                                                       Runner& runner);

}  // namespace strata::tools
