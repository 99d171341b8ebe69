#include "on_device.h"

namespace strata {
namespace {

using MixedDevices = OnTestDevice;

TEST_F(MixedDevices, TheErrorNamesBothArgumentsAndTheFix) {
  const auto check = [&] {
    EXPECT_THAT([&] { return ones({2}) + ones({2}, gpu); },
                Fails<ValueError>("aten::add.Tensor: argument 'self' is on cpu, but 'other' is on "
                                  "test:0",
                                  "move 'self' to test:0 with to()"));
    EXPECT_THAT([&] { return ones({2}).add_(ones({2}, gpu)); },
                Fails<ValueError>("move 'other' to cpu"));
    EXPECT_THAT([&] { return ones({2}, gpu) * ones({}, peer); },
                Fails<ValueError>("'self' is on test:0, but 'other' is on test:1"));
    EXPECT_THAT([&] { return cat({ones({2}, gpu), ones({2}, gpu), ones({2})}); },
                Fails<ValueError>("'tensors[0]' is on test:0, but 'tensors[2]' is on cpu"));
  };
  check();
  FakeMode fakes;
  const ModeScope scope(fakes);
  check();
}

TEST_F(MixedDevices, ACpuTensorOfRankZeroMayBeReadButNotWritten) {
  const Tensor scale = tensor(3.0).requires_grad_();
  const Tensor y = scale * tensor({1.0, 2.0}, peer);
  EXPECT_EQ(y.device(), peer);
  EXPECT_THAT(host(y), HasValues({3, 6}));
  y.sum().backward();
  EXPECT_THAT(scale.grad(), HasValues(3));
  EXPECT_THAT([&] { return ones({}).add_(ones({}, gpu)); }, Fails<ValueError>("'self' is on cpu"));
}

TEST_F(MixedDevices, IndicesMayStayOnCpu) {
  const Tensor x = tensor({1.0, 2.0, 3.0}, gpu);
  EXPECT_THAT(host(index(x, {tensor({2, 0})})), HasValues({3, 1}));
  EXPECT_THAT(host(index_put_(x, {tensor({1})}, tensor({9.0}, gpu))), HasValues({1, 9, 3}));
  EXPECT_THAT([&] { return index_put(x, {tensor({1})}, tensor({9.0})); },
              Fails<ValueError>("'values' is on cpu"));
  EXPECT_THAT([&] { return index(ones({3}), {tensor({1}, gpu)}); },
              Fails<ValueError>("'indices[0]' is on test:0"));
  EXPECT_THAT([&] { return index(x, {tensor({1}, peer)}); }, Fails<ValueError>("is on test:1"));
}

TEST_F(MixedDevices, ATypedKernelIsGuardedUnlessItsOperatorIsTagged) {
  Library lib("seam_mixed");
  const auto pick =
      lib.define<Tensor(const Tensor&, const Tensor&)>("pick(Tensor a, Tensor b) -> Tensor")
          .kernel(gpu.key(), [](const Tensor& a, const Tensor&) { return a * 2; });
  EXPECT_THAT([&] { return pick(ones({1}, gpu), ones({1})); }, Fails<ValueError>("'b' is on cpu"));
  pick.tag(Tag::crosses_devices);
  EXPECT_THAT(host(pick(ones({1}, gpu), ones({1}))), HasValues({2}));
}

TEST_F(MixedDevices, ABodyMayTakeBothAndMoveThem) {
  const auto add = [&](const Tensor& a, const Tensor& b) { return a + b.to(gpu); };
  EXPECT_THAT(host(checkpoint(add, ones({2}, gpu), ones({2}))), HasValues({2, 2}));
}

}  // namespace
}  // namespace strata
