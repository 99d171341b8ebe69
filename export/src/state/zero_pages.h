#pragma once

#include <strata/core/storage.h>

namespace strata::detail {

/// Gives long runs of pages that hold only zeros back to the system, until they are written. So a
/// cache takes only the memory of its filled part.
void release_zero_pages(const Storage& storage);

/// For a storage in host memory.
[[nodiscard]] bool has_only_zero_bytes(const Storage& storage);

}  // namespace strata::detail
