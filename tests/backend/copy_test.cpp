#include <cstring>
#include <functional>

#include "on_device.h"

namespace strata {
namespace {

/// A driver with nothing but memory and copies of bytes.
struct BytesOnly final : SynchronousRuntime {
  [[nodiscard]] int device_count() const override { return 2; }
  void* allocate(size_t bytes, Device /*device*/) override { return allocate_pinned(bytes); }
  void free(void* buffer, size_t bytes, Device /*device*/) noexcept override {
    free_pinned(buffer, bytes);
  }
  void copy(void* to, Device /*to_device*/, const void* from, Device /*from_device*/, size_t bytes,
            Stream /*stream*/) override {
    std::memcpy(to, from, bytes);
  }
};

Device bytes_only(int index) {
  static const Key key = [] {
    const Key claimed = claim_key("bytes_only", KeyPlace::backend);
    register_backend(claimed, std::make_unique<BytesOnly>()).release();
    return claimed;
  }();
  return Device(key, index);
}

using DeviceCopies = OnTestDevice;
using ViewOf = std::function<Tensor(const Tensor&)>;

/// Views of shape [6, 8] of 200 elements.
std::vector<ViewOf> writable_views() {
  return {[](const Tensor& x) { return x.narrow(0, 3, 48).view({6, 8}); },
          [](const Tensor& x) { return x.narrow(0, 0, 48).view({8, 6}).t(); },
          [](const Tensor& x) { return x.view({10, 20}).narrow(0, 1, 6).narrow(1, 5, 8); },
          [](const Tensor& x) { return as_strided(x, {6, 8}, {3, 22}, 7); }};
}

std::vector<ViewOf> readable_views() {
  std::vector<ViewOf> views = writable_views();
  views.emplace_back([](const Tensor& x) { return x.slice(0, 10, 26, 2); });
  views.emplace_back([](const Tensor& x) { return x[17]; });
  return views;
}

void check_copies(Device to, Device from, DType dtype, bool non_blocking) {
  const Tensor source = arange(200, DType::float32);
  const Tensor target = -arange(200, dtype);
  for (const ViewOf& written : writable_views()) {
    for (const ViewOf& read : readable_views()) {
      const Tensor expected = target.clone();
      written(expected).copy_(read(source));
      const Tensor actual = to.is_cpu() ? pin_memory(target.clone(), from) : target.to(to);
      written(actual).copy_(read(source.to(from)), non_blocking);
      synchronize(from);
      ASSERT_THAT(host(actual), IsClose(expected, Tolerance{})) << fmt::format(
          "{} on {} from {} on {}", written(actual).spec(), to, read(source).spec(), from);
    }
  }
}

TEST_F(DeviceCopies, TakeAnyStridesAndDtypesBetweenAnyDevices) {
  const std::vector<std::pair<Device, Device>> pairs = {{gpu, Device()},
                                                        {Device(), gpu},
                                                        {gpu, gpu},
                                                        {gpu, peer},
                                                        {bytes_only(0), Device()},
                                                        {Device(), bytes_only(0)},
                                                        {bytes_only(0), bytes_only(0)},
                                                        {bytes_only(0), bytes_only(1)},
                                                        {gpu, bytes_only(0)},
                                                        {bytes_only(0), gpu}};
  for (const auto& [to, from] : pairs) {
    for (const DType dtype : {DType::float32, DType::int16}) {
      check_copies(to, from, dtype, false);
      check_copies(to, from, dtype, true);
    }
  }
}

TEST_F(DeviceCopies, MayOverlap) {
  for (const Device device : {gpu, bytes_only(0)}) {
    const Tensor x = arange(5).to(device);
    x.slice(0, 1).copy_(x.slice(0, 0, 4));
    EXPECT_THAT(host(x.copy_(x)), HasValues({0, 0, 1, 2, 3}));
    const Tensor square = arange(2500).view({50, 50}).to(device);
    EXPECT_THAT(host(square.copy_(square.t())), IsClose(arange(2500).view({50, 50}).t()));
  }
}

TEST_F(DeviceCopies, RefuseWhatTheCpuDoes) {
  EXPECT_THAT([&] { empty({2}, gpu).copy_(ones({3})); }, Fails<ShapeError>("argument 'src'"));
  EXPECT_THAT([&] { empty({1}, gpu).expand({3}).copy_(ones({3})); },
              Fails<ShapeError>("share one address"));
  EXPECT_EQ(host(ones({0, 3}).to(gpu).to(peer)).sizes(), (Dims{0, 3}));
}

TEST_F(DeviceCopies, ReadingBeforeSynchronizeGivesAWrongResult) {
  const Tensor x = tensor({1.0, 2.0}, gpu);
  Tensor out;
  EXPECT_EQ(waits_in([&] { out = x.to(Device(), true); }), 0);
  EXPECT_TRUE(out.is_pinned());
  EXPECT_TRUE(is_poisoned(out));
  synchronize(gpu);
  EXPECT_THAT(out, HasValues({1, 2}));
}

TEST_F(DeviceCopies, PageableMemoryIsDoneWithOnReturn) {
  const Tensor plain = tensor({1.0, 2.0});
  Tensor x;
  EXPECT_EQ(waits_in([&] { x = plain.to(gpu, true); }), 0);
  plain.zero_();
  EXPECT_THAT(plain.copy_(x, true), HasValues({1, 2}));
}

TEST_F(DeviceCopies, APinnedSourceIsReadWhenTheStreamGetsThere) {
  const Tensor pinned = pin_memory(tensor({1.0, 2.0}), gpu);
  const Tensor blocked = pinned.to(gpu);
  const Tensor enqueued = pinned.to(gpu, true);
  pinned.zero_();
  EXPECT_THAT(host(blocked), HasValues({1, 2}));
  EXPECT_THAT(host(enqueued), HasValues({0, 0}));
}

TEST_F(DeviceCopies, StridesAndCastsNeedNoWait) {
  const Tensor grid = arange(64, DType::float32).view({8, 8});
  const Tensor out = pin_memory(zeros({8}, DType::float64), gpu);
  const Tensor there = zeros({8, 8}, {DType::int32, gpu});
  EXPECT_EQ(waits_in([&] {
              there.select(1, 1).copy_(grid.select(1, 2), true);
              out.copy_(there.to(peer).select(1, 1), true);
            }),
            0);
  synchronize(peer);
  EXPECT_THAT(out, HasValues({2, 10, 18, 26, 34, 42, 50, 58}));
}

TEST_F(DeviceCopies, BetweenPeersAreOrderedWithBothStreams) {
  const Tensor target = full({2}, 5.0, peer);
  const Tensor earlier = target + 0;
  target.copy_(ones({2}, gpu) * 2);
  synchronize(gpu);
  EXPECT_THAT(host(earlier), HasValues({5, 5}));
  EXPECT_THAT(host((ones({2}, gpu) * 3).to(peer) + target), HasValues({5, 5}));
}

TEST_F(DeviceCopies, PassGradientsBack) {
  const Tensor x = tensor({1.0, 2.0}).requires_grad_();
  const Tensor moved = x.to(gpu, true);
  (moved * empty({2}, gpu).copy_(x)).sum().backward();
  EXPECT_EQ(x.grad().device(), Device());
  EXPECT_THAT(x.grad(), HasValues({2, 4}));
}

TEST_F(DeviceCopies, AFunctionalCopyStaysWithItsTarget) {
  const auto fetch = [](const Tensor& x) { return zeros({2}).copy_(x); };
  const Tensor fetched = functionalize(fetch)(ones({2}, gpu));
  ASSERT_EQ(fetched.device(), Device());
  EXPECT_THAT(fetched, HasValues({1, 1}));
  FakeMode fakes;
  const ModeScope scope(fakes);
  EXPECT_EQ(copy(zeros({2}), ones({2}, gpu)).device(), Device());
  EXPECT_EQ(copy(zeros({2}, peer), ones({2}, gpu)).device(), peer);
}

TEST(RegisterBackend, WantsAClaimedKeyThatHasNoRuntime) {
  const auto with = [](Key key) {
    return [key] { return register_backend(key, std::make_unique<BytesOnly>()); };
  };
  EXPECT_THAT(with(Key::cpu), Fails<ValueError>("argument 'backend' is CPU"));
  EXPECT_THAT(with(bytes_only(0).key()), Fails<ValueError>("already has a runtime"));
  EXPECT_THAT([] { return register_backend(claim_key("bare", KeyPlace::backend), nullptr); },
              Fails<ValueError>("argument 'runtime' is null"));
}

}  // namespace
}  // namespace strata
