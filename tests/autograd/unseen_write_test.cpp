#include <strata/io/dlpack.h>
#include <strata/runtime.h>

#include "leaf.h"
#include "support.h"

// Writes that no finished operator call accounts for.
namespace strata {
namespace {

auto IsRefusedInBackward() { return Fails<AutogradError>("saved for backward", "written to"); }

TEST(PointerWrite, IsFoundWhetherThePointerCameBeforeOrAfterTheSave) {
  for (const bool is_before : {false, true}) {
    const Tensor x = tensor({1.0, 2.0});
    float* const early = is_before ? x.data<float>() : nullptr;
    const Tensor loss = (leaf({3.0, 4.0}) * x).sum();
    (is_before ? early : x.data<float>())[1] = 5;
    EXPECT_THAT([&] { loss.backward(); }, IsRefusedInBackward());
  }
}

TEST(PointerWrite, IsFoundInOutsideMemoryAndThroughDLPack) {
  std::array<float, 2> memory = {1, 2};
  const Tensor first = (leaf({3.0, 4.0}) * from_blob(memory.data(), {2})).sum();
  memory[0] = 7;
  EXPECT_THAT([&] { first.backward(); }, IsRefusedInBackward());

  const Tensor x = ones({2});
  const Tensor second = (leaf({3.0, 4.0}) * x).sum();
  from_dlpack(to_dlpack(x)).add_(1);
  EXPECT_THAT([&] { second.backward(); }, IsRefusedInBackward());
}

TEST(PointerWrite, IsFoundByAPullback) {
  const Tensor x = ones({2});
  const auto [y, pullback] = vjp([&](const Tensor& w) { return w * x; }, ones({2}));
  x.span<float>()[0] = 2;
  EXPECT_THAT([&pullback = pullback] { return pullback(ones({2})); }, IsRefusedInBackward());
}

TEST(PointerWrite, IsNotSuspectedOfAReadOrOfOtherElements) {
  const Tensor w = leaf({3.0, 4.0});
  const Tensor x = tensor({1.0, 2.0});
  const Tensor loss = (w * x).sum();
  EXPECT_EQ(x.data<float>()[1], 2);
  loss.backward();
  EXPECT_THAT(w.grad(), HasValues({1, 2}));

  std::array<float, 4> memory = {1, 2, 3, 4};
  const Tensor column = (w * from_blob(memory.data(), {2, 2}).select(1, 0)).sum();
  memory[1] = 9;
  EXPECT_THAT(gradients(column, {w})[0], HasValues({1, 3}));
}

TEST(InterruptedWrite, RaisesTheVersionWhateverIsThrown) {
  Library lib("demo");
  std::function<void()> fail;
  const auto spoil = lib.define<void(const std::vector<Tensor>&)>("spoil_(Tensor(a!)[] xs) -> ()")
                         .kernel(Key::cpu, [&](const std::vector<Tensor>& xs) {
                           xs[0].span<float>()[0] = 9;
                           fail();
                         });
  for (const bool is_boxed : {false, true}) {
    for (const auto& thrower : std::vector<std::function<void()>>{
             [] { throw ShapeError("late"); }, [] { throw std::runtime_error("late"); }}) {
      fail = thrower;
      const std::vector<Tensor> xs = {ones({2})};
      const Tensor loss = (leaf({3.0, 4.0}) * xs[0]).sum();
      EXPECT_ANY_THROW(is_boxed ? (void)spoil.call({xs}) : spoil(xs));
      EXPECT_THAT([&] { loss.backward(); }, Fails<AutogradError>("demo::spoil_"));
    }
  }
}

TEST(InterruptedWrite, IsNotSuspectedOfACallThatWasRefusedForItsShapes) {
  const Tensor w = leaf({3.0, 4.0});
  const Tensor x = tensor({1.0, 2.0});
  const Tensor loss = (w * x).sum();
  EXPECT_THROW(x.add_(ones({3})), ShapeError);
  loss.backward();
  EXPECT_THAT(w.grad(), HasValues({1, 2}));
}

}  // namespace
}  // namespace strata
