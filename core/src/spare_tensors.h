#pragma once

#include <strata/core/detail/tensor_impl.h>

#include "host_storage.h"

// A small tensor that dies with its storage is kept whole, for the thread's next result of that
// size. Taking it apart and building it again would cost more than most small kernels do.
namespace strata::detail {

inline void delete_spare(void* tensor) noexcept { delete static_cast<TensorImpl*>(tensor); }

/// By the size of the storage's block. The link of a list takes the place of the reference count.
using SpareTensors =
    ThreadCache<storage_alignment, block_size_for(2048), storage_alignment, 1 << 20, delete_spare>;

/// For a tensor that has no attachments left. False if it cannot be kept.
inline bool keep_as_spare(TensorImpl* tensor) noexcept {
  const StorageImpl& storage = *tensor->storage.impl();
  if (!storage.is_unique() || !is_bare_block(storage) || !tensor->spec.shape.is_inline() ||
      !tensor->spec.strides.is_inline()) {
    return false;
  }
  SpareTensors::free(tensor, storage.block_size);
  return true;
}

/// A CPU tensor over `bytes` of new storage, or null. Its sizes and strides are inline, and they
/// and the facts about them are yet to be set.
inline TensorImpl* take_spare(int64_t bytes) noexcept {
  constexpr size_t smallest = block_size_for(1);
  void* spare = nullptr;
  // The same list either way, but a branch lets the processor fetch it before it knows `bytes`.
  if (bytes > 0 && block_size_for(bytes) == smallest) {
    spare = SpareTensors::reuse(smallest);
  } else if (fits_in_block(bytes)) {
    spare = SpareTensors::reuse(block_size_for(bytes));
  }
  if (spare == nullptr) {
    return nullptr;
  }
  auto* const tensor = static_cast<TensorImpl*>(spare);
  StorageImpl& storage = *tensor->storage.impl();
  tensor->revive();
  tensor->keys = Key::cpu;
  storage.memory = StorageImpl::Memory::owned;
  storage.exposure.store(StorageImpl::Exposure::none, std::memory_order_relaxed);
  storage.is_stamped.store(false, std::memory_order_relaxed);
  storage.bytes = SymInt::from_word(bytes);
  storage.version.store(0, std::memory_order_relaxed);
  storage.last_writer.store(nullptr, std::memory_order_relaxed);
  storage.fingerprint_at_exposure.store(0, std::memory_order_relaxed);
  return tensor;
}

}  // namespace strata::detail
