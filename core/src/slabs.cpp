#include "slabs.h"

#include <strata/core/allocator.h>
#include <strata/core/detail/lasting_memory.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <memory>
#include <utility>

namespace strata::detail {
namespace {

constexpr size_t slab_bytes = size_t{64} << 20;

}  // namespace

void discard_pages(void* first, size_t bytes) noexcept {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (std::align(page, page, first, bytes) != nullptr) {
    madvise(first, bytes / page * page, MADV_DONTNEED);
  }
}

void* Slabs::allocate(size_t bytes) {
  if (bytes < slab_bytes / 2048 || bytes > slab_bytes / 16) {
    return nullptr;
  }
  if (newest_ == nullptr || slabs_.at(newest_).used + bytes > slab_bytes) {
    close();
    void* const data =
        mmap(nullptr, slab_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) {
      return nullptr;
    }
    madvise(data, slab_bytes, MADV_HUGEPAGE);  // Only a hint, so a refusal does not matter.
    newest_ = slabs_.try_emplace(static_cast<std::byte*>(data)).first->first;
  }
  Slab& slab = slabs_.at(newest_);
  ++slab.buffers;
  const size_t room = (bytes + storage_alignment - 1) / storage_alignment * storage_alignment;
  return newest_ + std::exchange(slab.used, slab.used + room);
}

bool Slabs::free(void* buffer, size_t bytes) noexcept {
  const auto slab = slabs_.lower_bound(static_cast<std::byte*>(buffer));
  if (slab == slabs_.end() || reinterpret_cast<uintptr_t>(buffer) >=
                                  reinterpret_cast<uintptr_t>(slab->first) + slab_bytes) {
    return false;
  }
  discard_pages(buffer, bytes);
  --slab->second.buffers;
  drop_if_idle(slab);
  return true;
}

void Slabs::close() noexcept {
  if (const auto slab = slabs_.find(std::exchange(newest_, nullptr)); slab != slabs_.end()) {
    discard_pages(slab->first + slab->second.used, slab_bytes - slab->second.used);
    drop_if_idle(slab);
  }
}

void Slabs::drop_if_idle(ByAddress::iterator slab) noexcept {
  if (slab->second.buffers == 0 && slab->first != newest_) {
    munmap(slab->first, slab_bytes);
    slabs_.erase(slab);
  }
}

}  // namespace strata::detail
