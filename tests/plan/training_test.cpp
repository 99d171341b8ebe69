#include <strata/strata.h>

#include "planned.h"

namespace strata {
namespace {

using ::testing::HasSubstr;
using CompiledGradient = PlanTest;

Tensor tracked_like(const Shape& shape) { return randn(shape, DType::float64).requires_grad_(); }

TEST_F(CompiledGradient, IsOneNodeOfTheTape) {
  const Tensor w = tracked_like({4, 4});
  const auto plain = [&](const Tensor& x) { return tanh(mm(sin(x), w)) * x; };
  const Tensor x = tracked_like({3, 4});
  const auto f = compile(plain);
  const Tensor y = f(x * 2);
  EXPECT_THAT(to_string(y), HasSubstr("compiled_function"));
  expect_close(gradients(y.sum(), {x, w}), gradients(plain(x * 2).sum(), {x, w}));
  EXPECT_THAT([&] { y.sum().backward(); }, Fails<AutogradError>("retain_graph"));
  EXPECT_EQ(plan_report(f).planned_runs, 1);
}

TEST_F(CompiledGradient, KeepsWhatEachCallNeeds) {
  const auto plain = [](const Tensor& x) { return sin(exp(x)); };
  const auto f = compile(plain);
  const Tensor x = tracked_like({5});
  const Tensor y = f(f(x)).sum();
  const Tensor expected = gradients(plain(plain(x)).sum(), {x})[0];
  EXPECT_THAT(gradients(y, {x}, {}, {.retain_graph = true})[0], IsClose(expected));
  EXPECT_THAT(gradients(y, {x})[0], IsClose(expected));
}

TEST_F(CompiledGradient, CanBeDifferentiatedAgainWithTheSameDraws) {
  const Tensor count = zeros({}, DType::float64);
  const auto plain = [&](const Tensor& x) {
    return dropout(pow(x, 3), 0.5, true) * count.add_(1).clone();
  };
  const Tensor x = tracked_like({20});
  const auto second = [&](const auto& f) {
    manual_seed(3);
    count.zero_();
    const Tensor slope = gradients(f(x).sum(), {x}, {}, {.create_graph = true})[0];
    return std::tuple(gradients((slope * slope).sum(), {x})[0], count.clone(), rand({2}));
  };
  expect_close(second(compile(plain)), second(plain));
}

TEST_F(CompiledGradient, LeavesOutTheResultsThatGetNone) {
  const auto f =
      compile([](const Tensor& x, const Tensor& y) { return std::pair(x * x, sqrt(x) * y); });
  for (int step = 0; step < 3; ++step) {
    const Tensor x = tensor({0.0, 2.0}).requires_grad_();
    const Tensor y = ones({2}).requires_grad_();
    f(x, y).first.sum().backward();
    EXPECT_THAT(x.grad(), HasValues({0, 4}));
    EXPECT_FALSE(y.grad().defined());
  }
  EXPECT_EQ(plan_report(f).plans_made, 2);
}

TEST_F(CompiledGradient, GoesThroughResultsThatShareMemory) {
  const auto plain = [](const Tensor& x) {
    const Tensor y = sin(x);
    return std::tuple(y[0], y.t(), x[1], y.detach());
  };
  const Tensor x = tracked_like({2, 3});
  const auto slope = [&](const auto& f) {
    const auto [row, transposed, of_input, detached] = f(x);
    row.mul_(2);
    return gradients((transposed * transposed).sum() + (row * of_input).sum() + detached.sum(),
                     {x})[0];
  };
  const auto f = compile(plain);
  EXPECT_THAT(slope(f), IsClose(slope(plain)));
  EXPECT_EQ(plan_report(f).planned_runs, 1);
}

TEST_F(CompiledGradient, NoticesAWriteToWhatItHasSaved) {
  const auto f = compile([](const Tensor& x, const Tensor& scale) { return exp(x * scale); });
  const Tensor x = tracked_like({2});
  const Tensor scale = ones({2}, DType::float64);
  const Tensor first = f(x, scale);
  first.detach().zero_();
  EXPECT_THAT([&] { first.sum().backward(); }, Fails<AutogradError>("modified"));
  const Tensor second = f(x, scale);
  scale.zero_();
  EXPECT_THAT([&] { second.sum().backward(); }, Fails<AutogradError>("modified"));
}

TEST_F(CompiledGradient, CountsItsOwnWritesForTheTape) {
  const Tensor x = tracked_like({2});
  const Tensor scale = ones({2}, DType::float64);
  const Tensor y = (x * scale).sum();
  compile([](const Tensor& each) { each.mul_(2); })(scale);
  EXPECT_THAT([&] { y.backward(); }, Fails<AutogradError>("compiled function"));
}

TEST_F(CompiledGradient, RefusesToShowPartOfAResultsGradient) {
  const auto f = compile([](const Tensor& x) {
    const Tensor hidden = sin(x);
    return std::pair(hidden, (hidden * hidden).sum());
  });
  const auto [hidden, loss] = f(tracked_like({3}));
  EXPECT_THAT(([&, &hidden = hidden, &loss = loss] { return gradients(loss, {hidden}); }),
              Fails<AutogradError>("two parts"));
}

TEST_F(CompiledGradient, KeepsWhatALoopWouldTakeLongToComputeAgain) {
  const auto loss = [](const Tensor& w, const Tensor& xs) {
    const auto step = [&](const Tensor& h, const Tensor& x) {
      return std::pair(tanh(mm(h, w) + x), h);
    };
    return square(scan(step, zeros_like(xs[0]), xs).second).mean();
  };
  const Tensor w = randn({16, 16}) / 4;
  const Tensor xs = randn({9, 4, 16});
  const auto f = compile(grad(loss));
  EXPECT_THAT(f(w, xs), IsClose(grad(loss)(w, xs)));
  const std::vector<std::string> steps = plan_report(f).steps;
  EXPECT_EQ(std::ranges::count(steps, "scan"), 2);
  EXPECT_EQ(std::ranges::count_if(steps,
                                  [](const std::string& step) {
                                    return step.find("mm + add + tanh") != std::string::npos;
                                  }),
            1);
}

TEST_F(CompiledGradient, GivesNoneFromABranchThatASizeHasNotTaken) {
  const Tensor w = tracked_like({});
  const auto f = compile([&](const Tensor& x) {
    return cond(x.sym_size(0) > 2, [&] { return x * 1; }, [&] { return x * w; });
  });
  for (const int64_t n : {3, 4, 5, 2}) {
    EXPECT_EQ(f(ones({n}, DType::float64)).requires_grad(), n == 2);
  }
}

TEST_F(CompiledGradient, GoesThroughReadsAndWritesOfRowsInPlace) {
  const auto plain = [](const Tensor& x) {
    const Tensor all = zeros_like(x);
    for (int64_t i = 0; i < 12; ++i) {
      all[i + 1].copy_(sin(all[i] + x[i]));
    }
    return (all * all).sum();
  };
  const Tensor x = tracked_like({256, 64});
  const auto f = compile(plain);
  EXPECT_THAT(gradients(f(x), {x})[0], IsClose(gradients(plain(x), {x})[0]));
  EXPECT_LT(std::ranges::count(plan_report(f).steps, "copy"), 4) << plan_report(f);
}

TEST_F(CompiledGradient, FollowsAnOptimiserThatGrowsOrIsReplaced) {
  const Tensor u = ones({}).requires_grad_();
  const Tensor v = ones({}).requires_grad_();
  std::optional<nn::SGD> optimizer(std::in_place, std::vector{u}, nn::SGDOptions{.lr = 1});
  const auto step = compile([&] {
    optimizer.value().zero_grad();
    (u + v).backward();
    optimizer.value().step();
  });
  step();
  step();
  optimizer.value().add_group({v}, {.lr = 0.5});
  step();
  step();
  EXPECT_THAT(stack({u, v}), HasValues({-3, 0}));
  optimizer.emplace(std::vector{u, v}, nn::SGDOptions{.lr = 10});
  step();
  EXPECT_THAT(stack({u, v}), HasValues({-13, -10}));
}

/// A model with all that a step of training moves.
struct Trainee {
  Trainee() {
    manual_seed(5);
    for (const Tensor& parameter : model.parameters()) {
      nn::init::normal_(parameter);
    }
  }

