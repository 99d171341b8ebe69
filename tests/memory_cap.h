#pragma once

#include <strata/core/detail/sanitizers.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace strata {

/// While it lives, the process can map only 256 MiB more than it has.
class MemoryCap {
 public:
  MemoryCap() {
    getrlimit(RLIMIT_AS, &before_);
    rlim_t pages = 0;
    if (!is_sanitized && std::ifstream("/proc/self/statm") >> pages) {
      const rlim_t bytes = (pages * sysconf(_SC_PAGESIZE)) + (rlim_t{256} << 20);
      const rlimit capped{std::min(bytes, before_.rlim_cur), before_.rlim_max};
      setrlimit(RLIMIT_AS, &capped);
    }
  }
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;
  ~MemoryCap() { setrlimit(RLIMIT_AS, &before_); }

 private:
  // Sanitizers map memory of their own, and abort if they cannot.
  static constexpr bool is_sanitized =
      detail::has_address_sanitizer || detail::has_thread_sanitizer;

  rlimit before_{};
};

}  // namespace strata
