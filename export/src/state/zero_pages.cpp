#include "state/zero_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <memory>

namespace strata::detail {

bool has_only_zero_bytes(const Storage& storage) {
  const std::byte* const data = storage.borrowed_data();
  // Each byte is compared with the next, at the speed of the C library.
  return storage.bytes() == 0 ||
         (data[0] == std::byte{0} && std::memcmp(data, data + 1, storage.bytes() - 1) == 0);
}

void release_zero_pages(const Storage& storage) {
  constexpr int64_t smallest = 1 << 16;
  // The pages of a mapped file would come back as the file has them.
  if (storage.bytes() < smallest || storage.device() != Device() ||
      storage.impl()->memory != StorageImpl::Memory::owned || !has_only_zero_bytes(storage)) {
    return;
  }
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* first = storage.borrowed_data();
  if (auto bytes = static_cast<size_t>(storage.bytes());
      std::align(page, page, first, bytes) != nullptr) {
    madvise(first, bytes / page * page, MADV_DONTNEED);  // If it fails, they are still zeros.
  }
}

}  // namespace strata::detail
