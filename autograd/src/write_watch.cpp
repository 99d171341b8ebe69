#include "write_watch.h"

#include <strata/core/detail/mutex.h>

#include <mutex>
#include <unordered_map>

namespace strata::autograd {

struct WriteWatch::Life {
  /// Null once it has been freed. The other two then say how it ended.
  const detail::StorageImpl* storage = nullptr;
  uint64_t last_version = 0;
  const char* last_writer = nullptr;
};

namespace {

/// One for the process, so that a weight gets one callback however often it is saved.
struct WatchedStorages {
  detail::Mutex mutex;
  std::unordered_map<const detail::StorageImpl*, std::shared_ptr<WriteWatch::Life>> lives;
};

WatchedStorages& watched_storages() {
  static WatchedStorages& all =
      *new WatchedStorages;  // Never destroyed: static tensors outlive it.
  return all;
}

void end_life(const detail::StorageImpl* storage) {
  auto& [mutex, lives] = watched_storages();
  const std::scoped_lock lock(mutex);
  if (const auto entry = lives.extract(storage)) {
    *entry.mapped() = {.last_version = storage->version, .last_writer = storage->last_writer};
  }
}

}  // namespace

WriteWatch::WriteWatch(const Storage& storage) : version_(storage.version()) {
  auto& [mutex, lives] = watched_storages();
  const std::scoped_lock lock(mutex);
  const detail::StorageImpl* const impl = storage.impl();
  auto found = lives.find(impl);
  if (found == lives.end()) {
    storage.on_release([impl] { end_life(impl); });
    found = lives.emplace(impl, std::make_shared<Life>(Life{.storage = impl})).first;
  }
  life_ = found->second;
}

const char* WriteWatch::writer() const {
  const std::scoped_lock lock(watched_storages().mutex);
  if (const detail::StorageImpl* const storage = life_->storage) {
    return storage->version != version_ ? storage->last_writer.load() : nullptr;
  }
  return life_->last_version != version_ ? life_->last_writer : nullptr;
}

bool WriteWatch::watches(const Storage& storage) const {
  const std::scoped_lock lock(watched_storages().mutex);
  return life_->storage == storage.impl();
}

}  // namespace strata::autograd
