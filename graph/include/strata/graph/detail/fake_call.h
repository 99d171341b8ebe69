#pragma once

#include <strata/graph/node.h>

#include <span>
#include <vector>

namespace strata::detail {

/// The results of a call on fakes of `operands`, whose specs must be known. Throws
/// DataDependentError for a result that depends on data, unless it `allows_unbacked` symbols.
/// `modes/` defines it.
[[nodiscard]] std::vector<ResultSpec> call_on_fakes(const ShapeEnv& env, const Op& op,
                                                    std::span<const Operand> operands,
                                                    bool allows_unbacked);

}  // namespace strata::detail
