#pragma once

#include <strata/core/detail/tensor_impl.h>

#include <cstring>

#include "host_storage.h"

// A small tensor that dies with its storage is kept whole, for the thread's next result of that
// size. Taking it apart and building it again would cost more than most small kernels do.
namespace strata::detail {

/// A spare's bytes hold the link of the free list, and after it the tensor's address.
inline TensorImpl* tensor_of_spare(void* block) {
  TensorImpl* tensor = nullptr;
  std::memcpy(static_cast<void*>(&tensor), static_cast<std::byte*>(block) + sizeof(void*),
              sizeof(void*));
  return tensor;
}

inline void delete_spare(void* block) noexcept { delete tensor_of_spare(block); }

using SpareTensors =
    ThreadCache<storage_alignment, block_size_for(2048), storage_alignment, 1 << 20, delete_spare>;

/// For a tensor that has no attachments left. False if it cannot be kept.
inline bool keep_as_spare(TensorImpl* tensor) noexcept {
  const StorageImpl& storage = *tensor->storage.impl();
  if (!storage.is_unique() || !is_bare_block(storage)) {
    return false;
  }
  std::memcpy(storage.data + sizeof(void*), static_cast<void*>(&tensor), sizeof(void*));
  SpareTensors::free(storage.data, storage.block_size);
  return true;
}

/// A CPU tensor over `bytes` of new storage, whose geometry is yet to be set, or null.
inline TensorImpl* take_spare(int64_t bytes) noexcept {
  void* const block = fits_in_block(bytes) ? SpareTensors::reuse(block_size_for(bytes)) : nullptr;
  if (block == nullptr) {
    return nullptr;
  }
  place_storage(block, bytes);
  TensorImpl* const tensor = tensor_of_spare(block);
  tensor->revive();
  tensor->keys = Key::cpu;
  return tensor;
}

}  // namespace strata::detail
