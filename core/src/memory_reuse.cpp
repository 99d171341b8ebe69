#include "memory_reuse.h"

#include <link.h>

#include <cstring>

namespace strata::detail {

/// Null unless the program has AddressSanitizer's runtime, shared or static.
[[gnu::weak, gnu::visibility("default")]] int asan_is_poisoned(const volatile void* address) asm(
    "__asan_address_is_poisoned");

namespace {

/// Memcheck replaces malloc from a library that it preloads. Valgrind's other tools do not count:
/// a profile should show the allocator that ordinary runs have.
bool is_under_memcheck() {
  const auto is_its_library = [](dl_phdr_info* library, size_t /*size*/, void* /*data*/) {
    return static_cast<int>(library->dlpi_name != nullptr &&
                            std::strstr(library->dlpi_name, "/vgpreload_memcheck-") != nullptr);
  };
  return dl_iterate_phdr(is_its_library, nullptr) != 0;
}

}  // namespace

MemoryReuse decide_memory_reuse() noexcept {
  const bool is_watched = &asan_is_poisoned != nullptr || is_under_memcheck();
  const MemoryReuse decision = is_watched ? MemoryReuse::forbidden : MemoryReuse::allowed;
  memory_reuse.store(decision, std::memory_order_relaxed);
  return decision;
}

}  // namespace strata::detail
