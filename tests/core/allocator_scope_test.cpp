#include <strata/core/allocator_scope.h>
#include <strata/core/device_memory.h>
#include <strata/runtime.h>

#include <cstring>
#include <thread>

#include "support.h"

namespace strata {
namespace {

struct TallyingAllocator final : DeviceAllocator {
  void* allocate(size_t bytes, Device /*device*/) override {
    in_use += bytes;
    return ::operator new(bytes, std::align_val_t{storage_alignment});
  }
  void free(void* buffer, size_t bytes, Device /*device*/) noexcept override {
    in_use -= bytes;
    ::operator delete(buffer, std::align_val_t{storage_alignment});
  }
  void copy(void* to, const void* from, size_t bytes, Device /*device*/) override {
    std::memcpy(to, from, bytes);
  }

  size_t in_use = 0;
};

Tensor three_floats() { return Tensor::allocate({{3}, DType::float32}); }

TEST(AllocatorScope, ServesThisThreadAloneEvenIfItHasSpareTensors) {
  (void)three_floats();
  const auto allocator = std::make_shared<TallyingAllocator>();
  Tensor inside;
  Tensor elsewhere;
  {
    const AllocatorScope scope(Key::cpu, allocator);
    inside = three_floats();
    std::thread([&] { elsewhere = three_floats(); }).join();
    elsewhere = {};
    const Tensor second = three_floats();
    EXPECT_EQ(allocator->in_use, 24);
  }
  const Tensor after = three_floats();
  EXPECT_EQ(allocator->in_use, 12);
  EXPECT_FALSE(is_pinned(inside));
  inside.storage().grow(40);
  EXPECT_EQ(allocator->in_use, 40);
  inside = {};
  EXPECT_EQ(allocator->in_use, 0);
}

TEST(AllocatorScope, NestsAndNeedsAnAllocator) {
  const auto outer = std::make_shared<TallyingAllocator>();
  const auto inner = std::make_shared<TallyingAllocator>();
  const AllocatorScope first(Key::cpu, outer);
  Tensors tensors;
  {
    const AllocatorScope second(Key::cpu, inner);
    tensors.push_back(three_floats());
  }
  tensors.push_back(three_floats());
  EXPECT_EQ(outer->in_use, 12);
  EXPECT_EQ(inner->in_use, 12);
  EXPECT_THAT([] { const AllocatorScope none(Key::cpu, nullptr); }, Fails<ValueError>("null"));
}

}  // namespace
}  // namespace strata
