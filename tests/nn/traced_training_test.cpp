#include <strata/strata.h>

#include "support.h"

namespace strata {
namespace {

struct NormedLayer : nn::Module<NormedLayer> {
  nn::Linear& layer = add_module("layer", nn::Linear(3, 2));
  nn::BatchNorm1d& norm = add_module("norm", nn::BatchNorm1d(2));

  [[nodiscard]] Tensor forward(const Tensor& x) const { return norm(layer(x)); }
};

NormedLayer seeded_layer() {
  manual_seed(1);
  return {};
}

/// A model and its optimiser, which start alike each time.
struct Trainer {
  Tensor step(const Tensor& x) {
    optimizer.zero_grad();
    const Tensor loss = (model(x) * x.narrow(1, 0, 2)).mean();
    loss.backward();
    optimizer.step();
    return loss.detach();
  }

  void expect_like(Trainer& plain) {
    for (const auto& [name, tensor] : plain.model.state_dict()) {
      EXPECT_THAT(model.state_dict().at(name), IsClose(tensor)) << name;
    }
    for (const auto& [name, tensor] : plain.optimizer.state_dict()) {
      EXPECT_THAT(optimizer.state_dict().at(name), IsClose(tensor)) << name;
    }
  }

  NormedLayer model = seeded_layer();
  nn::Adam optimizer{model.parameters(), {.lr = 0.1, .eps = 1e-3}};
};

TEST(TracedTraining, EachRunIsOnePlainStepAndTracingIsNone) {
  for (const int way : {0, 1, 2, 3}) {
    Trainer plain;
    Trainer traced;
    auto graph =
        trace({.symbolic = true}, [&](const Tensor& x) { return traced.step(x); }, ones({4, 3}));
    if (way == 1) {
      eliminate_common_subexpressions(graph);
      eliminate_dead_code(graph);
    } else if (way == 2) {
      use_plans(graph);
    } else if (way == 3) {
      graph = trace({.symbolic = true}, graph, ones({4, 3}));
    }
    traced.expect_like(plain);
    EXPECT_FALSE(traced.model.layer.weight.grad().defined());
    for (int64_t run = 0; run < 3; ++run) {
      const Tensor x = run == 2 ? randn({3, 6}).t() : randn({4 + run, 3});
      EXPECT_THAT(graph(x), IsClose(plain.step(x)));
      traced.expect_like(plain);
      EXPECT_THAT(traced.model.layer.weight.grad(), IsClose(plain.model.layer.weight.grad()));
      plain.optimizer.set_lr(0, 0.01);
      traced.optimizer.set_lr(0, 0.01);
    }
  }
}

TEST(TracedTraining, GradientsGatherAcrossRunsAndCanBeRead) {
  const Tensor w = ones({2}).requires_grad_();
  const auto graph = trace(
      [&](const Tensor& x) {
        (w * x).sum().backward();
        const NoGradScope no_grad;
        w.sub_(w.grad());
      },
      ones({2}));
  graph(tensor({1.0, 2.0}));
  graph(tensor({1.0, 2.0}));
  EXPECT_THAT(w.grad(), HasValues({2, 4}));
  EXPECT_THAT(w, HasValues({-2, -5}));
  w.requires_grad_(false);
  EXPECT_THAT([&] { graph(ones({2})); }, Fails<GuardError>("required grad"));
}

TEST(TracedTraining, AGradientThatIsReadFirstIsGuardedBeforeAnyWrite) {
  const Tensor w = ones({2}).requires_grad_();
  w.set_grad(ones({2}));
  const auto graph = trace([&](const Tensor& x) { return x.add_(1) * w.grad(); }, ones({2}));
  w.set_grad(full({2}, 3.0));
  const Tensor x = ones({2});
  EXPECT_THAT(graph(x), HasValues({6, 6}));
  w.set_grad({});
  EXPECT_THAT([&] { return graph(x); }, Fails<GuardError>("grad()", "trace it again"));
  EXPECT_THAT(x, HasValues({2, 2}));
}

TEST(TracedTraining, AnOptimiserThatTheFunctionMakesIsNewOnEachRun) {
  const Tensor w = zeros({1}).requires_grad_();
  const auto graph = trace(
      [&](const Tensor& x) {
        nn::SGD optimizer({w}, {.lr = 1, .momentum = 0.5});
        optimizer.zero_grad();
        (w * x).sum().backward();
        optimizer.step();
      },
      ones({1}));
  graph(ones({1}));
  graph(ones({1}));
  EXPECT_THAT(w, HasValues({-2}));
}

TEST(TracedTraining, RefusesHostStateThatARunCouldNotRepeat) {
  Trainer plain;
  Trainer traced;
  nn::Schedule schedule(traced.optimizer, [](int64_t step) { return 1.0 / (1.0 + step); });
  const auto step = [&](const Tensor& x) { return traced.step(x); };
  const Tensor x = randn({4, 3});
  EXPECT_THAT(
      [&] {
        return trace(
            [&](const Tensor& v) {
              step(v);
              schedule.step();
            },
            x);
      },
      Fails<TraceError>("optimiser", "between the runs"));
  EXPECT_THAT([&] { return trace(functionalize(step), x); }, Fails<TraceError>("transform"));
  traced.expect_like(plain);
  EXPECT_THAT(step(x), IsClose(plain.step(x)));  // The moments must not be made by functionalize.
  EXPECT_THAT(functionalize(trace(step, x))(x), IsClose(plain.step(x)));
  traced.expect_like(plain);
}

}  // namespace
}  // namespace strata
