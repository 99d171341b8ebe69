#pragma once

#include <strata/core/allocator.h>
#include <strata/core/storage.h>

#include "thread_cache.h"

// A small host storage is one block: its bytes, and at the very end its `StorageImpl`.
namespace strata::detail {

using SmallBuffers = ThreadCache<storage_alignment, 4096, storage_alignment>;

inline constexpr int64_t most_bytes_in_block = 2048;

[[nodiscard]] inline bool fits_in_block(int64_t bytes) {
  return bytes > 0 && bytes <= most_bytes_in_block;
}

[[nodiscard]] constexpr size_t block_size_for(int64_t bytes) {
  return (static_cast<size_t>(bytes) + sizeof(StorageImpl) + storage_alignment - 1) &
         ~(storage_alignment - 1);
}

/// Makes a new storage of `block`.
inline StorageImpl* place_storage(void* block, int64_t bytes) {
  const size_t size = block_size_for(bytes);
  auto* const data = static_cast<std::byte*>(block);
  auto* const impl = ::new (data + size - sizeof(StorageImpl)) StorageImpl;
  impl->memory = StorageImpl::Memory::owned;
  impl->block_size = static_cast<uint16_t>(size);
  impl->data = data;
  impl->bytes = SymInt::from_word(bytes);
  return impl;
}

/// Whether the block is all that there is to free.
[[nodiscard]] inline bool is_bare_block(const StorageImpl& storage) {
  return !storage.deleter && !storage.attachment && storage.holds_data();
}

}  // namespace strata::detail
