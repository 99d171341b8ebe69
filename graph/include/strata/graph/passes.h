#pragma once

#include <strata/graph/graph.h>

#include <cstddef>

#pragma GCC visibility push(default)

// Each pass edits the graph in place, and returns how many nodes it removed.
namespace strata {

/// Removes the calls and constants that no result needs. Writes, random and effectful calls, calls
/// with no results, assertions and what a program's call signatures name stay.
size_t eliminate_dead_code(Graph& graph);

/// Merges equal calls that were made in the same call of a module. It leaves alone random and
/// effectful calls, calls that read or give memory that the graph writes to, and calls whose
/// merging would make two results of the graph share memory.
size_t eliminate_common_subexpressions(Graph& graph);

}  // namespace strata

#pragma GCC visibility pop
