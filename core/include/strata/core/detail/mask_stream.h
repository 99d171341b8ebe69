#pragma once

#include <atomic>
#include <cstdint>

#pragma GCC visibility push(default)

namespace strata::detail {

/// Which of the default generator's streams gives the masks of dropout. It is 0, the stream of all
/// other draws, unless the process is one of several ranks. It is no part of the generator's state,
/// so ranks that take one seed or load one checkpoint still draw different masks.
[[nodiscard]] std::atomic<uint64_t>& mask_stream();

}  // namespace strata::detail

#pragma GCC visibility pop
