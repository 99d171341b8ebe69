#include <optional>
#include <thread>

#include "on_device.h"

namespace strata {
namespace {

using Streams = OnTestDevice;
using CurrentDevice = OnTestDevice;

/// Enqueues `2 * x` on `stream`.
Tensor doubled_on(Stream stream, const Tensor& x) {
  const StreamScope scope(stream);
  return x * 2;
}

TEST_F(Streams, KernelsReturnBeforeTheyRun) {
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}}, gpu);
  Tensor y;
  EXPECT_EQ(waits_in([&] { y = relu((mm(x, x.t()) * 2) - full({2}, 20.0, gpu)).clone(); }), 0);
  EXPECT_FALSE(current_stream(gpu).query());
  synchronize(gpu);
  EXPECT_TRUE(current_stream(gpu).query());
  EXPECT_THAT(host(y), HasValues({{0, 2}, {2, 30}}));
  EXPECT_EQ(waits_in([&] { EXPECT_EQ(y[1][1].item<float>(), 30); }), 1);
}

TEST_F(Streams, AMissingWaitGivesAWrongResult) {
  const Tensor x = tensor({1.0, 2.0}, gpu);
  const Tensor y = doubled_on(Stream(gpu), x);
  const Tensor z = y + 1;
  synchronize(gpu);
  EXPECT_TRUE(is_poisoned(host(z)));
}

TEST_F(Streams, WaitStreamOrdersTwoStreamsWithoutBlockingTheHost) {
  const Tensor x = tensor({1.0, 2.0}, gpu) + 0;
  const Stream side(gpu);
  Tensor y;
  Tensor z;
  EXPECT_EQ(waits_in([&] {
              side.wait_stream(current_stream(gpu));
              y = doubled_on(side, x);
              current_stream(gpu).wait_stream(side);
              z = y + 1;
            }),
            0);
  EXPECT_THAT(host(z), HasValues({3, 5}));
}

TEST_F(Streams, AWaitCoversTheWorkBeforeTheRecordAndNoMore) {
  const Tensor x = tensor({1.0, 2.0}, gpu);
  const Stream side(gpu);
  const Tensor before = doubled_on(side, x);
  Event event;
  event.record(side);
  current_stream(gpu).wait_event(event);
  (void)doubled_on(side, x);
  event.record(side);
  EXPECT_THAT(host(before), HasValues({2, 4}));
  EXPECT_FALSE(event.query());
  event.synchronize();
  EXPECT_TRUE(event.query());
}

TEST_F(Streams, ALoopThatPollsEnds) {
  const Tensor out = zeros({1}).pin_memory();
  out.copy_(ones({1}, gpu), true);
  Event done;
  done.record(current_stream(gpu));
  while (!done.query()) {
    std::this_thread::yield();
  }
  EXPECT_THAT(out, HasValues({1}));
}

TEST_F(Streams, EventsKeepTimeIfAsked) {
  for (const Device device : {gpu, Device()}) {
    Event start(true);
    Event end(true);
    EXPECT_THAT([&] { return start.elapsed_time(end); }, Fails<ValueError>("not been recorded"));
    start.record(current_stream(device));
    start.synchronize();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    end.record(current_stream(device));
    EXPECT_GE(start.elapsed_time(end), 5);
    end.record(current_stream(peer));
    EXPECT_THAT([&] { return start.elapsed_time(end); }, Fails<ValueError>("share no clock"));
    EXPECT_THAT([&] { return start.elapsed_time(Event()); }, Fails<ValueError>("Event(true)"));
  }
}

TEST_F(Streams, ScopesNestAndBelongToTheirThreadAndDevice) {
  const Stream first(gpu);
  const Stream second(peer);
  EXPECT_NE(first, Stream(gpu));
  {
    std::optional<StreamScope> outer(first);
    const StreamScope inner(second);
    EXPECT_EQ(current_stream(gpu), first);
    EXPECT_EQ(current_stream(peer), second);
    EXPECT_EQ(current_device(gpu.key()), peer);
    std::thread([&] {
      EXPECT_EQ(current_stream(peer), default_stream(peer));
      EXPECT_EQ(current_device(gpu.key()), gpu);
    }).join();
    outer.reset();
    EXPECT_EQ(current_stream(gpu), default_stream(gpu));
    EXPECT_EQ(current_stream(peer), second);
  }
  EXPECT_EQ(current_stream(peer), default_stream(peer));
}

