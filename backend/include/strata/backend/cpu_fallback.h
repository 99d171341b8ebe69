#pragma once

#include <strata/dispatch/op.h>

#include <cstdint>
#include <map>
#include <string>

#pragma GCC visibility push(default)

namespace strata {

/// Runs a device's call on CPU: it copies the arguments to the host, for which it waits for the
/// current stream, and enqueues the copies of results and written arguments back. A random operator
/// draws from the device's generator. A kernel may also pass it the calls that it cannot serve.
///
///     lib.fallback(npu, cpu_fallback);
Values cpu_fallback(const Op& op, Arguments args);

/// Counts this thread's calls of `cpu_fallback` while it lives. Counters nest.
///
///     const FallbackCounter fallbacks;
///     step();
///     fmt::print("{}\n", fallbacks.counts());  // {"aten::tanh": 2}
class [[nodiscard]] FallbackCounter {
 public:
  FallbackCounter();
  FallbackCounter(const FallbackCounter&) = delete;
  FallbackCounter& operator=(const FallbackCounter&) = delete;
  ~FallbackCounter();

  /// By the operator's full name.
  [[nodiscard]] const std::map<std::string, int64_t>& counts() const { return counts_; }

 private:
  friend Values cpu_fallback(const Op& op, Arguments args);

  // Mutable, since a scope is usually declared const.
  mutable std::map<std::string, int64_t> counts_;
  mutable const FallbackCounter* outer_;
};

}  // namespace strata

#pragma GCC visibility pop
