#include "state/zero_pages.h"

#include <strata/core/detail/lasting_memory.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <memory>

namespace strata::detail {

namespace {

/// Each byte is compared with the next, at the speed of the C library.
bool are_zero_bytes(const std::byte* data, size_t count) {
  return count == 0 || (data[0] == std::byte{0} && std::memcmp(data, data + 1, count - 1) == 0);
}

}  // namespace

bool has_only_zero_bytes(const Storage& storage) {
  return are_zero_bytes(storage.borrowed_data(), storage.bytes());
}

void release_zero_pages(const Storage& storage) {
  constexpr size_t shortest_run = 1 << 16;
  // The pages of a mapped file would come back as the file has them.
  if (storage.device() != Device() || storage.impl()->memory != StorageImpl::Memory::owned) {
    return;
  }
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* first = storage.borrowed_data();
  auto bytes = static_cast<size_t>(storage.bytes());
  if (bytes < shortest_run || std::align(page, page, first, bytes) == nullptr) {
    return;
  }
  auto* const data = static_cast<std::byte*>(first);
  for (size_t start = 0; start + shortest_run <= bytes;) {
    size_t end = start;
    while (end + page <= bytes && are_zero_bytes(data + end, page)) {
      end += page;
    }
    if (end - start >= shortest_run) {
      discard_pages(data + start, end - start);
    }
    start = end + std::max(page, shortest_run);
  }
}

}  // namespace strata::detail