  Tensor step(const Tensor& x, const Tensor& labels) {
    optimizer.zero_grad();
    Tensor loss = cross_entropy_loss(model(x), labels);
    loss.backward();
    nn::clip_grad_norm_(model.parameters(), 0.5);
    optimizer.step();
    schedule.step();
    return loss;
  }

  nn::Sequential model{nn::Linear(6, 16, {.bias = false}), nn::BatchNorm1d(16), nn::GELU(),
                       nn::Dropout(0.2), nn::Linear(16, 3)};
  nn::AdamW optimizer{model.parameters(), {.lr = 0.05, .weight_decay = 0.1}};
  nn::Schedule schedule{optimizer, nn::curves::one_cycle(12), nn::curves::one_cycle_momentum(12)};
};

std::pair<TensorMap, Tensor> trained(
    Trainee& trainee, const std::function<Tensor(const Tensor&, const Tensor&)>& step) {
  manual_seed(9);
  Tensor loss;
  for (int64_t batch = 0; batch < 12; ++batch) {
    const int64_t count = batch % 4 == 3 ? 5 : 8;
    const Tensor x = randn({count, 6});
    loss = step(x, randint(3, {count}));
  }
  EXPECT_EQ(trainee.schedule.steps(), 12);
  TensorMap state = trainee.model.state_dict();
  state["a gradient"] = trainee.model.parameters()[0].grad();
  return {state, loss};
}

TEST_F(CompiledGradient, TrainsAsEagerCodeDoesInAWholeStep) {
  Trainee eager;
  Trainee planned;
  const auto step =
      compile([&](const Tensor& x, const Tensor& labels) { return planned.step(x, labels); });
  const auto outcome = trained(planned, step);
  expect_close(outcome, trained(eager, std::bind_front(&Trainee::step, &eager)),
               Tolerance{1e-4, 1e-4});
  EXPECT_EQ(plan_report(step).interpreted_runs, 0) << plan_report(step).why_interpreted;
  EXPECT_LE(plan_report(step).plans_made, 3);
  EXPECT_THAT([&] { outcome.second.backward(); }, Fails<AutogradError>("retain_graph"));
}

TEST_F(CompiledGradient, KeepsItsPlanWhileAnOptimiserStepsOutside) {
  Trainee trainee;
  const auto model = compile(trainee.model);
  for (int step = 0; step < 10; ++step) {
    trainee.optimizer.zero_grad();
    cross_entropy_loss(model(randn({8, 6})), randint(3, {8})).backward();
    nn::clip_grad_norm_(trainee.model.parameters(), 0.5);
    trainee.optimizer.step();
    (void)trainee.model(randn({8, 6}));
    (void)trainee.model.state_dict();
  }
  EXPECT_EQ(plan_report(model).plans_made, 1);
  EXPECT_EQ(plan_report(model).planned_runs, 10);
}

}  // namespace
}  // namespace strata
