#include <strata/runtime.h>

#include "support.h"

namespace strata {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Pair;
using ::testing::SizeIs;

Tensor four_sines(const Tensor& x) { return sin(sin(sin(sin(x)))); }

/// At ones, its result and its gradient both equal the draws.
Tensor noisy_block(const Tensor& x) {
  return checkpoint([](const Tensor& v) { return v * rand_like(v); }, x);
}

TEST(Checkpoint, GivesTheResultsAndGradientsOfAPlainCall) {
  const Tensor x = tensor({1.0, 2.0}).requires_grad_();
  const Tensor w = tensor(3.0).requires_grad_();
  const auto f = [&](const Tensor& v, int n) { return std::pair(v * v * w * n, v > 1); };
  const auto [y, mask] = checkpoint(f, x, 2);
  EXPECT_THAT(y, HasValues({6, 24}));
  EXPECT_THAT(mask, IsClose(tensor({false, true})));
  EXPECT_THAT(gradients(sum(y), {x, w}), ElementsAre(HasValues({12, 24}), HasValues(10)));
}

TEST(Checkpoint, KeepsNoTemporariesForBackward) {
  const Tensor x = ones({1000}).requires_grad_();
  const auto bytes_kept = [&](const auto& f) {
    MemoryCounter memory;
    const ModeScope scope(memory);
    const Tensor y = f(x);
    return memory.live_bytes().guard();
  };
  EXPECT_EQ(bytes_kept(four_sines), 4 * 4000);
  EXPECT_EQ(bytes_kept([](const Tensor& v) { return checkpoint(four_sines, v); }), 4000);
}

TEST(Checkpoint, LowersThePeakOfATrainingStep) {
  const auto peak_with = [](const auto& block) {
    const Tensor x = ones({1000}).requires_grad_();
    MemoryCounter memory;
    const ModeScope scope(memory);
    Tensor y = x;
    for (int i = 0; i < 16; ++i) {
      y = block(y);
    }
    sum(y).backward();
    return memory.peak_bytes().guard();
  };
  EXPECT_LT(peak_with([](const Tensor& v) { return checkpoint(four_sines, v); }),
            peak_with(four_sines) / 2);
}

TEST(Checkpoint, BackwardRunsTheBodyAgain) {
  const Tensor x = ones({2}).requires_grad_();
  const Tensor loss = sum(checkpoint([](const Tensor& v) { return sin(exp(v)); }, x));
  CallNames calls;
  const ModeScope scope(calls);
  loss.backward();
  EXPECT_THAT(calls.names, Contains("aten::exp").Times(1));
}

TEST(Checkpoint, BackwardRepeatsTheCastsOfAnAutocastThatHasEnded) {
  const Tensor x = randn({4, 8});
  const Tensor w = randn({8, 8}).requires_grad_();
  const auto block = [&](const Tensor& v) { return sin(matmul(v, w)); };
  const auto narrowed = [&](const auto& f) {
    Autocast autocast;
    const ModeScope scope(autocast);
    return f(x);
  };
  const Tensor plain = narrowed(block);
  const Tensor y = narrowed([&](const Tensor& v) { return checkpoint(block, v); });
  EXPECT_EQ(y.dtype(), DType::bfloat16);
  EXPECT_THAT(y, IsClose(plain));
  EXPECT_THAT(gradients(sum(y), {w})[0], IsClose(gradients(sum(plain), {w})[0]));
}

TEST(Checkpoint, BackwardTakesNoCastsFromAnAutocastThatBeganLater) {
  const Tensor x = randn({4, 8});
  const Tensor w = randn({8, 8}).requires_grad_();
  const auto block = [&](const Tensor& v) { return sum(sin(matmul(v, w))); };
  const Tensor expected = gradients(block(x), {w})[0];
  const Tensor loss = checkpoint(block, x);
  Autocast autocast;
  const ModeScope scope(autocast);
  EXPECT_THAT(gradients(loss, {w})[0], IsClose(expected));
}

TEST(Checkpoint, NestsAndCanBeDifferentiatedTwice) {
  const auto cube = [](const Tensor& x) {
    const auto outer = [&](const Tensor& v) { return checkpoint([&] { return v * v * x; }); };
    return checkpoint(outer, x);
  };
  EXPECT_THAT(grad(cube)(tensor(3.0)), HasValues(27));
  EXPECT_THAT(grad(grad(cube))(tensor(3.0)), HasValues(18));
}

TEST(Checkpoint, BackwardRefusesACapturedTensorThatHasBeenWrittenSince) {
  const Tensor x = ones({2}).requires_grad_();
  const Tensor w = ones({2});
  const Tensor loss = sum(checkpoint([&] { return sin(x + w); }));
  add_(w, 1);
  EXPECT_THAT([&] { loss.backward(); }, Fails<AutogradError>("add_"));
}

TEST(Checkpoint, WritesToAnArgumentOrACapturedTensorOnce) {
  const Tensor x = ones({2});
  EXPECT_THAT(checkpoint([](const Tensor& v) { return add_(v, 1); }, x), HasValues({2, 2}));
  EXPECT_THAT(checkpoint([&] { return add_(x, 1); }), HasValues({3, 3}));
  const auto f = [&](const Tensor& w) { return checkpoint([&] { return sum(w * add_(x, 1)); }); };
  EXPECT_THAT(grad(f)(ones({2})), HasValues({4, 4}));
  EXPECT_THAT(x, HasValues({4, 4}));
}

TEST(Checkpoint, ABodyMayReadDataButCannotThenBeTraced) {
  const auto f = [](const Tensor& x) {
    return checkpoint([](const Tensor& v) { return v * v.to_vector<float>()[0]; }, x);
  };
  const Tensor x = tensor({2.0, 3.0}).requires_grad_();
  EXPECT_THAT(f(x), HasValues({4, 6}));
  EXPECT_THAT(gradients(sum(f(x)), {x})[0], HasValues({2, 2}));
  EXPECT_THAT([&] { return trace(f, ones({2})); }, Fails<DataAccessError>("checkpoint"));
}

TEST(Checkpoint, ATraceHoldsOneNodeThatServesEverySize) {
  const auto f = [](const Tensor& x) {
    return checkpoint([&](const Tensor& v) { return sum(v * v * x.sym_size(0)); }, x);
  };
  EXPECT_THAT(trace(f, ones({3})).calls_of("higher_order::checkpoint"), SizeIs(1));
  const auto graph = trace({.symbolic = true}, value_and_grad(f), ones({3}));
  EXPECT_THAT(graph(tensor({1.0, 2.0})), Pair(HasValues(10), HasValues({4, 8})));
}

TEST(CheckpointRandom, DrawsAsAPlainCallDoesAndEveryBackwardReplaysThat) {
  manual_seed(7);
  const Tensor expected = dropout(ones({64}), 0.5);
  const Tensor next = rand({4});
  manual_seed(7);
  const Tensor x = ones({64}).requires_grad_();
  const Tensor y = checkpoint([](const Tensor& v) { return dropout(v, 0.5); }, x);
  EXPECT_THAT(y, IsClose(expected));
  EXPECT_THAT(gradients(sum(y), {x}, {}, {.retain_graph = true})[0], IsClose(expected));
  EXPECT_THAT(rand({4}), IsClose(next));
  manual_seed(8);
  EXPECT_THAT(gradients(sum(y), {x})[0], IsClose(expected));
}

TEST(CheckpointRandom, ADrawThatBackwardDoesNotNeedStillMovesTheReplayOn) {
  const Tensor x = ones({4}).requires_grad_();
  const auto f = [](const Tensor& v) {
    const Tensor unrelated = rand({16});
    return std::pair(unrelated, noisy_block(noisy_block(v)));
  };
  const Tensor y = checkpoint(f, x).second;
  EXPECT_THAT(gradients(sum(y), {x})[0], IsClose(y));
}

TEST(CheckpointRandom, GradientsMatchTheDrawsUnderTransforms) {
  const auto slope_and_draws = grad([](const Tensor& x) {
    const Tensor y = noisy_block(x);
    return std::pair(sum(y), y);
  });
  for (const Randomness randomness : {Randomness::different, Randomness::same}) {
    const auto [slope, draws] = vmap(slope_and_draws, {.randomness = randomness})(ones({2, 4}));
    EXPECT_THAT(slope, IsClose(draws));
    EXPECT_EQ(::testing::Value(draws[0], IsClose(draws[1])), randomness == Randomness::same);

    const Tensor xs = ones({2, 4}).requires_grad_();
    const Tensor ys = vmap(noisy_block, {.randomness = randomness})(xs);
    EXPECT_THAT(gradients(sum(ys), {xs})[0], IsClose(ys));
  }
  const auto [slope, draws] = trace(slope_and_draws, ones({4}))(ones({4}));
  EXPECT_THAT(slope, IsClose(draws));

  manual_seed(7);
  const Tensor jacobian = jacrev(noisy_block)(ones({4}));
  manual_seed(7);
  EXPECT_THAT(sum(jacobian, 0), IsClose(rand({4})));
}

}  // namespace
}  // namespace strata
