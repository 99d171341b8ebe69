#pragma once

#include <strata/dispatch/schema.h>

#include <cstdint>
#include <vector>

// How the schema of an operator that writes relates to that of its pure form.
namespace strata::detail {

/// What the derivative rules of an operator count as its results: its written arguments, and then
/// its other results.
[[nodiscard]] std::vector<Parameter> outputs_of(const Schema& schema);

/// Throws SchemaError if a derivative cannot follow what `writing` gives.
void check_outputs_are_separate(const Schema& writing);

/// A bit for each argument of `writing` that `pure` takes. Throws SchemaError unless `pure` can be
/// its pure form.
[[nodiscard]] uint64_t match_functional_form(const Schema& writing, const Schema& pure);

}  // namespace strata::detail
