#include <unistd.h>

#include <array>
#include <cerrno>
#include <thread>

#include "on_device.h"

namespace strata {
namespace {

using DeviceCache = OnTestDevice;
using Pinned = OnTestDevice;

constexpr int64_t mebibyte = 1 << 20;

Tensor device_bytes(int64_t count, Device device) { return empty({count}, {DType::uint8, device}); }

/// A side stream reads a tensor, which is then freed, and the default stream makes another.
Tensor read_while_freed(Device gpu, bool records) {
  const Stream side(gpu);
  Tensor x = full({4}, 1.0, gpu);
  side.wait_stream(current_stream(gpu));
  const Tensor y = [&] {
    const StreamScope scope(side);
    return x + 1;
  }();
  if (records) {
    record_stream(x, side);
  }
  x = {};
  const Tensor next = full({4}, 100.0, gpu);
  current_stream(gpu).synchronize();
  side.synchronize();
  return host(y);
}

TEST_F(DeviceCache, TheHostCannotReadItsMemory) {
  // The system reports the fault of a read that it is asked to make.
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Tensor x = ones({4}, gpu);
  const auto written = write(ends[1], x.raw_data(), 4);
  EXPECT_EQ(errno, EFAULT);
  EXPECT_EQ(written, -1);
  std::ranges::for_each(ends, close);
}

TEST_F(DeviceCache, AMissingRecordStreamGivesAWrongResult) {
  EXPECT_THAT(read_while_freed(gpu, false), HasValues({101, 101, 101, 101}));
}

TEST_F(DeviceCache, RecordStreamKeepsABlockForTheOtherStream) {
  EXPECT_THAT(read_while_freed(gpu, true), HasValues({2, 2, 2, 2}));
}

TEST_F(DeviceCache, ABlockIsReusedAtOnceOnItsOwnStreamOnly) {
  const std::byte* const first = ones({100}, gpu).raw_data();
  EXPECT_EQ(waits_in([&] { EXPECT_EQ(ones({100}, gpu).raw_data(), first); }), 0);
  const StreamScope scope{Stream(gpu)};
  EXPECT_NE(ones({100}, gpu).raw_data(), first);
}

TEST_F(DeviceCache, ARecordedBlockComesBackWhenItsEventIsComplete) {
  const Stream side(gpu);
  Tensor x = device_bytes(12 * mebibyte, gpu);
  const std::byte* const address = x.raw_data();
  record_stream(x, side);
  x = {};
  const Tensor meanwhile = device_bytes(12 * mebibyte, gpu);
  EXPECT_NE(meanwhile.raw_data(), address);
  side.synchronize();
  EXPECT_EQ(device_bytes(12 * mebibyte, gpu).raw_data(), address);
}

TEST_F(DeviceCache, CutsSegmentsAndJoinsThemAgain) {
  const int64_t segments = rise_of(&TestDeviceStats::segments_allocated, [&] {
    std::vector<Tensor> parts(4);
    std::ranges::generate(parts, [&] { return device_bytes(5 * mebibyte, gpu); });
    for (const size_t i : {0, 2, 3, 1}) {
      parts[i] = {};
    }
    (void)device_bytes(20 * mebibyte, gpu);
  });
  EXPECT_EQ(segments, 1);
}

TEST_F(DeviceCache, CountsEachDevicesBytes) {
  reset_peak_memory(gpu);
  const Tensor kept = device_bytes(1000, gpu);
  (void)device_bytes(12 * mebibyte, gpu);
  EXPECT_EQ(memory_stats(gpu).bytes_in_use, 1024U);
  EXPECT_EQ(memory_stats(gpu).bytes_cached, (14 * mebibyte) - 1024);
  EXPECT_EQ(memory_stats(gpu).peak_bytes_in_use, (12 * mebibyte) + 1024);
  EXPECT_EQ(memory_stats(peer).bytes_cached, 0U);
  empty_cache(gpu);
  reset_peak_memory(gpu);
  EXPECT_EQ(memory_stats(gpu).bytes_cached, (2 * mebibyte) - 1024);
  EXPECT_EQ(memory_stats(gpu).peak_bytes_in_use, 1024U);
}

TEST_F(DeviceCache, EmptiesItselfBeforeItRunsOut) {
  const size_t before = set_test_device_capacity(30 * mebibyte);
  record_stream(device_bytes(12 * mebibyte, gpu), Stream(gpu));
  (void)device_bytes(14 * mebibyte, gpu);
  {
    const Tensor large = device_bytes(26 * mebibyte, gpu);
    // There is no room for the usual segment, but there is for the block.
    const Tensor rest = device_bytes(3 * mebibyte, gpu);
    EXPECT_THAT([&] { return device_bytes(2 * mebibyte, gpu); },
                Fails<OutOfMemoryError>("2097152 bytes on test:0"));
  }
  set_test_device_capacity(before);
}

TEST_F(DeviceCache, AStorageGrowsOnTheCurrentStream) {
  const Tensor x = tensor({1.0, 2.0}, gpu);
  const Stream side(gpu);
  {
    const StreamScope scope(side);
    EXPECT_EQ(waits_in([&] { resize_(x, {1000}); }), 0);
  }
  const Tensor next = tensor({7.0, 7.0}, gpu);  // It must not be given the old block yet.
  side.synchronize();
  EXPECT_THAT(host(x.slice(0, 0, 2)), HasValues({1, 2}));
}

TEST_F(DeviceCache, ServesManyThreads) {
  std::vector<std::thread> threads;
  for (int64_t id = 1; id <= 4; ++id) {
    threads.emplace_back([&, id] {
      const StreamScope scope{id % 2 == 0 ? Stream(gpu) : default_stream(gpu)};
      Tensor total = zeros({id * 300}, gpu);
      for (int step = 0; step < 50; ++step) {
        total = total + full({id * 300}, static_cast<double>(id), gpu);
      }
      EXPECT_THAT(host(total), IsClose(full({id * 300}, 50.0 * static_cast<double>(id))));
    });
  }
  std::ranges::for_each(threads, &std::thread::join);
}

TEST_F(Pinned, IsACopyThatItsViewsShare) {
  const Tensor plain = tensor({{1.0, 2.0}, {3.0, 4.0}}).t();
  const Tensor pinned = pin_memory(plain, gpu);
  EXPECT_THAT(pinned, IsClose(plain));
  EXPECT_EQ(pinned.strides(), plain.strides());
  EXPECT_TRUE(pinned.is_pinned() && pinned[0].is_pinned());
  EXPECT_FALSE(plain.is_pinned() || pinned.clone().is_pinned() || plain.to(gpu).is_pinned());
  EXPECT_TRUE(pinned.pin_memory().is_same(pinned));
  EXPECT_TRUE(zeros({0}).pin_memory().is_pinned());
  EXPECT_THAT(resize_(tensor({5.0}).pin_memory(), {5000})[0], HasValues(5));
  EXPECT_THAT([&] { return plain.to(gpu).pin_memory(); }, Fails<ValueError>("is on test:0"));
}

TEST_F(Pinned, IsLeftOutWhereNothingCouldUseIt) {
  const Tensor x = ones({2});
  EXPECT_TRUE(pin_memory(x, Device()).is_same(x));
  const auto f = [](const Tensor& a) { return (a.pin_memory() * 3).sum(); };
  EXPECT_THAT(trace(f, x)(x), HasValues(6));
  EXPECT_THAT(grad(f)(x), HasValues({3, 3}));
  f(x.requires_grad_()).backward();
  EXPECT_THAT(x.grad(), HasValues({3, 3}));
}

TEST_F(Pinned, IsNotReusedWhileACopyIsInFlight) {
  Tensor pinned = pin_memory(full({4}, 1.0), gpu);
  const std::byte* const address = pinned.raw_data();
  const Tensor x = pinned.to(gpu, true);
  pinned = {};
  pinned = pin_memory(full({4}, 9.0), gpu);
  EXPECT_NE(pinned.raw_data(), address);
  EXPECT_THAT(host(x), HasValues({1, 1, 1, 1}));
}

TEST_F(Pinned, IsReusedAtOnceAfterACopyThatBlocked) {
  const std::byte* address = nullptr;
  {
    const Tensor pinned = pin_memory(ones({4}), gpu);
    address = pinned.raw_data();
    (void)pinned.to(gpu);
  }
  EXPECT_EQ(pin_memory(ones({4}), gpu).raw_data(), address);
}

}  // namespace
}  // namespace strata
