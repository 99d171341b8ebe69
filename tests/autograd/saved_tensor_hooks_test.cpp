#include <strata/runtime.h>

#include <memory>
#include <optional>
#include <thread>

#include "support.h"

namespace strata {
namespace {

using ::testing::ElementsAre;

/// Keeps the elements on the host, in a type that cannot be copied.
struct HostCopies {
  using Packed = std::pair<std::unique_ptr<std::vector<float>>, Shape>;

  int packs = 0;
  SavedTensorHooks hooks{
      [this](const Tensor& x) {
        ++packs;
        return Packed(std::make_unique<std::vector<float>>(x.to_vector<float>()), x.sym_sizes());
      },
      [](const Packed& packed) { return from_blob(packed.first->data(), packed.second).clone(); }};
};

Tensor as_it_is(const Tensor& x) { return x; }

TEST(SavedTensorHooks, BackwardUsesWhatTheyUnpackAndTheTapeKeepsNothingElse) {
  const Tensor x = tensor({0.5, 1.0}).requires_grad_();
  MemoryCounter memory;
  Tensor loss;
  {
    const ModeScope counted(memory);
    const HostCopies copies;
    loss = sum(sin(exp(x)));
    EXPECT_EQ(copies.packs, 2);
  }
  EXPECT_EQ(memory.live_bytes().guard(), 4);
  std::thread([&] { loss.backward(); }).join();
  EXPECT_THAT(x.grad(), IsClose(cos(exp(x)) * exp(x)));
}

TEST(SavedTensorHooks, TheInnermostWinsInWhateverOrderTheyEnd) {
  const Tensor x = ones({1}).requires_grad_();
  const auto slope = [&] { return gradients(x * x, {x})[0]; };
  std::optional<SavedTensorHooks> outer(std::in_place, as_it_is,
                                        [](const Tensor& v) { return v * 10; });
  {
    const SavedTensorHooks inner(as_it_is, [](const Tensor& v) { return v * 100; });
    EXPECT_THAT(slope(), HasValues({200}));
  }
  EXPECT_THAT(slope(), HasValues({20}));
  {
    const SavedTensorHooks inner(as_it_is, [](const Tensor& v) { return v * 100; });
    outer.reset();
    EXPECT_THAT(slope(), HasValues({200}));
  }
  EXPECT_THAT(slope(), HasValues({2}));
}

TEST(SavedTensorHooks, SecondDerivativesPassThroughThem) {
  const Tensor x = tensor({0.5, 1.0}).requires_grad_();
  const HostCopies copies;
  const Tensor slope = gradients(sum(exp(x * x)), {x}, {}, {.create_graph = true})[0];
  EXPECT_THAT(gradients(sum(slope), {x})[0], IsClose((2 + (4 * x * x)) * exp(x * x)));
}

TEST(SavedTensorHooks, AWriteToASavedTensorIsStillAnError) {
  const Tensor x = ones({2}).requires_grad_();
  const auto written = [&](const auto& write) {
    const Tensor w = ones({2});
    const Tensor loss = sum(x * w);
    write(w);
    return [loss] { loss.backward(); };
  };
  const auto by_operator = [](const Tensor& w) { w.add_(1); };
  const SavedTensorHooks same(as_it_is, as_it_is);
  EXPECT_THAT(written(by_operator), Fails<AutogradError>("written", "add_"));
  EXPECT_THAT(written([](const Tensor& w) { w.data<float>()[0] = 3; }),
              Fails<AutogradError>("pointer"));
  const HostCopies copies;
  EXPECT_THAT(written(by_operator), Fails<AutogradError>("written", "add_"));
}

TEST(SavedTensorHooks, UnpackingAnotherShapeIsAnError) {
  const Tensor x = ones({2}).requires_grad_();
  const SavedTensorHooks hooks(as_it_is, [](const Tensor& v) { return v[0]; });
  EXPECT_THAT([&] { sum(sin(x)).backward(); }, Fails<AutogradError>("float32[2]", "float32[]"));
}

TEST(SavedTensorHooks, ActUnderGradAndAreRefusedWhereItIsNested) {
  const auto f = [](const Tensor& v) { return sum(v * v * v); };
  const Tensor x = tensor({1.0, 2.0}).requires_grad_();
  const HostCopies copies;
  const Tensor slope = grad(f)(x);
  EXPECT_GT(copies.packs, 0);
  EXPECT_THAT(slope, HasValues({3, 12}));
  EXPECT_THAT(gradients(sum(slope), {x}), ElementsAre(HasValues({6, 12})));
  EXPECT_THAT([&] { return vmap(grad(f))(x); }, Fails<AutogradError>("saved-tensor hooks"));
}

TEST(SavedTensorHooks, SeeOnlyTheRealOperandsOfAMap) {
  const Tensor x = tensor({0.5, 1.0}).requires_grad_();
  const HostCopies copies;
  sum(map([](const Tensor& v) { return sin(sin(v)); }, x)).backward();
  EXPECT_EQ(copies.packs, 1);
  EXPECT_THAT(x.grad(), IsClose(cos(sin(x)) * cos(x)));
}

}  // namespace
}  // namespace strata
