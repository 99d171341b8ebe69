#include <strata/strata.h>

#include <cmath>
#include <utility>

#include "nn/waves.h"
#include "scratch_folder.h"

namespace strata::nn {
namespace {

constexpr LineSearch wolfe = LineSearch::strong_wolfe;

/// Its minimum is 0, where all elements are 1.
Tensor rosenbrock(const Tensor& x) {
  const Tensor head = x.slice(0, 0, -1);
  return sum(100 * square(x.slice(0, 1) - square(head)) + square(1 - head));
}

/// Minimises `loss` over `x`.
struct Descent {
  explicit Descent(const LBFGSOptions& options, const Tensor& start = wave({4}))
      : x(start.requires_grad_()), optimizer({x}, options) {}

  Tensor evaluate() {
    optimizer.zero_grad();
    const Tensor value = loss(x);
    value.backward();
    return value.detach();
  }
  Tensor step() {
    return optimizer.step([this] {
      ++calls;
      return evaluate();
    });
  }

  Tensor x;
  LBFGS optimizer;
  std::function<Tensor(const Tensor&)> loss = rosenbrock;
  int calls = 0;
};

auto IsExactly(const Tensor& expected) { return IsClose(expected, Tolerance{0, 0}); }

/// `digests` are those of PyTorch's parameter after each step, and `calls` is its count in all.
void expect_descent(const LBFGSOptions& options, const std::vector<double>& digests, int calls) {
  Descent descent(options);
  for (const double expected : digests) {
    descent.step();
    EXPECT_THAT(descent.x, HasDigest(expected));
  }
  EXPECT_EQ(descent.calls, calls);
}

TEST(LBFGS, StepsAsPyTorchsDoes) {
  expect_descent({.lr = 0.1, .max_iter = 4}, {1.843945433, 0.8953930083, 0.2838133687}, 12);
  expect_descent({.max_iter = 4, .line_search_fn = wolfe},
                 {1.525464582, 0.01241859102, 0.01561511474}, 15);
  expect_descent(
      {.lr = 0.01, .max_iter = 3, .max_eval = 30, .history_size = 2, .line_search_fn = wolfe},
      {1.524038528, 0.09863403638, 0.1119064274}, 31);
  expect_descent({.lr = 30, .max_iter = 3, .max_eval = 30, .line_search_fn = wolfe},
                 {0.1505577941, 0.1610033624, 0.2258703721}, 31);
}

TEST(LBFGS, FindsTheOptimumAndGivesTheFirstLoss) {
  for (const bool maximize : {false, true}) {
    Descent descent({.max_iter = 200, .line_search_fn = wolfe, .maximize = maximize});
    descent.loss = [=](const Tensor& x) { return rosenbrock(x) * (maximize ? -1 : 1); };
    const NoGradScope no_grad;
    EXPECT_THAT(descent.step(), IsClose(descent.loss(wave({4}))));
    EXPECT_THAT(descent.x, IsClose(ones({4}, DType::float64), Tolerance{0, 1e-4}));
  }
}

TEST(LBFGS, TakesParametersOfAnyDTypeAndLayoutTogether) {
  const Tensor target = tensor({{1.0, -2.0}, {0.5, 3.0}});
  const std::vector parameters{zeros({2, 2}).t().requires_grad_(),
                               zeros({2, 2}, DType::bfloat16).requires_grad_(),
                               zeros({2, 2}, DType::complex128).requires_grad_(),
                               ones({}).requires_grad_(),
                               ones({0}).requires_grad_(),
                               ones({2}, DType::int8)};
  LBFGS optimizer(parameters, {.line_search_fn = wolfe});
  optimizer.step([&] {
    optimizer.zero_grad();
    const Tensor loss = sum(square(parameters[0] - target) + square(parameters[1] - target) +
                            square(abs(parameters[2] - complex(target, -target) + 1e-9)));
    loss.backward();
    return loss;
  });
  const Tolerance tolerance{0, 0.02};
  EXPECT_THAT(parameters[0], IsClose(target, tolerance));
  EXPECT_THAT(parameters[1].to(DType::float32), IsClose(target, tolerance));
  EXPECT_THAT(parameters[2].to(DType::complex64), IsClose(complex(target, -target), tolerance));
  EXPECT_THAT(parameters[3], HasValues(1));
}

TEST(LBFGS, ResumesExactlyFromACheckpoint) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/progress.safetensors";
  for (const LineSearch search : {LineSearch::none, wolfe}) {
    Descent whole({.lr = 0.2, .max_iter = 4, .history_size = 3, .line_search_fn = search});
    Schedule schedule(whole.optimizer, curves::exponential(0.5));
    for (int step = 0; step < 3; ++step) {
      Checkpoint{{"optimizer", whole.optimizer}}.save(path);
      Descent resumed({}, whole.x.detach().clone());
      Checkpoint{{"optimizer", resumed.optimizer}}.load(path);
      whole.step();
      resumed.step();
      EXPECT_THAT(resumed.x, IsExactly(whole.x));
      EXPECT_EQ(resumed.optimizer.iterations(), whole.optimizer.iterations());
      schedule.step();
    }
    EXPECT_DOUBLE_EQ(whole.optimizer.lr(0), 0.025);
  }
}

TEST(LBFGS, AStepThatThrowsLosesNothing) {
  for (const LineSearch search : {LineSearch::none, wolfe}) {
    const LBFGSOptions options{
        .lr = 0.1, .max_iter = 5, .history_size = 2, .line_search_fn = search};
    Descent steady(options);
    Descent troubled(options);
    steady.step();
    troubled.step();
    for (int failing = 1; failing <= 4; ++failing) {
      troubled.calls = 0;
      troubled.loss = [&](const Tensor& x) {
        return troubled.calls == failing ? throw std::runtime_error("no factor") : rosenbrock(x);
      };
      EXPECT_THAT([&] { troubled.step(); }, Fails<std::runtime_error>("no factor"));
      EXPECT_THAT(troubled.x, IsExactly(steady.x));
    }
    troubled.loss = rosenbrock;
    steady.step();
    troubled.step();
    EXPECT_THAT(troubled.x, IsExactly(steady.x));
  }
}

TEST(LBFGS, BacksAwayFromNaNOrSaysSo) {
  const auto barrier = [](const Tensor& x) { return sum(100 * x - log(x)); };
  Descent searching({.line_search_fn = wolfe}, full({1}, 0.03, DType::float64));
  searching.loss = barrier;
  searching.step();
  EXPECT_NEAR(searching.x.item<double>(), 0.01, 1e-5);
  // One iteration has no calls to spare, and the first finite point that it finds is worse.
  Descent hurried({.max_iter = 1, .line_search_fn = wolfe}, full({1}, 0.0157, DType::float64));
  hurried.loss = barrier;
  hurried.step();
  EXPECT_NEAR(hurried.x.item<double>(), 0.01, 0.003);
  Descent blind({}, full({1}, 0.5));
  blind.loss = barrier;
  EXPECT_THAT([&] { blind.step(); }, Fails<ValueError>("call 2", "nan", "strong_wolfe"));
  EXPECT_THAT(blind.x, HasValues({0.5}));
  EXPECT_EQ(blind.optimizer.iterations(), 0);
  blind.loss = [](const Tensor& x) { return sum(sqrt(x - 0.5)); };
  EXPECT_THAT([&] { blind.step(); }, Fails<ValueError>("call 1", "inf", "start where"));
}

TEST(LBFGS, TakesACompiledClosureAndRunsEagerlyUnderCompile) {
  const CleanStateScope clean;  // Plans run only where no mode is active.
  const LBFGSOptions options{.max_iter = 3, .line_search_fn = wolfe};
  Descent plain(options);
  Descent inner(options);
  Descent outer(options);
  const auto closure = compile([&] { return inner.evaluate(); });
  const auto step = compile([&] { return outer.step(); });
  for (int i = 0; i < 2; ++i) {
    const Tensor loss = plain.step();
    EXPECT_THAT(inner.optimizer.step(closure), IsClose(loss));
    EXPECT_THAT(step(), IsExactly(loss));
  }
  EXPECT_THAT(inner.x, IsClose(plain.x));
  EXPECT_EQ(plan_report(closure).planned_runs, plain.calls);
  EXPECT_THAT([&] { return trace([&](const Tensor& /*x*/) { return outer.step(); }, ones({1})); },
              Fails<TraceError>("LBFGS", "only the closure"));
  EXPECT_THAT(outer.x, IsExactly(plain.x));
}

TEST(LBFGS, KeepsItsOwnArithmeticOutOfAutocast) {
  Descent plain({.lr = 0.1}, wave({4}).to(DType::float32));
  Descent cast({.lr = 0.1}, wave({4}).to(DType::float32));
  plain.step();
  Autocast autocast;
  const ModeScope scope(autocast);
  cast.step();
  EXPECT_THAT(cast.x, IsExactly(plain.x));
}

TEST(LBFGS, FollowsAModuleThatIsConverted) {
  Linear layer(3, 1);
  LBFGS optimizer(layer.parameters(), {.max_iter = 2, .line_search_fn = wolfe});
  const auto closure = [&] {
    optimizer.zero_grad();
    const Tensor loss = sum(pow(abs(layer(eye(3, layer.weight.dtype())) - 2), 4));
    loss.backward();
    return loss;
  };
  auto last = optimizer.step(closure).item<double>();
  for (const DType dtype : {DType::float64, DType::complex128}) {
    layer.to(dtype);
    optimizer.load_state_dict(optimizer.state_dict());
    const auto loss = optimizer.step(closure).item<double>();
    EXPECT_LT(loss, std::exchange(last, loss));
    EXPECT_EQ(optimizer.state_dict().at("state.move").dtype(), DType::float64);
  }
}

TEST(LBFGS, RejectsBadArguments) {
  const Tensor w = ones({2}).requires_grad_();
  EXPECT_THAT([&] { LBFGS({w, w}); }, Fails<ValueError>("LBFGS", "twice"));
  EXPECT_THAT([&] { LBFGS({w}, {.history_size = 0}); }, Fails<ValueError>("'history_size' is 0"));
  EXPECT_THAT([&] { LBFGS({w}, {.lr = -1}); }, Fails<ValueError>("'lr' is -1"));
  LBFGS optimizer({w});
  EXPECT_THAT([&] { optimizer.step(); }, Fails<TypeError>("needs a closure"));
  EXPECT_THAT([&] { optimizer.step(nullptr); }, Fails<ValueError>("'closure' is empty"));
  EXPECT_THAT([&] { optimizer.step([&] { return w * 2; }); }, Fails<TypeError>("float32[2]"));
  EXPECT_THAT([&] { return optimizer.lr(1); }, Fails<IndexError>("no group 1"));
  EXPECT_THAT([&] { Schedule(optimizer, curves::one_cycle(9), curves::one_cycle_momentum(9)); },
              Fails<ValueError>("no momentum"));
}

TEST(LBFGS, ListsEveryFaultOfAStateAndChangesNothing) {
  Descent trained({.lr = 0.1, .max_iter = 3});
  trained.step();
  TensorMap state = trained.optimizer.state_dict();
  state["state.move"] = ones({3});
  state["state.pairs.0.curvature"] = tensor(0.0, DType::float64);
  state.erase("state.pairs.0.move");
  Descent fresh({});
  EXPECT_THAT([&] { fresh.optimizer.load_state_dict(state); },
              Fails<StateError>(R"("state.move" is float32[3])", "'curvature' is 0",
                                R"(missing: "state.pairs.0.move")"));
  state["state.pair_count"] = tensor(INT64_MAX / 2);
  EXPECT_THAT([&] { fresh.optimizer.load_state_dict(state); }, Fails<StateError>("pair_count"));
  EXPECT_THAT([&] { fresh.optimizer.load_state_dict(Adam({fresh.x}).state_dict()); },
              Fails<StateError>("is_LBFGS"));
  EXPECT_EQ(fresh.optimizer.lr(0), 1);
  EXPECT_EQ(fresh.optimizer.iterations(), 0);
}

}  // namespace
}  // namespace strata::nn
