#include <strata/strata.h>

#include <cmath>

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

  Tensor clipped_step(const Tensor& x) {
    optimizer.zero_grad();
    (model(x) * x.narrow(1, 0, 2)).mean().backward();
    const nn::GradNorm norm = nn::clip_grad_norm_(model.parameters(), 0.01);
    optimizer.step();
    return full({}, norm.value);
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
  const auto slowing = [&](const Tensor& v) {
    step(v);
    traced.optimizer.set_lr(0, traced.optimizer.lr(0) / 2);
  };
  EXPECT_THAT([&] { return trace(slowing, x); },
              Fails<TraceError>("optimiser", "between the runs"));
  EXPECT_THAT([&] { return trace([&](const Tensor& v) { return v * schedule.steps(); }, x); },
              Fails<TraceError>("schedule", "between the runs"));
  EXPECT_THAT([&] { return trace(functionalize(step), x); }, Fails<TraceError>("transform"));
  traced.expect_like(plain);
  EXPECT_THAT(functionalize(trace(step, x))(x), IsClose(plain.step(x)));
  EXPECT_THAT(step(x), IsClose(plain.step(x)));
  traced.expect_like(plain);
}

TEST(TracedTraining, ClipsByTheNormOfEachRun) {
  Trainer plain;
  Trainer traced;
  const auto graph = trace([&](const Tensor& x) { return traced.clipped_step(x); }, ones({4, 3}));
  const auto again = trace(graph, ones({4, 3}));
  for (const auto* const each : {&graph, &again, &graph}) {
    const Tensor x = randn({4, 3});
    EXPECT_THAT((*each)(x), IsClose(plain.clipped_step(x)));
    traced.expect_like(plain);
  }
  EXPECT_THAT([&] { return functionalize(graph)(randn({4, 3})); }, Fails<GuardError>("grad()"));
  traced.expect_like(plain);
  EXPECT_THAT([&] { return graph(full({4, 3}, NAN)); }, Fails<ValueError>("nothing was clipped"));
  EXPECT_EQ(fmt::format("{:.1f}", nn::GradNorm{2.0}), "2.0");
}

TEST(TracedTraining, EachRunFreezesWhatTheFunctionDoes) {
  const auto partly_frozen = [](const Tensor& w, const Tensor& x) {
    w.requires_grad_(false);
    const Tensor y = w * x;
    return (y + w.requires_grad_()).sum();
  };
  const Tensor x = full({2}, 3.0);
  const Tensor w = ones({2}).requires_grad_();
  trace([&](const Tensor& v) { return partly_frozen(w, v); }, x)(x).backward();
  EXPECT_THAT(w.grad(), HasValues({1, 1}));
  trace(partly_frozen, w, x)(w, x).backward();
  EXPECT_THAT(w.grad(), HasValues({2, 2}));

  const auto ends_frozen = trace(
      [&](const Tensor& v) {
        (w.requires_grad_() * v).sum().backward();
        w.requires_grad_(false);
      },
      x);
  w.sum().backward();
  ends_frozen(x);
  ends_frozen(x);
  EXPECT_FALSE(w.requires_grad());
  EXPECT_THAT(w.grad(), HasValues({9, 9}));
}

TEST(TracedTraining, EachRunLoadsAState) {
  nn::Linear online(2, 1);
  nn::Linear target(2, 1);
  const auto graph =
      trace([&](const Tensor& /*x*/) { target.load_state_dict(online.state_dict()); }, ones({1}));
  online.weight.detach().fill_(3);
  graph(ones({1}));
  EXPECT_THAT(target.weight, IsClose(full({1, 2}, 3.0)));
}

}  // namespace
}  // namespace strata
