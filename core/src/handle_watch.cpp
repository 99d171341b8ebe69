#include <strata/core/detail/handle_watch.h>
#include <strata/core/detail/mutex.h>

#include <atomic>
#include <mutex>
#include <unordered_map>

namespace strata::detail {

struct HandleWatch::Record {
  std::atomic<uint32_t> watchers{0};
  std::atomic<uint64_t> displacements{0};
};

namespace {

struct WatchedTensors {
  Mutex mutex;
  std::unordered_map<const TensorImpl*, HandleWatch::Record> records;
};

WatchedTensors& watched_tensors() {
  static WatchedTensors& all = *new WatchedTensors;  // Never destroyed: static tensors outlive it.
  return all;
}

constinit std::atomic<uint64_t> filled_slot_count{0};

}  // namespace

HandleWatch::HandleWatch(const Tensor& held) : tensor_(held.impl()) {
  auto& [mutex, records] = watched_tensors();
  const std::scoped_lock lock(mutex);
  record_ = &records[&tensor_];
  displacements_ = record_->displacements;
  had_other_holders_ = tensor_.use_count() > ++record_->watchers;
  tensor_.is_watched.store(true, std::memory_order_relaxed);
}

HandleWatch::~HandleWatch() {
  auto& [mutex, records] = watched_tensors();
  const std::scoped_lock lock(mutex);
  if (--record_->watchers == 0) {
    tensor_.is_watched.store(false, std::memory_order_relaxed);
    records.erase(&tensor_);
  }
}

bool HandleWatch::is_displaced() const {
  return record_->displacements.load(std::memory_order_relaxed) != displacements_ ||
         (had_other_holders_ &&
          tensor_.use_count() <= record_->watchers.load(std::memory_order_relaxed));
}

void HandleWatch::note_displacement(const TensorImpl& tensor) noexcept {
  // An operator assigns only to its own variables, and a capture's assignments are undone.
  if (thread_state.reading_since.load(std::memory_order_relaxed) != 0 ||
      thread_state.stores != nullptr) {
    return;
  }
  auto& [mutex, records] = watched_tensors();
  const std::scoped_lock lock(mutex);
  if (const auto found = records.find(&tensor); found != records.end()) {
    ++found->second.displacements;
  }
}

uint64_t HandleWatch::slots_filled() { return filled_slot_count.load(std::memory_order_relaxed); }

void HandleWatch::note_slot_filled() noexcept { ++filled_slot_count; }

}  // namespace strata::detail
