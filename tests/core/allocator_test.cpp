#include <gmock/gmock.h>
#include <strata/core/allocator.h>
#include <strata/core/detail/sanitizers.h>
#include <strata/core/storage.h>

#include <algorithm>
#include <vector>

// Storage that is never written takes no real memory, so these sizes cost nothing.
namespace strata {
namespace {

constexpr size_t mebibyte = 1 << 20;

class AllocatorCache : public ::testing::Test {
 protected:
  AllocatorCache() { set_memory_cache_limit(set_memory_cache_limit(0)); }

  static Storage take(size_t bytes) { return Storage::allocate(static_cast<int64_t>(bytes)); }

  /// What the cache holds of `bytes` that were freed. AddressSanitizer must see every free.
  static size_t kept(size_t bytes) { return detail::has_address_sanitizer ? 0 : bytes; }
};

TEST_F(AllocatorCache, StaysInProportionToAGrowingBuffer) {
  Storage rows;
  size_t most = 0;
  for (size_t bytes = mebibyte; bytes <= 64 * mebibyte; bytes += mebibyte) {
    rows = take(bytes);
    most = std::max(most, memory_stats().bytes_in_use + memory_stats().bytes_cached);
  }
  EXPECT_LE(most, (2 * 128 + 32) * mebibyte);
}

TEST_F(AllocatorCache, KeepsWhatALoopReuses) {
  for (int step = 0; step < 100; ++step) {
    for (const size_t size : {16, 8, 4, 2}) {
      const std::vector<Storage> layer = {take(size * mebibyte), take(size * mebibyte)};
    }
    ASSERT_EQ(memory_stats().bytes_cached, kept(60 * mebibyte));
  }
}

TEST_F(AllocatorCache, GivesBackWhatIsNoLongerUsed) {
  (void)take(32 * mebibyte);
  EXPECT_EQ(memory_stats().bytes_cached, kept(32 * mebibyte));
  for (int step = 0; step < 2000; ++step) {
    (void)take(mebibyte);
  }
  EXPECT_EQ(memory_stats().bytes_cached, kept(mebibyte));
}

TEST_F(AllocatorCache, RemembersThePeakUntilItIsReset) {
  reset_peak_memory();
  const size_t before = memory_stats().bytes_in_use;
  (void)take(4 * mebibyte);
  const Storage held = take(mebibyte);
  EXPECT_EQ(memory_stats().peak_bytes_in_use, before + (4 * mebibyte));
  reset_peak_memory();
  EXPECT_EQ(memory_stats().peak_bytes_in_use, before + mebibyte);
}

TEST(SmallStorage, IsAlignedAndKeepsItsBytesAsItGrows) {
  for (const int64_t bytes : {1, 56, 57, 2048, 2049}) {
    int releases = 0;
    {
      const Storage storage = Storage::allocate(bytes);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(storage.data()) % storage_alignment, 0);
      std::fill_n(storage.data(), bytes, std::byte{7});
      storage.on_release([&] { ++releases; });
      storage.grow(bytes + 1);
      storage.grow(5000);
      const Storage neighbour = Storage::allocate(bytes);
      std::fill_n(neighbour.data(), bytes, std::byte{9});
      EXPECT_EQ(std::count(storage.data(), storage.data() + bytes, std::byte{7}), bytes);
    }
    EXPECT_EQ(releases, 1);
  }
}

}  // namespace
}  // namespace strata
