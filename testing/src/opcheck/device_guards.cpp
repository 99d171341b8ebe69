#include "device_guards.h"

#include <strata/core/device_runtime.h>
#include <strata/dispatch/key_scope.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>

#include <algorithm>
#include <mutex>

namespace strata::opchecking {

class DeviceGuards::Allocator final : public DeviceAllocator {
 public:
  /// A backend's own allocator may know its buffers only by where they start.
  Allocator(Key backend, uint8_t poison)
      : inner_(get_allocator(backend)),
        front_(find_runtime(backend) != nullptr ? margin : 0),
        poison_(poison) {}

  void* allocate(size_t bytes, Device device) override {
    auto* const start = static_cast<std::byte*>(inner_->allocate(padded(bytes), device));
    if (start == nullptr) {
      return nullptr;
    }
    const Buffer buffer{.start = start, .bytes = bytes, .device = device};
    // The backend's `copy_` may allocate too.
    if (!std::exchange(is_copying_, true)) {
      const CleanStateScope clean;
      const Tensor whole = tensor_over(buffer);
      whole.copy_(full(whole.sym_sizes(), poison_, DType::uint8));
      const std::scoped_lock lock(mutex_);
      watched_.push_back(buffer);
      is_copying_ = false;
    }
    return start + front_;
  }

  void free(void* data, size_t bytes, Device device) noexcept override {
    std::byte* const start = static_cast<std::byte*>(data) - front_;
    const std::scoped_lock lock(mutex_);
    if (const auto found = std::ranges::find(watched_, start, &Buffer::start);
        found != watched_.end()) {
      found->is_freed = true;  // Its margins have yet to be read.
    } else {
      inner_->free(start, padded(bytes), device);
    }
  }

  void copy(void* to, const void* from, size_t bytes, Device device) override {
    inner_->copy(to, from, bytes, device);
  }

  void record_stream(void* data, Device device, Stream stream) override {
    inner_->record_stream(static_cast<std::byte*>(data) - front_, device, stream);
  }

  [[nodiscard]] std::optional<MemoryFault> find_fault() {
    is_copying_ = true;
    for (const Buffer& buffer : watched_) {
      synchronize(buffer.device);
      const std::vector<uint8_t> all = tensor_over(buffer).to_vector<uint8_t>();
      for (size_t i = 0; i < all.size(); ++i) {
        i += i == front_ ? buffer.bytes : 0;
        if (all[i] != poison_) {
          return MemoryFault{.buffer = buffer.start + front_,
                             .bytes = static_cast<int64_t>(buffer.bytes),
                             .offset = static_cast<int64_t>(i - front_),
                             .is_write = true};
        }
      }
    }
    return std::nullopt;
  }

  void stop_watching() noexcept {
    const std::scoped_lock lock(mutex_);
    for (const Buffer& buffer : std::exchange(watched_, {})) {
      if (buffer.is_freed) {
        inner_->free(buffer.start, padded(buffer.bytes), buffer.device);
      }
    }
    is_copying_ = true;  // A storage that grows later is not poisoned.
  }

 private:
  struct Buffer {
    std::byte* start;
    size_t bytes;
    Device device;
    bool is_freed = false;
  };

  static constexpr size_t margin = 1024;

  [[nodiscard]] size_t padded(size_t bytes) const { return front_ + bytes + margin; }

  [[nodiscard]] Tensor tensor_over(const Buffer& buffer) const {
    const auto bytes = static_cast<int64_t>(padded(buffer.bytes));
    return {{{bytes}, DType::uint8}, Storage::wrap(buffer.start, bytes, {}, buffer.device)};
  }

  std::shared_ptr<DeviceAllocator> inner_;
  size_t front_;
  uint8_t poison_;
  bool is_copying_ = false;
  std::mutex mutex_;
  std::vector<Buffer> watched_;
};

DeviceGuards::DeviceGuards(const std::vector<Device>& devices, uint8_t poison) {
  KeySet guarded;
  for (const Device device : devices) {
    const Key backend = device.key();
    if (!guarded.has(backend) && get_allocator(backend)) {
      scopes_.emplace_front(backend,
                            allocators_.emplace_back(std::make_shared<Allocator>(backend, poison)));
    }
    guarded |= backend;
  }
}

DeviceGuards::~DeviceGuards() { std::ranges::for_each(allocators_, &Allocator::stop_watching); }

std::optional<MemoryFault> DeviceGuards::find_fault() const {
  for (const auto& allocator : allocators_) {
    if (const std::optional<MemoryFault> fault = allocator->find_fault()) {
      return fault;
    }
  }
  return std::nullopt;
}

}  // namespace strata::opchecking
