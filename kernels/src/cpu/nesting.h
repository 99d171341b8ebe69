#pragma once

namespace strata::cpu {

/// Whether this thread is running part of a parallel loop, or all of one in place of its team.
[[nodiscard]] bool is_in_parallel_loop();

}  // namespace strata::cpu
