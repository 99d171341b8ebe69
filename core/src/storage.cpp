#include <strata/core/allocator.h>
#include <strata/core/storage.h>

#include <algorithm>

namespace strata {

using detail::StorageImpl;

void StorageImpl::destroy(StorageImpl* storage) noexcept {
  if (storage->memory == Memory::owned) {
    free_buffer(storage->data, static_cast<size_t>(storage->bytes.word()));
  }
  if (storage->deleter) {
    (*storage->deleter)(storage->data);
  }
  delete storage;
}

Storage Storage::placeholder(SymInt bytes, Device device) {
  if (is_known(bytes < 0)) [[unlikely]] {
    throw ValueError("a storage cannot have {} bytes", bytes);
  }
  auto impl = detail::Ref<StorageImpl>::adopt(new StorageImpl);
  impl->bytes = bytes;
  impl->device = device;
  return Storage(std::move(impl));
}

Storage Storage::allocate(int64_t bytes, Device device) {
  Storage storage = placeholder(bytes, device);
  storage.impl_->data =
      static_cast<std::byte*>(detail::allocate_buffer(static_cast<size_t>(bytes)));
  storage.impl_->memory = StorageImpl::Memory::owned;
  return storage;
}

Storage Storage::wrap(void* data, int64_t bytes, Deleter deleter, Device device) {
  if (data == nullptr && bytes > 0) {
    throw ValueError("argument 'data' is null, but should point to {} bytes", bytes);
  }
  Storage storage = placeholder(bytes, device);
  storage.impl_->data = static_cast<std::byte*>(data);
  storage.impl_->memory = StorageImpl::Memory::foreign;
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
  const Storage larger = allocate(bytes.guard());
  std::copy_n(data(), this->bytes(), larger.data());
  std::swap(impl_->data, larger.impl_->data);
  std::swap(impl_->bytes, larger.impl_->bytes);
}

}  // namespace strata
