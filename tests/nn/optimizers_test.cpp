#include <strata/kernels/low_level.h>
#include <strata/nn/clip.h>
#include <strata/nn/linear.h>
#include <strata/nn/optimizers.h>
#include <strata/nn/schedules.h>
#include <strata/runtime.h>

#include <cmath>

#include "nn/waves.h"

namespace strata::nn {
namespace {

using enum DType;

template <class O>
using OptionsOf = std::remove_cvref_t<decltype(std::declval<O>().options(0))>;

/// `digests` are those of PyTorch's parameter after each step. Every step is taken by a new
/// optimiser, which has only the state of the one before.
template <class O>
void expect_steps(const OptionsOf<O>& options, const std::vector<double>& digests) {
  const Tensor w = wave({3, 7}).requires_grad_();
  TensorMap state = O({w}, options).state_dict();
  for (int step = 0; const double expected : digests) {
    O optimizer({w});
    optimizer.load_state_dict(state);
    w.set_grad(wave({3, 7}, (2 * step) + 1) / (step + 1));
    optimizer.step();
    EXPECT_NEAR(digest(w), expected, 1e-8) << "at step " << step;
    state = optimizer.state_dict();
    ++step;
  }
}

TEST(SGD, StepsAsPyTorchsDoes) {
  expect_steps<SGD>({}, {9.437737219, 9.442015244, 9.442927158, 9.44021891});
  expect_steps<SGD>({.lr = 0.1, .momentum = 0.9, .dampening = 0.3, .weight_decay = 0.2},
                    {8.272953493, 7.399417391, 6.573476986, 5.548524612});
  expect_steps<SGD>({.lr = 0.1, .momentum = 0.5, .nesterov = true, .maximize = true},
                    {10.9261272, 10.53084553, 10.41031899, 10.80188852});
}

TEST(Adam, StepsAsPyTorchsDoes) {
  expect_steps<Adam>({}, {9.434416268, 9.431360795, 9.429325577, 9.42597046});
  expect_steps<Adam>(
      {.lr = 0.1, .betas = {0.3, 0.5}, .eps = 0.01, .weight_decay = 0.2, .amsgrad = true},
      {8.146871493, 8.144890169, 7.979340448, 7.449839299});
  expect_steps<AdamW>({.lr = 0.1}, {8.120362696, 7.80669504, 7.59536657, 7.252259519});
  expect_steps<AdamW>(
      {.lr = 0.1, .betas = {0.9, 0.5}, .weight_decay = 0.5, .amsgrad = true, .maximize = true},
      {10.29299822, 10.05354741, 9.718192317, 9.491141043});
}

TEST(RMSprop, StepsAsPyTorchsDoes) {
  expect_steps<RMSprop>({}, {8.12981073, 8.699988154, 8.751383533, 8.44969502});
  expect_steps<RMSprop>(
      {.lr = 0.1, .alpha = 0.8, .eps = 0.01, .weight_decay = 0.2, .momentum = 0.5},
      {6.584424223, 6.055179023, 5.58951852, 4.270836382});
  expect_steps<RMSprop>({.lr = 0.1, .alpha = 0.5, .centered = true, .maximize = true},
                        {12.08316164, 11.02828734, 10.83974487, 11.80385293});
}

TEST(RMSprop, KeepsEachBufferThroughChangesOfTheOthers) {
  const Tensor w = zeros({1}).requires_grad_();
  RMSprop optimizer({w}, {.alpha = 0.5, .centered = true});
  w.set_grad(full({1}, 4.0));
  optimizer.step();
  EXPECT_FALSE(optimizer.state_dict().contains("state.0.momentum_buffer"));
  optimizer.set_momentum(0, 0.5);
  EXPECT_THAT(optimizer.state_dict().at("state.0.momentum_buffer"), HasValues({0}));
  EXPECT_THAT(optimizer.state_dict().at("state.0.grad_avg"), HasValues({2}));
  EXPECT_THAT(optimizer.state_dict().at("state.0.square_avg"), HasValues({8}));
}

TEST(RMSprop, TakesNoRootOfANegativeVariance) {
  const Tensor w = zeros({100}).requires_grad_();
  RMSprop optimizer({w}, {.alpha = 0.5, .centered = true});
  w.set_grad(wave({100}).to(float32));
  for (int step = 0; step < 40; ++step) {
    optimizer.step();
  }
  EXPECT_THAT(sum(isfinite(w)), HasValues(100));
}

TEST(RMSprop, CompilesWithItsRateAsData) {
  const CleanStateScope clean;  // Plans run only where no mode is active.
  const auto train = [](bool compiles) {
    const Tensor w = wave({5}).requires_grad_();
    RMSprop optimizer({w}, {.momentum = 0.5, .centered = true});
    Schedule schedule(optimizer, curves::exponential(0.5));
    const auto step = [&] {
      optimizer.step([&] {
        optimizer.zero_grad();
        const Tensor loss = sum(exp(w));
        loss.backward();
        return loss;
      });
      schedule.step();
    };
    const auto compiled = compile(step);
    for (int i = 0; i < 4; ++i) {
      compiles ? compiled() : step();
    }
    EXPECT_EQ(plan_report(compiled).planned_runs, compiles ? 4 : 0);
    EXPECT_EQ(plan_report(compiled).plans_made, compiles ? 1 : 0);
    EXPECT_THAT(optimizer.state_dict().at("state.0.step"), HasValues(4));
    return w;
  };
  EXPECT_THAT(train(true), IsClose(train(false)));
}

/// `w` after two steps with the gradient `grad`.
Tensor stepped(const Tensor& w, const Tensor& grad) {
  AdamW optimizer({w.requires_grad_()}, {.lr = 0.25, .amsgrad = true});
  w.set_grad(grad);
  optimizer.step();
  optimizer.step();
  return w.detach();
}

TEST(Adam, TakesAnyStridesAndFloatingDType) {
  const Tensor w = wave({301, 199});
  const Tensor grad = wave({301, 199}, 1) * 1e-4;
  const Tensor expected = stepped(w.clone(), grad);
  const Tensor gappy = zeros({301, 398}, float64);
  EXPECT_THAT(stepped(gappy.slice(1, 0, 398, 2).copy_(w), grad), IsClose(expected));
  EXPECT_THAT(abs(gappy.slice(1, 1, 398, 2)).sum(), HasValues(0));
  EXPECT_THAT(stepped(w.t().contiguous().t(), grad), IsClose(expected));
  EXPECT_THAT(stepped(w.to(float32), grad.to(float32)), IsClose(expected.to(float32)));
  for (const DType half : {float16, bfloat16}) {
    // In float16 the squares of these gradients are zero. Only the parameter may be rounded.
    const Tensor g = grad.to(half);
    const Tensor wide = w.to(half).to(float32).requires_grad_();
    AdamW reference({wide}, {.lr = 0.25, .amsgrad = true});
    wide.set_grad(g.to(float32));
    for (int step = 0; step < 2; ++step) {
      reference.step();
      wide.detach().copy_(wide.detach().to(half));
    }
    EXPECT_THAT(stepped(w.to(half), g), IsClose(wide.detach().to(half), Tolerance{0, 0}));
  }
}

TEST(Optimizer, MakesOneCallForEachParameterThatHasAGradient) {
  const Tensor a = ones({2}).requires_grad_();
  const Tensor b = ones({2}).requires_grad_();
  const Tensor idle = ones({2}).requires_grad_();
  SGD optimizer({a, idle}, {.lr = 0.5, .weight_decay = 1});
  optimizer.add_group({b}, {.lr = 0.25});
  sum(a + b).backward();
  CallNames calls;
  {
    const ModeScope scope(calls);
    optimizer.step();
  }
  EXPECT_THAT(calls.names, ::testing::ElementsAre("strata::sgd_step_", "strata::sgd_step_"));
  EXPECT_THAT(cat({a, b, idle}), HasValues({0.0, 0.0, 0.75, 0.75, 1.0, 1.0}));
  optimizer.zero_grad();
  EXPECT_FALSE(b.grad().defined());
}

TEST(Optimizer, FollowsChangesOfOptionsAndDType) {
  Linear layer(2, 1);
  Adam optimizer(layer.parameters());
  sum(layer(ones({2}))).backward();
  optimizer.step();
  optimizer.set_options(0, {.amsgrad = true});
  Adam(layer.parameters()).load_state_dict(optimizer.state_dict());
  layer.to(float64);
  optimizer.step();
  EXPECT_EQ(optimizer.state_dict()["state.1.max_exp_avg_sq"].dtype(), float64);
  EXPECT_THAT(optimizer.state_dict()["state.1.step"], HasValues(2));
}

TEST(Optimizer, RunsOnFakes) {
  FakeMode fake;
  const ModeScope scope(fake);
  Linear layer(1 << 20, 1 << 20);
  Adam optimizer(layer.parameters());
  sum(layer(ones({1 << 20}))).backward();
  optimizer.step();
  EXPECT_TRUE(is_fake(optimizer.state_dict()["state.0.exp_avg"]));
}

TEST(Optimizer, RejectsBadArguments) {
  const Tensor w = ones({2}).requires_grad_();
  EXPECT_THAT([] { SGD(std::vector<Tensor>{}); }, Fails<ValueError>("SGD", "empty"));
  EXPECT_THAT([&] { SGD({w * 2}); }, Fails<ValueError>("parameter 0", "detach"));
  EXPECT_THAT([&] { SGD({w}, {.nesterov = true}); }, Fails<ValueError>("momentum"));
  EXPECT_THAT([&] { Adam({w}, {.lr = NAN}); }, Fails<ValueError>("'lr' is nan"));
  EXPECT_THAT([&] { AdamW({w}, {.betas = {0.9, 1}}); }, Fails<ValueError>("AdamW", "'betas'"));
  EXPECT_THAT([&] { RMSprop({w}, {.alpha = 2}); }, Fails<ValueError>("RMSprop", "'alpha' is 2"));
  const Tensor z = ones({2}, complex64);
  EXPECT_THAT([&] { low_level::rmsprop_step_(z, z, z.clone(), {}, {}, 1, 0.5, 1, 0, 0, false); },
              Fails<TypeError>("complex64", "view_as_real"));
  Adam optimizer({w});
  EXPECT_THAT([&] { optimizer.add_group({w}); }, Fails<ValueError>("of group 1", "twice"));
  EXPECT_THAT([&] { return optimizer.lr(1); }, Fails<IndexError>("no group 1"));
}

TEST(Optimizer, ListsEveryFaultOfAStateAndChangesNothing) {
  const Tensor w = ones({2}).requires_grad_();
  Adam trained({w}, {.lr = 0.5});
  sum(w).backward();
  trained.step();
  TensorMap state = trained.state_dict();
  EXPECT_THAT([&] { AdamW({w}).load_state_dict(state); }, Fails<StateError>("is_AdamW"));
  state["state.0.exp_avg"] = ones({3});
  state.erase("state.0.exp_avg_sq");
  state["param_groups.0.eps"] = tensor(-1.0, float64);
  state["param_groups.0.beta1"] = tensor(0.9);
  state["state.1.step"] = tensor(1);
  Adam fresh({w});
  EXPECT_THAT(
      [&] { fresh.load_state_dict(state); },
      Fails<StateError>(R"("state.0.exp_avg" is float32[3], but must be float32[2])",
                        R"(missing: "state.0.exp_avg_sq")", "'eps' is -1",
                        R"("param_groups.0.beta1" is float32[])", R"(unexpected: "state.1.step")"));
  EXPECT_EQ(fresh.lr(0), 1e-3);
  EXPECT_THAT(fresh.state_dict()["state.0.step"], HasValues(0));
}

Tensor with_grad(const Tensor& grad) {
  Tensor parameter = zeros_like(grad).requires_grad_();
  parameter.set_grad(grad);
  return parameter;
}

TEST(Clip, ScalesAllGradientsByOneFactor) {
  const Tensor a = with_grad(tensor({3.0, 0.0}));
  const Tensor b = with_grad(tensor({-4.0}, float64));
  const std::vector parameters{a, ones({1}).requires_grad_(), b, a};
  EXPECT_EQ(clip_grad_norm_(parameters, 10), 5);
  EXPECT_EQ(clip_grad_norm_(parameters, 10, {.norm_type = INFINITY}), 4);
  EXPECT_EQ(clip_grad_norm_(parameters, 3.5, {.norm_type = 1}), 7);
  EXPECT_THAT(a.grad(), HasValues({1.5, 0.0}));
  clip_grad_value_(parameters, 1.75);
  EXPECT_THAT(b.grad(), HasValues({-1.75}));
  EXPECT_EQ(clip_grad_norm_({}, 1), 0);
}

TEST(Clip, TamesHugeGradientsAndReportsNonFiniteOnes) {
  const Tensor huge = with_grad(tensor({3e25, 4e25}));
  const Tensor half = with_grad(tensor({6e4, 6e4}, float16));
  clip_grad_norm_({huge}, 5);
  EXPECT_THAT(huge.grad(), HasValues({3, 4}));
  clip_grad_norm_({half}, 0.01);
  EXPECT_THAT(half.grad(), HasValues({0.00707, 0.00707}));
  const Tensor broken = with_grad(tensor({1.0, double{NAN}}));
  EXPECT_THAT([&] { clip_grad_norm_({huge, broken}, 1); }, Fails<ValueError>("parameter 1", "nan"));
  EXPECT_TRUE(std::isnan(clip_grad_norm_({huge, broken}, 1, {.error_if_nonfinite = false})));
  EXPECT_THAT(huge.grad(), HasValues({3, 4}));
}

}  // namespace
}  // namespace strata::nn
