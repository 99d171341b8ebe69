#pragma once

#include <strata/dispatch/detail/table.h>

#include <memory>

// The writer's half of `TableGuard`.
namespace strata::detail {

/// Makes `table` the one that calls of `op` load, and sets the previous one aside.
void publish(OpRecord& op, std::unique_ptr<const Table> table);

/// Frees the tables set aside that no thread can still be using. That destroys users' kernels, so
/// the caller must hold no lock.
void reclaim_tables();

}  // namespace strata::detail
