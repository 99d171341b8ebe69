#include <dlpack/dlpack.h>
#include <strata/core/allocator.h>
#include <strata/core/allocator_scope.h>
#include <strata/io/dlpack.h>

#include <cstring>

#include "files.h"

namespace strata {
namespace {

using ::testing::ElementsAre;

/// Another library's float32[2, 3], which counts the calls of its deleter.
struct Dlpack : ::testing::Test {
  std::array<float, 7> memory = {0, 1, 2, 3, 4, 5, 6};
  std::array<int64_t, 2> shape = {2, 3};
  std::array<int64_t, 2> strides = {1, 2};
  int deletions = 0;
  DLManagedTensor managed{
      {memory.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 0},
      &deletions,
      [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  DLTensor& view = managed.dl_tensor;

  [[nodiscard]] auto importing() {
    return [this] { return from_dlpack(&managed); };
  }
};

TEST_F(Dlpack, SharesEveryDtypeAndLayoutBothWays) {
  for (const auto& [name, value] : awkward_tensors()) {
    for (const Tensor& back :
         {from_dlpack(to_dlpack(value)), from_dlpack(to_dlpack_versioned(value))}) {
      EXPECT_EQ(fingerprint({{name, back}}), fingerprint({{name, value}}));
      EXPECT_EQ(back.raw_data(), value.raw_data());
      EXPECT_FALSE(back.requires_grad());
    }
  }
}

TEST_F(Dlpack, FreesLentMemoryToTheAllocatorThatItCameFrom) {
  struct Lender final : DeviceAllocator {
    void* allocate(size_t /*bytes*/, Device /*device*/) override { return block.data(); }
    void free(void* buffer, size_t bytes, Device /*device*/) noexcept override {
      ++frees;
      freed = {buffer, bytes};
    }
    void copy(void* to, const void* from, size_t bytes, Device /*device*/) override {
      std::memcpy(to, from, bytes);
    }

    alignas(storage_alignment) std::array<float, 3> block = {1, 2, 3};
    int frees = 0;
    std::pair<void*, size_t> freed;
  };
  const auto lender = std::make_shared<Lender>();
  DLManagedTensor* const lent = [&] {
    const AllocatorScope scope(Key::cpu, lender);
    return to_dlpack(Tensor::allocate({{3}, DType::float32}));
  }();
  EXPECT_EQ(lent->dl_tensor.data, lender->block.data());
  EXPECT_EQ(lender->frees, 0);
  lent->deleter(lent);
  EXPECT_EQ(lender->frees, 1);
  EXPECT_EQ(lender->freed.first, lender->block.data());
  EXPECT_EQ(lender->freed.second, sizeof(lender->block));
}

TEST_F(Dlpack, DescribesATensorAsTheStandardSays) {
  const Tensor grid = arange(12).view({3, 4});
  DLManagedTensor* const lent = to_dlpack(grid.t().narrow(0, 1, 2));
  const DLTensor& described = lent->dl_tensor;
  EXPECT_EQ(static_cast<std::byte*>(described.data) + described.byte_offset, grid.raw_data() + 8);
  EXPECT_EQ(described.device.device_type, kDLCPU);
  EXPECT_THAT(std::vector(described.shape, described.shape + described.ndim), ElementsAre(2, 3));
  EXPECT_THAT(std::vector(described.strides, described.strides + 2), ElementsAre(1, 4));
  lent->deleter(lent);

  std::vector<std::string> types;
  for (const DType dtype : all_dtypes) {
    DLManagedTensor* const typed = to_dlpack(grid.to(dtype));
    const auto [code, bits, lanes] = typed->dl_tensor.dtype;
    types.push_back(fmt::format("{}:{}x{}", code, bits, lanes));
    typed->deleter(typed);
  }
  EXPECT_THAT(types, ElementsAre("6:8x1", "1:8x1", "0:8x1", "0:16x1", "0:32x1", "0:64x1", "2:16x1",
                                 "4:16x1", "2:32x1", "2:64x1", "5:64x1", "5:128x1"));
}

TEST_F(Dlpack, KeepsLentMemoryAliveAndInPlace) {
  const size_t before = memory_stats().bytes_in_use;
  Tensor value = ones({4096});
  DLManagedTensor* const lent = to_dlpack(value);
  EXPECT_THAT([&] { value.storage().grow(1 << 20); }, Fails<ValueError>("cannot grow"));
  value = Tensor();
  EXPECT_EQ(memory_stats().bytes_in_use, before + 16384);
  lent->deleter(lent);
  EXPECT_EQ(memory_stats().bytes_in_use, before);
}

TEST_F(Dlpack, CallsTheDeleterOnceTheLastViewIsGone) {
  Tensor row = from_dlpack(&managed)[1];
  row.fill_(9);
  EXPECT_THAT(memory, ElementsAre(0, 1, 2, 9, 9, 9, 6));
  EXPECT_EQ(deletions, 0);
  row = Tensor();
  EXPECT_EQ(deletions, 1);
}

TEST_F(Dlpack, FollowsStridesAndTheByteOffset) {
  managed.deleter = nullptr;
  view.strides = strides.data();
  view.byte_offset = 4;
  EXPECT_THAT(from_dlpack(&managed), HasValues({{1.0, 3.0, 5.0}, {2.0, 4.0, 6.0}}));
  shape[0] = 1;
  strides[0] = -7;  // Never stepped along.
  EXPECT_THAT(from_dlpack(&managed), HasValues({{1.0, 3.0, 5.0}}));
  shape[0] = 0;
  view.data = nullptr;
  EXPECT_EQ(from_dlpack(&managed).sizes(), Dims({0, 3}));
}

TEST_F(Dlpack, LeavesWhatItRefusesToTheCaller) {
  const DLTensor good = view;
  view.device.device_type = kDLCUDA;
  EXPECT_THAT(importing(), Fails<ValueError>("device of type 2"));
  (view = good).dtype.lanes = 4;
  EXPECT_THAT(importing(), Fails<TypeError>("4 lanes"));
  (view = good).dtype = {kDLComplex, 32, 1};
  EXPECT_THAT(importing(), Fails<TypeError>("complex32"));
  (view = good).byte_offset = 1;
  EXPECT_THAT(importing(), Fails<ValueError>("not aligned"));
  (view = good).data = nullptr;
  EXPECT_THAT(importing(), Fails<ValueError>("null"));
  (view = good).ndim = -1;
  EXPECT_THAT(importing(), Fails<ValueError>("the rank is -1"));
  (view = good).strides = strides.data();
  strides[1] = -1;
  EXPECT_THAT(importing(), Fails<ValueError>("dimension 1 has stride -1"));
  EXPECT_EQ(deletions, 0);
}

TEST_F(Dlpack, RefusesAnotherVersionAndReadOnlyData) {
  /// The start of a DLManagedTensorVersioned, which an older header lacks.
  struct Start {
    uint32_t major;
    uint32_t minor;
    void* context;
    void* deleter;
    uint64_t flags;
  };
  DLManagedTensorVersioned* const lent = to_dlpack_versioned(ones({2}));
  Start& start = *reinterpret_cast<Start*>(lent);
  EXPECT_EQ(std::exchange(start.major, 2), 1);
  EXPECT_THAT([&] { return from_dlpack(lent); }, Fails<ValueError>("version 2.0"));
  start.major = 1;
  EXPECT_EQ(std::exchange(start.flags, 1), 0);
  EXPECT_THAT([&] { return from_dlpack(lent); }, Fails<ValueError>("read-only"));
  start.flags = 0;
  EXPECT_THAT(from_dlpack(lent), HasValues({1.0, 1.0}));
}

}  // namespace
}  // namespace strata
