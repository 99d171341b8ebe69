#include "allocator.h"

#include <c10/core/CPUAllocator.h>
#include <strata/core/detail/mutex.h>

#include <mutex>
#include <unordered_map>
#include <utility>

namespace strata::bridge {
namespace {

thread_local bool is_sharing = false;

// Blocks are looked up by address, since libtorch frees its raw buffers with nothing else in hand.
class StorageAllocator final : public c10::Allocator {
 public:
  /// Never destroyed, since an extension's static tensors may be freed last of all.
  static StorageAllocator& instance() {
    static StorageAllocator& allocator = *new StorageAllocator;
    return allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    if (!is_sharing || bytes == 0) {
      return own_.allocate(bytes);
    }
    Storage storage = Storage::allocate(static_cast<int64_t>(bytes));
    void* const data = storage.borrowed_data();
    const std::scoped_lock lock(mutex_);
    blocks_.emplace(data, std::move(storage));
    return {data, data, release, c10::kCPU};
  }

  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return release; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  [[nodiscard]] Storage find(void* data) {
    const std::scoped_lock lock(mutex_);
    const auto found = blocks_.find(data);
    return found != blocks_.end() ? found->second : Storage();
  }

 private:
  StorageAllocator() { c10::SetCPUAllocator(this, UINT8_MAX); }

  static void release(void* data) {
    StorageAllocator& self = instance();
    std::unique_lock lock(self.mutex_);
    const auto block = self.blocks_.extract(data);
    lock.unlock();
    if (block.empty()) {
      self.own_.raw_deallocate(data);
    }
  }

  c10::Allocator& own_ = *c10::GetCPUAllocator();
  detail::Mutex mutex_;
  std::unordered_map<void*, Storage> blocks_;
};

}  // namespace

c10::Allocator& shared_allocator() { return StorageAllocator::instance(); }

SharedAllocation::SharedAllocation() : was_sharing_(std::exchange(is_sharing, true)) {
  (void)shared_allocator();
}

SharedAllocation::~SharedAllocation() { is_sharing = was_sharing_; }

Storage storage_behind(const c10::DataPtr& data) {
  StorageAllocator& allocator = StorageAllocator::instance();
  return data.get_deleter() == allocator.raw_deleter() ? allocator.find(data.get()) : Storage();
}

}  // namespace strata::bridge
