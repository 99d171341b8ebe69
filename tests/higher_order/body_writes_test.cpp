#include <strata/runtime.h>

#include "higher_order/writing_programs.h"
#include "support.h"

namespace strata::writing {
namespace {

using enum Flow::Kind;

class BodyWrites : public ::testing::TestWithParam<std::string> {
 protected:
  static Way way(Flow::Kind kind = operators) { return run_with(kind, programs().at(GetParam())); }

  static void expect_plain_effect(const Way& other) {
    for (const double sign : {1.0, -0.5}) {
      EXPECT_THAT(outcome(other, some_x(sign)), IsClose(outcome(way(plain), some_x(sign))));
    }
  }

  /// `batched` takes two examples, which take different branches.
  static void expect_effect_by_example(const Way& batched) {
    const Tensor x = stack({some_x(), some_x(-0.5)});
    const Tensor state = stack({some_state(), some_state()});
    const Tensor results = batched(x, state);
    for (const int64_t i : {0, 1}) {
      EXPECT_THAT(flat({results[i], x[i], state[i]}),
                  IsClose(outcome(way(plain), some_x(i == 0 ? 1 : -0.5))));
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Programs, BodyWrites, ::testing::ValuesIn(program_names()),
                         [](const auto& each) { return each.param; });

TEST_P(BodyWrites, HaveThePlainEffect) {
  expect_plain_effect(way());
  expect_plain_effect(way(uncaptured));
}

TEST_P(BodyWrites, AreSeenByModes) {
  SchemaCheckMode checker;
  CallNames calls;
  const ModeScope checking(checker);
  const ModeScope listing(calls);
  expect_plain_effect(way());
}

TEST_P(BodyWrites, RunOnFakes) {
  const Shape shape = way(plain)(some_x(), some_state()).sym_sizes();
  FakeMode fakes;
  const Tensor x = fakes.from_real(some_x());
  const Tensor state = fakes.from_real(some_state());
  const ModeScope scope(fakes);
  EXPECT_EQ(way()(x, state).sym_sizes(), shape);
}

TEST_P(BodyWrites, SurviveTracesAndPasses) {
  for (const bool symbolic : {false, true}) {
    auto graph = trace({.symbolic = symbolic}, way(), some_x(), some_state());
    eliminate_common_subexpressions(graph);
    eliminate_dead_code(graph);
    expect_plain_effect(graph);
    expect_plain_effect(trace(Way(functionalize(Way(graph))), some_x(), some_state()));
  }
}

TEST_P(BodyWrites, AreFunctionalized) {
  expect_plain_effect(functionalize(way()));
  expect_plain_effect(functionalize(way(), {.remove_views = true}));
  const auto graph = trace({.symbolic = true}, Way(functionalize(way())), some_x(), some_state());
  expect_plain_effect(graph);
  for (const Node* const node : graph.nodes()) {
    EXPECT_TRUE(!node->op() || !node->op()->schema().is_mutating() ||
                node->op()->name() == "aten::copy_");
  }
}

TEST_P(BodyWrites, ArePureCallsToAModeBeneathFunctionalize) {
  struct WriteFinder final : Mode {
    Values handle(const Op& op, Arguments args) override {
      EXPECT_TRUE(!is_watching || !op.schema().is_mutating()) << op.name();
      return op.call(args);
    }
    bool is_watching = false;
  } finder;
  const ModeScope scope(finder);
  expect_plain_effect(functionalize([&](const Tensor& x, const Tensor& state) {
    finder.is_watching = true;
    Tensor result = way()(x, state);
    finder.is_watching = false;
    return result;
  }));
}

TEST_P(BodyWrites, ReachTensorsWithGaps) {
  const auto gapped = [](const Tensor& t) { return stack({t, t}, 2).select(2, 1); };
  const auto graph = trace({.symbolic = true}, way(), gapped(some_x()), gapped(some_state()));
  for (const Way& each : {way(), Way(graph), Way(functionalize(way(), {.remove_views = true}))}) {
    EXPECT_THAT(outcome(each, gapped(some_x()), gapped(some_state())),
                IsClose(outcome(way(plain), gapped(some_x()), gapped(some_state()))));
  }
}

TEST_P(BodyWrites, AreBatched) {
  expect_effect_by_example(vmap(way()));
  expect_effect_by_example(vmap(Way(functionalize(way()))));
  expect_effect_by_example(functionalize(Way(vmap(way()))));
}

TEST_P(BodyWrites, AreConstantsOfADerivative) {
  const auto loss = [](const Tensor& w) { return (w * way()(some_x(), some_state())).sum(); };
  const Tensor expected = way(plain)(some_x(), some_state());
  EXPECT_THAT(grad(loss)(ones_like(expected)), IsClose(expected));
}

TEST_P(BodyWrites, AreRefusedInGradModeBeforeAnyIsMade) {
  for (const Flow::Kind kind : {operators, uncaptured}) {
    const Tensor x = some_x();
    const Tensor state = some_state();
    // A function that is never called is looked at only if it is captured.
    if (kind == operators || GetParam() != "no_iterations") {
      EXPECT_THAT([&] { return programs().at(GetParam())({kind}, x, state); },
                  Fails<BodyError>("writes to", "NoGradScope"));
    }
    EXPECT_THAT(flat({x, state}), IsClose(flat({some_x(), some_state()})));
  }
}

TEST(BodyWrite, CopiesNoCacheInAStep) {
  const auto copies_in = [](const Way& way) {
    CallNames calls;
    const Tensor x = some_x();
    const Tensor state = some_state();
    const ModeScope scope(calls);
    (void)way(x, state);
    return std::ranges::count(calls.names, "aten::clone");
  };
  EXPECT_EQ(copies_in(run_with(operators, decode)), 0);
  EXPECT_EQ(copies_in(run_with(operators, carried_cache)), 0);
  EXPECT_EQ(copies_in(functionalize(run_with(operators, decode))), 1);
}

TEST(BodyWrite, LeavesTheVersionOfWhatIsOnlyRead) {
  const Tensor x = some_x();
  const uint64_t version = x.storage().version();
  (void)run_with(operators, carried_cache)(x, some_state());
  EXPECT_EQ(x.storage().version(), version);
}

TEST(BodyWrite, ReachesArgumentsOfAGraphThatAlias) {
  const auto graph = trace(run_with(operators, carried_cache), some_x(), some_state());
  const Tensor both = some_x();
  (void)graph(both, both);
  EXPECT_THAT(both, IsClose(some_x() * 8));
}

TEST(BodyWrite, IsRefusedUnderAnInnerNoGradScope) {
  const Tensor total = zeros({2});
  const auto step = [&](Operands given) -> Tensors {
    const NoGradScope no_grad;
    total[0].add_(1);
    return {given[0], given[1]};
  };
  for (const Flow::Kind kind : {operators, uncaptured}) {
    EXPECT_THAT([&] { return Flow{kind}.fold(step, zeros({2}), some_x()); },
                Fails<BodyError>("captures", "add_"));
  }
  EXPECT_THAT(total, HasValues({0.0, 0.0}));
}

TEST(BodyWrite, ToItsOwnTensorsIsDifferentiatedAsAConstant) {
  for (const Flow::Kind kind : {operators, uncaptured}) {
    const auto step = [&](Operands given) -> Tensors {
      const Tensor scale = run_with(operators, own_cache)(some_x(), {}).sum();
      return {given[0] + given[1] * scale, given[0].clone().add_(1)};
    };
    const Tensor x = some_x().requires_grad_();
    const Tensor scale = run_with(plain, own_cache)(some_x(), {}).sum();
    EXPECT_THAT(gradients(Flow{kind}.fold(step, zeros({2}), x)[0].sum(), {x})[0],
                IsClose(ones({3, 2}) * scale));
  }
}

TEST(BodyWrite, IsTracedUnderAnOuterNoGradScopeButNeverDifferentiated) {
  const Way bare = [](const Tensor& x, const Tensor& state) {
    return carried_cache({operators}, x, state);
  };
  const auto graph = [&] {
    const NoGradScope no_grad;
    return trace(bare, some_x(), some_state());
  }();
  EXPECT_THAT(outcome(graph, some_x()), IsClose(outcome(run_with(plain, carried_cache), some_x())));
  const auto loss = [&](const Tensor& x) { return graph(x, some_state()).sum(); };
  EXPECT_THROW(loss(some_x().requires_grad_()).backward(), Error);
  EXPECT_THROW((void)grad(loss)(some_x()), AutogradError);
  EXPECT_THROW((void)jvp(loss, some_x(), some_x()), AutogradError);
}

TEST(BodyWrite, CannotChangeTheGeometryOfAnOperand) {
  const NoGradScope no_grad;
  const TensorFunction reshape = [](Operands given) -> Tensors { return {given[0].unsqueeze_(0)}; };
  EXPECT_THAT([&] { return Flow{operators}.choose(tensor(true), reshape, reshape, {some_x()}); },
              Fails<BodyError>("geometry", "operands"));
}

TEST(BodyWrite, ToATensorThatExamplesShareIsMadeOnceOrRefused) {
  const NoGradScope no_grad;
  const Tensor count = zeros({});
  const TensorFunction counted = [&](Operands given) -> Tensors {
    return {given[0] + count.add_(1)};
  };
  const Way by_state = [&](const Tensor& x, const Tensor& state) {
    return Flow{operators}.choose(state.sum() > 0, counted, counted, {x});
  };
  (void)vmap([&](const Tensor& x) { return by_state(x, ones({})); })(some_x());
  EXPECT_THAT([&] { return vmap(by_state)(some_x(), some_state()); },
              Fails<BodyError>("not batched"));
  EXPECT_EQ(count.item<double>(), 1);
}

TEST(BodyWrite, OfAMapMayReachOnlyItsRow) {
  const NoGradScope no_grad;
  for (const Flow::Kind kind : {operators, uncaptured}) {
    const Tensor xs = some_x();
    const auto each = [&](const TensorFunction& f, const Tensor& rows) {
      return map(
          {.batch_size = 2}, [&](const Tensor& row) { return Flow{kind}.call(f, {row})[0]; }, rows);
    };
    const TensorFunction doubles = [](Operands row) -> Tensors { return {row[0].mul_(2)}; };
    const TensorFunction strays = [&](Operands /*row*/) -> Tensors { return {xs[2].mul_(2)}; };
    const auto double_rows = [&](const Tensor& rows) { return each(doubles, rows); };
    EXPECT_THAT([&] { return each(strays, xs); }, Fails<BodyError>("captures", "mul_"));
    EXPECT_THAT([&] { return functionalize(double_rows)(xs); }, Fails<BodyError>("xs", "mul_"));
    EXPECT_THAT(double_rows(xs), IsClose(some_x() * 2));
    EXPECT_THAT(vmap(double_rows)(xs), IsClose(some_x() * 4));
    EXPECT_THAT(xs, IsClose(some_x() * 4));
  }
}

TEST(BodyWrite, WorksInAnOperatorOfOnesOwn) {
  Library lib("own_writes");
  const SpecRule specs = [](ShapeContext& context, Arguments args) {
    return Subgraph::of(args[0]).result_specs(context, tensors_of(args));
  };
  const Op twice = lib.define("twice(Callable body, Tensor[] operands) -> Tensor[]")
                       .default_kernel([](const Op& /*op*/, Arguments args) {
                         (void)Subgraph::of(args[0])(tensors_of(args));
                         return Values{Subgraph::of(args[0])(tensors_of(args))};
                       });
  define_writing_form(lib, "own_writes::twice", {specs});
  const Way way = [&](const Tensor& x, const Tensor& state) {
    const NoGradScope no_grad;
    const auto body = [&](Operands /*none*/) -> Tensors { return {state.add_(x)}; };
    const auto [bodies, outside] = capture({body}, {}, {}, Writable::all());
    return call_with_bodies(twice, Values{bodies[0], outside})[0];
  };
  const Tensor after = some_state() + some_x() * 2;
  for (const Way& each :
       {way, Way(vmap(way)), Way(functionalize(way)), Way(trace(way, some_x(), some_state()))}) {
    EXPECT_THAT(outcome(each, some_x()), IsClose(flat({after, some_x(), after})));
  }
}

TEST(BodyLayouts, AreNeverHeldAgainstACallThatTracesNothing) {
  const std::vector<Program> all = {
      [](const Flow& flow, const Tensor& x, const Tensor& state) {
        const auto viewed = [](Operands v) -> Tensors { return {v[0].unsqueeze(0) * v[1].t()[1]}; };
        return flow.choose(x.sum() > 0, viewed, viewed, {x.select(1, 0), state[0].expand({3, 2})});
      },
      [](const Flow& flow, const Tensor& x, const Tensor& state) {
        const auto step = [](Operands v) -> Tensors {
          return {v[0] + v[1], v[0].diagonal() * v[1][1]};
        };
        return flat(flow.fold(step, state.t(), x.t()));
      },
      [](const Flow& flow, const Tensor& x, const Tensor& state) {
        const auto raw = [](Operands v) -> Tensors { return {as_strided(v[0], {2}, {2}) * 2}; };
        return flow.choose(x.sum() > 0, raw, raw, {state.select(1, 1)});
      },
      [](const Flow& flow, const Tensor& x, const Tensor& state) {
        const auto raw = [](Operands v) -> Tensors {
          return {v[0] + v[1], as_strided(v[0], {3}, {1}) * 2};
        };
        return flat(flow.fold(raw, state.t(), x.t()));
      }};
  for (const Program program : all) {
    const Way way = run_with(operators, program);
    const Tensor expected = run_with(plain, program)(some_x(), some_state());
    const Tensor xs = stack({some_x(), some_x(-1)});
    const Tensor states = stack({some_state(), some_state()});
    EXPECT_THAT(way(some_x(), some_state()), IsClose(expected));
    EXPECT_THAT(functionalize(way, {.remove_views = true})(some_x(), some_state()),
                IsClose(expected));
    EXPECT_THAT(vmap(way)(xs, states)[0], IsClose(expected));
    EXPECT_THAT(vmap(Way(functionalize(way, {.remove_views = true})))(xs, states)[0],
                IsClose(expected));
  }
}

}  // namespace
}  // namespace strata::writing
