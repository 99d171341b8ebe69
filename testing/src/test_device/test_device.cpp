#include <strata/backend/backend.h>
#include <strata/backend/cpu_fallback.h>
#include <strata/core/device_allocator.h>
#include <strata/dispatch/result_device.h>
#include <strata/kernels/copy.h>
#include <strata/testing/test_device.h>

#include <algorithm>
#include <cstring>

#include "runtime.h"

namespace strata {
namespace test_backend {
namespace {

/// Poisons each block that the caching allocator hands out, which may hold the very values that a
/// program is about to compute again.
class PoisoningAllocator final : public DeviceAllocator {
 public:
  PoisoningAllocator(Runtime& runtime, std::shared_ptr<DeviceAllocator> cache)
      : runtime_(runtime), cache_(std::move(cache)) {}

  void* allocate(size_t bytes, Device device) override {
    void* const buffer = cache_->allocate(bytes, device);
    if (buffer != nullptr) {
      const DeviceScope scope(device);
      const auto fill = [memory = runtime_.resolve(buffer, bytes, device), bytes] {
        std::memset(memory, poison, bytes);
      };
      // Work that is held back may still use the block.
      if (Queue& queue = runtime_.queue_of(current_stream(device)); queue.is_idle()) {
        fill();
      } else {
        queue.push(fill);
      }
    }
    return buffer;
  }
  void free(void* buffer, size_t bytes, Device device) noexcept override {
    cache_->free(buffer, bytes, device);
  }
  void copy(void* to, const void* from, size_t bytes, Device device) override {
    cache_->copy(to, from, bytes, device);
  }
  void record_stream(void* buffer, Device device, Stream stream) override {
    cache_->record_stream(buffer, device, stream);
  }
  void empty_cache(Device device) override { cache_->empty_cache(device); }
  MemoryStats memory_stats(Device device) override { return cache_->memory_stats(device); }
  void reset_peak_memory(Device device) override { cache_->reset_peak_memory(device); }

 private:
  Runtime& runtime_;
  std::shared_ptr<DeviceAllocator> cache_;
};

/// What the queue's thread is given for a call's tensors.
class LaunchArguments {
 public:
  explicit LaunchArguments(Runtime& runtime) : runtime_(runtime) {}

  Tensor operator()(const Tensor& tensor) {
    if (tensor.device().is_cpu()) {  // A number, which a launch takes by value.
      return copy_(Tensor::allocate(tensor.spec()), tensor);
    }
    auto found =
        std::ranges::find(storages_, tensor.storage(), &std::pair<Storage, Storage>::first);
    if (found == storages_.end()) {
      found = storages_.emplace(found, tensor.storage(), runtime_.resolve(tensor.storage()));
    }
    return {tensor.spec(), found->second};
  }

 private:
  Runtime& runtime_;
  std::vector<std::pair<Storage, Storage>> storages_;
};

/// The kernel of an operator with one result, which is new or is its first argument. The shape rule
/// checks the call now, and the CPU's loops do the work later, on the stream's thread.
Values enqueue_call(Runtime& runtime, const Op& op, Arguments args) {
  ShapeContext context(op);
  const auto spec = std::get<TensorSpec>(op.result_specs(context, args)[0]);
  const Device device = result_device(op, args);
  const bool is_in_place = op.schema().is_mutating();
  const Tensor out = is_in_place ? args[0].as<Tensor>() : Tensor::allocate(spec, device);
  LaunchArguments launch_arguments(runtime);
  const auto resolved = [&](const Tensor& tensor) { return launch_arguments(tensor); };
  runtime.launch(current_stream(device),
                 [op, is_in_place, operands = map_tensors(args, resolved), target = resolved(out)] {
                   const Values results = op.call(operands);
                   if (!is_in_place) {
                     copy_(target, results[0].as<Tensor>());
                   }
                 });
  return {out};
}

Key test_key() { return claim_key("test", KeyPlace::backend); }

Runtime& registered_runtime() {
  static Runtime& registered = []() -> Runtime& {
    const Key key = test_key();
    auto owned = std::make_unique<Runtime>();
    Runtime& runtime = *owned;
    Library lib = register_backend(key, std::move(owned));
    set_allocator(key, std::make_shared<PoisoningAllocator>(runtime, get_allocator(key)));
    for (const char* const name :
         {"add.Tensor",  "add.Scalar",  "add_.Tensor", "add_.Scalar", "sub.Tensor",
          "sub.Scalar",  "sub_.Tensor", "sub_.Scalar", "mul.Tensor",  "mul.Scalar",
          "mul_.Tensor", "mul_.Scalar", "div.Tensor",  "div.Scalar",  "div_.Tensor",
          "div_.Scalar", "relu",        "mm",          "addmm",       "fill_.Scalar"}) {
      lib.extend(name).kernel(key, [&runtime](const Op& op, Arguments args) {
        return enqueue_call(runtime, op, args);
      });
    }
    lib.fallback(key, cpu_fallback);
    std::move(lib).release();
    return runtime;
  }();
  return registered;
}

}  // namespace
}  // namespace test_backend

Device test_device(int index) {
  if (const int count = test_backend::registered_runtime().device_count();
      index < 0 || index >= count) {
    throw ValueError("test_device: argument 'index' is {}, but must be 0 or 1", index);
  }
  return Device(test_backend::test_key(), index);
}

TestDeviceStats test_device_stats() { return test_backend::registered_runtime().stats(); }

size_t set_test_device_capacity(size_t bytes) {
  return test_backend::registered_runtime().set_capacity(bytes);
}

}  // namespace strata
