#pragma once

#include <strata/core/detail/pool.h>

#include "thread_cache.h"

namespace strata::detail {

// malloc puts a word before each block and rounds the two up to 16 bytes, so these sizes waste
// none.
using PooledObjects = ThreadCache<16, 1024 - sizeof(void*), alignof(std::max_align_t)>;

}  // namespace strata::detail
