#include <strata/core/allocator.h>
#include <strata/core/storage.h>

#include <algorithm>

#include "device_memory.h"
#include "host_storage.h"

namespace strata {

using detail::StorageImpl;

namespace {

/// Of a storage that owns its memory. Null for host memory.
DeviceAllocator* allocator_of(const StorageImpl& storage) {
  const auto* const memory = static_cast<const detail::DeviceMemory*>(storage.attachment.get());
  return memory != nullptr ? memory->allocator.get() : nullptr;
}

/// Gives a placeholder its memory.
void acquire_memory(StorageImpl& storage) {
  const auto bytes = static_cast<size_t>(storage.bytes.word());
  DeviceAllocator* const allocator = allocator_of(storage);
  if (allocator == nullptr) [[likely]] {
    storage.data = static_cast<std::byte*>(detail::allocate_buffer(bytes));
  } else if (bytes > 0) {
    storage.data = static_cast<std::byte*>(allocator->allocate(bytes, storage.device));
    if (storage.data == nullptr) {
      throw OutOfMemoryError("cannot allocate {} bytes on {}", bytes, storage.device);
    }
  }
  storage.memory = StorageImpl::Memory::owned;
}

void release_memory(const StorageImpl& storage) noexcept {
  const auto bytes = static_cast<size_t>(storage.bytes.word());
  DeviceAllocator* const allocator = allocator_of(storage);
  if (allocator == nullptr) [[likely]] {
    detail::free_buffer(storage.data, bytes);
  } else if (bytes > 0) {
    allocator->free(storage.data, bytes, storage.device);
  }
}

[[gnu::noinline]] void check_bytes(SymInt bytes) {
  if (is_known(bytes < 0)) {
    throw ValueError("a storage cannot have {} bytes", bytes);
  }
}

[[gnu::noinline]] Storage allocate_anywhere(int64_t bytes, Device device) {
  Storage storage = Storage::placeholder(bytes, device);
  detail::Ref<Attachment>& memory = storage.impl()->attachment;
  if (!device.is_cpu()) {
    memory = AllocatorScope::memory_for(device.key());
    memory = memory ? memory : detail::device_memory_for(device);
  }
  memory = memory ? memory : AllocatorScope::memory_for(Key::cpu);
  acquire_memory(*storage.impl());
  return storage;
}

void free_block(StorageImpl* storage, size_t size) noexcept {
  detail::SmallBuffers::free(reinterpret_cast<std::byte*>(storage + 1) - size, size);
}

[[gnu::noinline]] void destroy_any(StorageImpl* storage) noexcept {
  if (storage->deleter) {  // First, so that it hears before another thread can have the memory.
    (*storage->deleter)(storage->data);
  }
  if (storage->memory == StorageImpl::Memory::owned && !storage->holds_data()) {
    release_memory(*storage);
  }
  if (const size_t size = storage->block_size; size != 0) {
    storage->~StorageImpl();
    free_block(storage, size);
  } else {
    delete storage;
  }
}

}  // namespace

[[gnu::flatten]] void StorageImpl::destroy(StorageImpl* storage) noexcept {
  if (!detail::is_bare_block(*storage)) {
    destroy_any(storage);
  } else {
    free_block(storage, storage->block_size);  // Its destructor would have nothing to do.
  }
}

Storage Storage::placeholder(SymInt bytes, Device device) {
  if (bytes.word() < 0) [[unlikely]] {  // Symbols are negative words.
    check_bytes(bytes);
  }
  auto impl = detail::Ref<StorageImpl>::adopt(new StorageImpl);
  impl->bytes = bytes;
  impl->device = device;
  return Storage(std::move(impl));
}

Storage Storage::allocate(int64_t bytes, Device device) {
  if (bytes < 0 || device != Device() || detail::allocator_scope != nullptr) [[unlikely]] {
    return allocate_anywhere(bytes, device);
  }
  if (detail::fits_in_block(bytes) && detail::may_reuse_memory()) {
    void* const block = detail::allocate_buffer(detail::block_size_for(bytes));
    return Storage(detail::Ref<StorageImpl>::adopt(detail::place_storage(block, bytes)));
  }
  auto impl = detail::Ref<StorageImpl>::adopt(new StorageImpl);
  impl->bytes = SymInt::from_word(bytes);
  impl->data = static_cast<std::byte*>(detail::allocate_buffer(static_cast<size_t>(bytes)));
  impl->memory = StorageImpl::Memory::owned;
  return Storage(std::move(impl));
}

Storage Storage::wrap(void* data, int64_t bytes, Deleter deleter, Device device) {
  if (data == nullptr && bytes > 0) {
    throw ValueError("argument 'data' is null, but should point to {} bytes", bytes);
  }
  Storage storage = placeholder(bytes, device);
  storage.impl_->data = static_cast<std::byte*>(data);
  storage.impl_->memory = StorageImpl::Memory::foreign;
  storage.impl_->exposure = StorageImpl::Exposure::to_user;
  if (deleter) {
    storage.impl_->deleter = std::make_unique<Deleter>(std::move(deleter));
  }
  return storage;
}

void Storage::on_release(std::function<void()> callback) const {
  const Deleter earlier = impl_->deleter ? *impl_->deleter : Deleter();
  impl_->deleter = std::make_unique<Deleter>([earlier, callback = std::move(callback)](void* data) {
    if (earlier) {
      earlier(data);
    }
    callback();
  });
}

void Storage::grow(SymInt bytes) const {
  if (!has_data()) {
    impl_->bytes = sym_max(impl_->bytes, bytes);
    return;
  }
  if (bytes <= impl_->bytes) {
    return;
  }
  if (impl_->memory == StorageImpl::Memory::foreign) {
    throw ValueError("the storage wraps {} bytes of outside memory, so it cannot grow to {}",
                     impl_->bytes, bytes);
  }
  const Storage larger = placeholder(bytes.guard(), device());
  larger.impl_->attachment = impl_->attachment;
  acquire_memory(*larger.impl_);
  if (DeviceAllocator* const allocator = allocator_of(*impl_); allocator == nullptr) {
    std::copy_n(borrowed_data(), this->bytes(), larger.borrowed_data());
  } else if (this->bytes() > 0) {
    allocator->copy(larger.borrowed_data(), borrowed_data(), static_cast<size_t>(this->bytes()),
                    device());
  }
  if (impl_->holds_data()) {
    larger.impl_->memory = StorageImpl::Memory::none;  // The old bytes go with their block.
  }
  std::swap(impl_->data, larger.impl_->data);
  std::swap(impl_->bytes, larger.impl_->bytes);
}

}  // namespace strata
