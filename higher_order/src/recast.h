#pragma once

#include <strata/graph/subgraph.h>

#include <functional>

// A mode may change the dtypes that subgraphs give. Nobody can edit those of a loaded program, so
// these add the casts that make them fit their operator again.
namespace strata::detail {

/// Gives the arguments of a call, with new subgraphs for the dtypes of its operands.
using Retrace = std::function<Values(Arguments)>;

/// `retrace(args)`, in which branches agree and each carry keeps one dtype. Throws BodyError if a
/// carry needs a cast that could part it from memory that the loop writes.
[[nodiscard]] Values with_fitting_dtypes(const Op& op, Arguments args, const Retrace& retrace);

}  // namespace strata::detail
