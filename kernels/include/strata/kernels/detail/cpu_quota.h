#pragma once

#include <optional>
#include <string>

#pragma GCC visibility push(default)

namespace strata::detail {

/// How many cores' worth of time this process may use, rounded up, or nothing if it has no limit.
/// That is the least quota of its control group and those above it, in cgroup v1 or v2. `root` is
/// put before each path that is read.
[[nodiscard]] std::optional<int> cpu_quota(const std::string& root = "");

}  // namespace strata::detail

#pragma GCC visibility pop
