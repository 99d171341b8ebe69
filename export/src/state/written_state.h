#pragma once

#include <strata/export/program.h>

#include <unordered_set>

namespace strata::detail {

using StorageSet = std::unordered_set<const StorageImpl*>;

/// The storages among the state and the constants that a run of `program` may write to: in place,
/// through any view, in a body, or by a mutation output.
[[nodiscard]] StorageSet written_storages(const ExportedProgram& program);

}  // namespace strata::detail
