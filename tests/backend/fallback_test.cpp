#include <cstring>

#include "on_device.h"

namespace strata {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

using CpuFallback = OnTestDevice;

/// Runs `program` on CPU and on `device`, and wants the same elements and layouts.
template <class Program>
void expect_as_on_cpu(Device device, const Program& program) {
  const std::vector<Tensor> expected = program(Device());
  const std::vector<Tensor> actual = program(device);
  for (size_t i = 0; i < expected.size(); ++i) {
    SCOPED_TRACE(i);
    EXPECT_EQ(actual[i].device(), device);
    EXPECT_EQ(to_string(actual[i].spec()), to_string(expected[i].spec()));
    EXPECT_THAT(host(actual[i]), IsClose(expected[i], Tolerance{}));
  }
}

std::vector<Tensor> awkward_calls(Device device) {
  const Tensor grid = arange(60, {DType::float32, device}).view({6, 10});
  const Tensor column = grid.select(1, 2);
  clamp_(column, 10, 40);
  clamp_(grid.slice(0, 3), grid.slice(0, 2, 5).slice(1, 0, 1) + 15, Tensor());
  const Tensor flat = grid.view({60});
  add_out(flat.slice(0, 21, 41), flat.slice(0, 20, 40), flat.slice(0, 35, 55));
  const Tensor expanded = zeros({3, 1}, device).expand({3, 4});
  fill_(expanded, tensor(4.0, device));
  const Tensor grown = resize_(tensor({1.0, 2.0}, device), {2, 3});
  grown.view({6}).slice(0, 2).zero_();
  return {grid,
          column,
          expanded,
          grown,
          tanh(grid.t()),
          exp(unfold(flat, 0, 5, 2) / 60),
          cat(grid.split(4, 1), 1),
          nonzero(gt(grid, 50)),
          std::get<1>(sort(grid.slice(1, 1, 9, 3), 0)),
          as_strided_scatter(flat.slice(0, 30), ones({2}, device), {2}, {3}, 31),
          exp(zeros({0, 3}, device)),
          exp(flat.slice(0, 60))};
}

TEST_F(CpuFallback, GivesWhatTheCpuDoes) {
  expect_as_on_cpu(gpu, awkward_calls);
  expect_as_on_cpu(peer, awkward_calls);
}

TEST_F(CpuFallback, ServesABackendWithNoRuntime) {
  struct Plain final : DeviceAllocator {
    void* allocate(size_t bytes, Device /*device*/) override {
      return ::operator new(bytes, std::align_val_t{storage_alignment});
    }
    void free(void* buffer, size_t /*bytes*/, Device /*device*/) noexcept override {
      ::operator delete(buffer, std::align_val_t{storage_alignment});
    }
    void copy(void* to, const void* from, size_t bytes, Device /*device*/) override {
      std::memcpy(to, from, bytes);
      ++copies;
    }
    int copies = 0;
  };
  const Device bare(claim_key("bare", KeyPlace::backend));
  Library lib("aten", Library::Kind::implementation);
  lib.fallback(bare.key(), cpu_fallback);
  expect_as_on_cpu(bare, awkward_calls);

  const auto allocator = std::make_shared<Plain>();
  set_allocator(bare.key(), allocator);
  expect_as_on_cpu(bare, awkward_calls);
  set_allocator(bare.key(), nullptr);
  EXPECT_GT(allocator->copies, 0);
}

TEST_F(CpuFallback, KeepsTheViewsAndResizesOfAUsersOperator) {
  Library lib("seam_fallback");
  const Op second =
      lib.define("second(Tensor(a) x) -> Tensor(a)").kernel(Key::cpu, [](const Tensor& x) {
        return x.make_view({{}, {}, x.dtype(), x.storage_offset() + x.stride(0)});
      });
  const Op repeat_into = lib.define("repeat_into(Tensor x, Tensor(a!) out) -> Tensor(a!)")
                             .kernel(Key::cpu, [](const Tensor& x, const Tensor& out) {
                               return resize_(out, {3, x.size(0)}).copy_(x);
                             });
  const Tensor x = arange(100, {DType::float32, gpu});
  const auto view = second.call({x.slice(0, 40, 60, 3)})[0].as<Tensor>();
  EXPECT_TRUE(view.shares_storage(x));
  EXPECT_THAT(host(view), HasValues(43));

  for (const Tensor& out : {empty({0}, gpu), zeros({50}, gpu).slice(0, 48)}) {
    EXPECT_TRUE(repeat_into.call({x.slice(0, 1, 3), out})[0].as<Tensor>().is_same(out));
    EXPECT_THAT(host(out), HasValues({{1, 2}, {1, 2}, {1, 2}}));
  }
}

TEST_F(CpuFallback, CopiesOnlyTheViewOfALargeStorage) {
  const Tensor large = ones({8, 100'000}, gpu);
  for (const Tensor& small : {large[5].slice(0, 70, 78), large.select(1, 99)}) {
    const TestDeviceStats before = test_device_stats();
    clamp_(small, 2, 3);
    EXPECT_EQ(test_device_stats().bytes_to_host - before.bytes_to_host, 32);
    EXPECT_EQ(test_device_stats().bytes_to_device - before.bytes_to_device, 32);
  }
  EXPECT_EQ(large.sum().item<float>(), 800'016);
}

TEST_F(CpuFallback, LeavesTheGapsToOtherStreams) {
  const Tensor grid = zeros({8, 2}, gpu);
  const Stream side(gpu);
  side.wait_stream(current_stream(gpu));
  clamp_(grid.select(1, 0), 1, 1);  // Its write is still held back.
  {
    const StreamScope scope(side);
    grid.select(1, 1).fill_(2);
  }
  side.synchronize();
  EXPECT_THAT(host(grid.sum(0)), HasValues({8, 16}));
}

TEST_F(CpuFallback, WaitsOnceAndForTheCurrentStreamAlone) {
  const Tensor pending = ones({2}, gpu);
  const StreamScope scope{Stream(gpu)};
  const Tensor a = full({2}, 3.0, gpu);
  Tensor larger;
  EXPECT_EQ(waits_in([&] { larger = maximum(a, a * 2); }), 1);
  EXPECT_THAT(host(larger), HasValues({6, 6}));
  EXPECT_FALSE(default_stream(gpu).query());
  EXPECT_EQ(waits_in([&] { (void)arange(4, gpu); }), 0);
}

TEST_F(CpuFallback, AnErrorLeavesTheArgumentsAlone) {
  const Tensor x = ones({2}, gpu);
  EXPECT_THROW(index_put_(x, {tensor({0, 5}, gpu)}, zeros({2}, gpu)), IndexError);
  EXPECT_THAT(host(x), HasValues({1, 1}));
}

TEST_F(CpuFallback, TellsCountersWhatFellBack) {
  const Tensor x = ones({2}, gpu);
  const FallbackCounter outer;
  (void)tanh(x);
  {
    const FallbackCounter inner;
    (void)host(zeros_like(x) + x.clone().to(DType::float64));
    (void)x[0].item();
    EXPECT_THAT(inner.counts(), IsEmpty());
    (void)exp(tanh(x));
    EXPECT_THAT(inner.counts(), ElementsAre(Pair("aten::exp", 1), Pair("aten::tanh", 1)));
  }
  EXPECT_THAT(outer.counts(), ElementsAre(Pair("aten::exp", 1), Pair("aten::tanh", 2)));
}

}  // namespace
}  // namespace strata
