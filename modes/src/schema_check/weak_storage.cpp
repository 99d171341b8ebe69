#include "schema_check/weak_storage.h"

#include <strata/core/detail/mutex.h>

#include <memory>
#include <mutex>
#include <unordered_map>

namespace strata {
namespace {

/// One for the process, so that a static storage is hooked once, however many checkers meet it.
struct NamedStorages {
  detail::Mutex mutex;
  std::unordered_map<const detail::StorageImpl*, uint64_t> serials;
  uint64_t last_serial = 0;
};

NamedStorages& named_storages() {
  static NamedStorages& all = *new NamedStorages;  // Never destroyed: static tensors outlive it.
  return all;
}

/// Not `on_release`, whose callback runs after a deleter has freed the memory.
std::unique_ptr<Deleter> forgetting_deleter(const detail::StorageImpl* storage) {
  return std::make_unique<Deleter>(
      [storage, earlier = storage->deleter ? *storage->deleter : Deleter()](void* data) {
        {
          const std::scoped_lock lock(named_storages().mutex);
          named_storages().serials.erase(storage);
        }
        if (earlier) {
          earlier(data);
        }
      });
}

}  // namespace

WeakStorage::WeakStorage(const Storage& storage)
    : impl_(storage.impl()), data_(storage.borrowed_data()) {
  std::unique_ptr<Deleter> deleter;  // Declared first, so the old one dies outside the lock.
  NamedStorages& named = named_storages();
  const std::scoped_lock lock(named.mutex);
  auto found = named.serials.find(impl_);
  if (found == named.serials.end()) {
    deleter = forgetting_deleter(impl_);
    found = named.serials.emplace(impl_, ++named.last_serial).first;
    std::swap(storage.impl()->deleter, deleter);
  }
  serial_ = found->second;
}

bool WeakStorage::has_its_memory() const {
  NamedStorages& named = named_storages();
  const std::scoped_lock lock(named.mutex);
  const auto found = named.serials.find(impl_);
  return found != named.serials.end() && found->second == serial_ && impl_->data == data_;
}

}  // namespace strata
