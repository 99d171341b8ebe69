#pragma once

#include <strata/core/storage.h>

namespace strata::detail {

/// If `storage` holds only zeros, gives its pages back to the system until they are written. So an
/// empty cache takes no memory, and one in use only that of its filled part.
void release_zero_pages(const Storage& storage);

/// For a storage in host memory.
[[nodiscard]] bool has_only_zero_bytes(const Storage& storage);

}  // namespace strata::detail
