#pragma once

#include <atomic>
#include <cstddef>

namespace strata::detail {

/// `MemoryStats::bytes_in_primitives`, which the kernels keep up to date.
[[nodiscard]] std::atomic<size_t>& bytes_in_primitives();

}  // namespace strata::detail
