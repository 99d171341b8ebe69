#pragma once

#include <strata/core/error.h>
#include <strata/io/detail/limits.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace strata::detail {

/// Refuses a compressed file that claims to hold too much, before any of it is unpacked.
inline void check_unpacked_size(uint64_t unpacked_bytes, int64_t file_bytes) {
  const int64_t machine_memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const int64_t limit = std::min(limits::unpacked_bytes.for_bytes(file_bytes), machine_memory);
  if (std::cmp_greater(unpacked_bytes, limit)) {
    throw IoError(
        "it unpacks to {} bytes, and the limit for a file of its size on this machine is {}; if "
        "you trust it, store it without compression",
        unpacked_bytes, limit);
  }
}

}  // namespace strata::detail