TEST_F(Streams, NothingWaitsWhereThereIsNoRuntime) {
  for (const Device device : {Device(), Device(claim_key("bare", KeyPlace::backend), 7)}) {
    const Stream stream(device);
    EXPECT_EQ(stream, default_stream(device));
    Event event;
    event.record(stream);
    stream.wait_event(event);
    synchronize(device);
    EXPECT_TRUE(event.query() && stream.query());
    EXPECT_EQ(device_count(device.key()), 1);
  }
}

TEST_F(Streams, TheHostWaitsForAnEventThatACpuStreamWaitsFor) {
  const Tensor out = ones({2}, gpu).to(Device(), true);
  Stream().wait_stream(current_stream(gpu));
  EXPECT_THAT(out, HasValues({1, 1}));
}

TEST_F(Streams, ThreadsWithAStreamEachAccumulateIntoOneLeaf) {
  const Tensor w = ones({4}, gpu).requires_grad_();
  synchronize(gpu);
  const auto add_three = [&] {
    const StreamScope scope{Stream(gpu)};
    (w * 3).backward(ones({4}, gpu));
    (void)full({4}, 100.0, gpu);  // It takes any block that was freed too early.
  };
  std::thread(add_three).join();
  std::thread(add_three).join();
  EXPECT_THAT(host(w.grad()), HasValues({6, 6, 6, 6}));
  std::thread first(add_three);
  std::thread(add_three).join();
  first.join();
  EXPECT_THAT(host(w.grad()), HasValues({12, 12, 12, 12}));
}

TEST_F(Streams, BackwardIsOrderedWithTheStreamOfTheForwardPass) {
  const Tensor w = full({2}, 3.0, gpu).requires_grad_();
  const Tensor seed = ones({2}, gpu);
  const Stream side(gpu);
  side.wait_stream(current_stream(gpu));
  Tensor x;
  Tensor y;
  {
    const StreamScope scope(side);
    x = full({2}, 2.0, gpu);
    y = (w * x) * w;
  }
  EXPECT_EQ(waits_in([&] { y.backward(seed); }), 0);
  {
    const StreamScope scope(side);
    x.fill_(100);
  }
  side.synchronize();
  EXPECT_THAT(host(w.grad()), HasValues({12, 12}));
}

TEST_F(Streams, APullbackWaitsForTheStreamOfItsForwardPass) {
  const Tensor x = full({2}, 3.0, gpu);
  const Stream side(gpu);
  side.wait_stream(current_stream(gpu));
  const auto [y, pullback] = [&] {
    const StreamScope scope(side);
    return vjp([](const Tensor& v) { return (v * 2) * v; }, x);
  }();
  EXPECT_THAT(host(tree_leaves(pullback(ones({2}, gpu)))[0]), HasValues({12, 12}));
}

TEST_F(CurrentDevice, IsThatOfTheOperandsWhileAKernelRuns) {
  Library lib("seam_probe");
  const auto where =
      lib.define<int64_t(const Tensor&, const Tensor&)>("where(Tensor number, Tensor x) -> int")
          .default_kernel([&](const Tensor&, const Tensor&) -> int64_t {
            return current_device(gpu.key()).index();
          });
  EXPECT_EQ(where(ones({}), empty({2}, peer)), 1);
  EXPECT_EQ(current_device(gpu.key()), gpu);
  const DeviceScope scope(peer);
  EXPECT_EQ(where(ones({}), empty({2}, gpu)), 0);
  EXPECT_EQ(current_device(gpu.key()), peer);
  EXPECT_THAT(host(ones({2}, gpu) + 1), HasValues({2, 2}));
}

TEST_F(CurrentDevice, MustExist) {
  EXPECT_EQ(device_count(gpu.key()), 2);
  const Device third(gpu.key(), 2);
  EXPECT_THAT([&] { return zeros({2}, third); }, Fails<ValueError>("no device test:2", "has 2"));
  EXPECT_THAT([&] { synchronize(third); }, Fails<ValueError>("no device test:2"));
  EXPECT_THAT([] { return test_device(2); }, Fails<ValueError>("argument 'index' is 2"));
  EXPECT_EQ(current_device(gpu.key()), gpu);
}

}  // namespace
}  // namespace strata
