#pragma once

#include "trial.h"

// Many kernels do not validate their arguments. A derived sample must not break what such a kernel
// takes for granted, or a right kernel would stray.
namespace strata::opchecking {

/// Whether `size` is a short last size that the kernel never asks for, as one for boxes knows that
/// they have four numbers. It then gives the same results for longer rows.
[[nodiscard]] bool is_record_size(const Trial& sample, int64_t size);

/// Whether a sample that has been emptied still has indices into rows that are gone, or values with
/// nowhere to write them.
[[nodiscard]] bool is_half_emptied(const Trial& trial);

}  // namespace strata::opchecking
