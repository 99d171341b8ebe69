#include "mapped_file.h"

#include <strata/core/detail/lasting_memory.h>
#include <sys/mman.h>

namespace strata::detail {

// Without MAP_NORESERVE, a file larger than memory would be refused for the writes it might get.
MappedFile::MappedFile(const Descriptor& file, int64_t bytes) {
  void* const start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.get(), 0);
  if (start == MAP_FAILED) {
    throw_system_error();
  }
  start_.reset(static_cast<std::byte*>(start), [bytes](std::byte* all) { munmap(all, bytes); });
}

Storage MappedFile::take(int64_t offset, int64_t bytes) {
  const int64_t end = offset + bytes;
  if (const auto next = taken_.upper_bound(offset); next != taken_.end() && next->second < end) {
    return {};
  }
  taken_.emplace(end, offset);
  Storage part =
      Storage::wrap(start_.get() + offset, bytes, [start = start_, offset, bytes](void*) {
        discard_pages(start.get() + offset, bytes);  // As freeing a tensor that was read would.
      });
  part.seal();
  return part;
}

}  // namespace strata::detail
