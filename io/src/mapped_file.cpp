#include "mapped_file.h"

#include <sys/mman.h>

namespace strata::detail {
namespace {

/// Gives back the pages that lie wholly in the range, as freeing a tensor that was read would.
void drop_mapped_pages(std::byte* mapping, int64_t begin, int64_t end) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t first = (begin + page - 1) / page * page;
  if (const int64_t last = end / page * page; first < last) {
    madvise(mapping + first, last - first, MADV_DONTNEED);
  }
}

}  // namespace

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
  Storage part = Storage::wrap(start_.get() + offset, bytes, [start = start_, offset, end](void*) {
    drop_mapped_pages(start.get(), offset, end);
  });
  part.seal();
  return part;
}

}  // namespace strata::detail
