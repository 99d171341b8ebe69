#include <strata/strata.h>

#include "support.h"

// What a traced function does besides calling operators is recorded, or refused.
namespace strata {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using ::testing::ThrowsMessage;

Tensor leaf_of_two() { return tensor({0.4, 1.3}).requires_grad_(); }

Tensor with_reversal(const Tensor& x) {
  const Tensor h = x * 3;
  if (h.requires_grad()) {
    h.register_hook([](const Tensor& grad) { return -grad; });
  }
  return h * 2;
}

struct RoundInPlace final : Mode {
  Values handle(const Op& op, Arguments args) override {
    Values results = op.call(args);
    if (op.name() == "aten::mul") {
      round_(results[0].as<Tensor>());
    }
    return results;
  }
};

Tensor rounded_triple(const Tensor& x) {
  RoundInPlace mode;
  const ModeScope scope(mode);
  return x * 3.0;
}

TEST(TracedHook, IsRegisteredByEachRun) {
  const Tensor x = leaf_of_two();
  const auto graph = trace(with_reversal, x);
  EXPECT_THAT(gradients(graph(x).sum(), {x})[0], HasValues({-6, -6}));
  EXPECT_THAT(gradients(trace(graph, x)(x).sum(), {x})[0], HasValues({-6, -6}));
  EXPECT_THAT(gradients(trace(functionalize(with_reversal), x)(x).sum(), {x})[0],
              HasValues({-6, -6}));
}

TEST(TracedHook, AQuestionAboutGradientsIsGuarded) {
  const auto graph = trace(with_reversal, ones({2}));
  EXPECT_THAT(graph(ones({2})), HasValues({6, 6}));
  EXPECT_THAT([&] { (void)graph(leaf_of_two()); },
              ThrowsMessage<GuardError>(HasSubstr("asked whether")));
}

TEST(TracedHook, OneThatTheTracesOwnBackwardHasUsedLeavesOnlyItsCalls) {
  const auto graph = trace(
      [](const Tensor& x) { return gradients(with_reversal(x).sum(), {x})[0]; }, leaf_of_two());
  EXPECT_THAT(graph.calls_of("strata::register_hook"), IsEmpty());
  EXPECT_THAT(graph(ones({2})), HasValues({-6, -6}));
}

TEST(TracedHook, OneThatWasRemovedIsNotRecorded) {
  const auto f = [](const Tensor& x) {
    x.register_hook([](const Tensor& grad) { return grad * 9; }).remove();
    return x * 2;
  };
  const Tensor x = leaf_of_two();
  EXPECT_THAT(gradients(trace(f, x)(x).sum(), {x})[0], HasValues({2, 2}));
}

TEST(TracedHook, TracingPutsNoneOnARealTensor) {
  const Tensor w = leaf_of_two();
  const auto graph = trace(
      [&](const Tensor& x) {
        w.register_hook([](const Tensor& grad) { return grad * 9; });
        return x * w;
      },
      ones({2}));
  EXPECT_THAT(gradients(w.sum(), {w})[0], HasValues({1, 1}));
  EXPECT_THAT(gradients(graph(ones({2})).sum(), {w})[0], HasValues({9, 9}));
}

TEST(TracedHook, ItsTensorIsNotMergedWithAnEqualOne) {
  const Tensor x = leaf_of_two();
  auto graph = trace([](const Tensor& v) { return with_reversal(v) + v * 3; }, x);
  eliminate_common_subexpressions(graph);
  eliminate_dead_code(graph);
  EXPECT_THAT(gradients(graph(x).sum(), {x})[0], HasValues({-3, -3}));
}

TEST(TracedHook, OneThatCapturesATracedTensorIsRefused) {
  const auto f = [](const Tensor& x) {
    const Tensor h = x * 1;
    h.register_hook([mask = x > 1](const Tensor& grad) { return grad * mask; });
    return h;
  };
  EXPECT_THAT([&] { (void)trace(f, leaf_of_two()); },
              ThrowsMessage<TraceError>(HasSubstr("captures one in a hook")));
}

TEST(TracedHook, AMapThatHasOneIsUnrolledAndABranchRefused) {
  const Tensor x = leaf_of_two();
  const auto graph = trace([](const Tensor& v) { return map(with_reversal, v); }, x);
  EXPECT_THAT(gradients(graph(x).sum(), {x})[0], HasValues({-6, -6}));
  const auto branch = [](const Tensor& v) {
    return cond(v.sum() > 0, with_reversal, with_reversal, v);
  };
  EXPECT_THAT([&] { (void)trace(branch, x); },
              ThrowsMessage<BodyError>(HasSubstr("requires grad")));
}

TEST(TracedHook, APlanKeepsTheGuard) {
  auto graph = trace(with_reversal, ones({2}));
  use_plans(graph);
  EXPECT_THAT(graph(ones({2})), HasValues({6, 6}));
  EXPECT_THROW((void)graph(leaf_of_two()), GuardError);
}

TEST(TracedMode, AReplacedResultHasItsValueButNoGradient) {
  const Tensor x = leaf_of_two();
  const auto graph = trace(rounded_triple, ones({2}));
  const Tensor y = graph(x);
  EXPECT_THAT(y, HasValues({1, 4}));
  EXPECT_THAT([&] { y.sum().backward(); },
              ThrowsMessage<AutogradError>(HasSubstr("a mode replaced the result of aten::mul")));
  EXPECT_THROW((void)jvp(graph, ones({2}), ones({2})), AutogradError);
  EXPECT_THROW((void)grad([&](const Tensor& v) { return graph(v).sum(); })(x), AutogradError);
}

TEST(TracedMode, ABackwardPassInTheTraceIsStraightThrough) {
  const auto slope = [](const Tensor& x) { return gradients(rounded_triple(x).sum(), {x})[0]; };
  EXPECT_THAT(trace(slope, leaf_of_two())(leaf_of_two()), HasValues({3, 3}));
}

TEST(TracedMode, OneThatOnlyWatchesLeavesNoMark) {
  const auto f = [](const Tensor& x) {
    FlopCounter counter;
    const ModeScope scope(counter);
    return sin(x).mul_(2);
  };
  EXPECT_THAT(trace(f, ones({2})).nodes(), SizeIs(4));
}

TEST(TracedStore, IsRefusedAndUndone) {
  Tensor kept = tensor(7.0);
  EXPECT_THAT([&] { (void)trace([&](const Tensor& x) { return kept = kept + x; }, tensor(1.0)); },
              ThrowsMessage<TraceError>(HasSubstr("stores a tensor outside itself")));
  EXPECT_THAT(kept, HasValues(7));
}

TEST(TracedStore, ToABufferIsRefusedAndUndone) {
  nn::BatchNorm1d norm(1);
  const auto f = [&](const Tensor& x) { return norm.running_mean = norm.running_mean + x; };
  EXPECT_THROW((void)trace(f, ones({1})), TraceError);
  EXPECT_THAT(norm.running_mean, HasValues({0}));
}

TEST(TracedMode, ItsRefusalOfAGradientOutlastsATraceWithoutOne) {
  struct Doubles final : Mode {
    Values handle(const Op& op, Arguments args) override {
      return {op.call(args)[0].as<Tensor>() * 2};
    }
  };
  const auto f = [](const Tensor& x) {
    Doubles mode;
    const ModeScope scope(mode);
    return exp(x);
  };
  const auto again = trace(functionalize(trace(f, ones({1}))), ones({1}));
  const Tensor y = again(zeros({1}).requires_grad_());
  EXPECT_THAT(y, HasValues({2}));
  EXPECT_THAT([&] { y.sum().backward(); }, Fails<AutogradError>("a mode replaced"));
}

TEST(TracedStore, ExportRefusesOneToAPlainMember) {
  Tensor last = tensor(7.0);
  nn::Lambda module([&](const Tensor& x) { return last = x * 2; });
  EXPECT_THROW((void)export_program(module, ones({2})), TraceError);
  EXPECT_THAT(last, HasValues(7));
}

TEST(TracedStore, OfARealTensorIsRefusedAndUndone) {
  Tensor scale = tensor(2.0);
  const Tensor later = tensor(3.0);
  const auto f = [&](const Tensor& x) {
    Tensor y = x * scale;
    scale = later;
    return y;
  };
  EXPECT_THROW((void)trace(f, ones({})), TraceError);
  EXPECT_THAT(scale, HasValues(2));
}

TEST(TracedStore, LeavesAStaticItsValue) {
  const auto f = [](const Tensor& x) {
    static const Tensor table = arange(3) + 1;
    return x * table.sum();
  };
  try {
    (void)trace(f, ones({}));
  } catch (const TraceError&) {  // NOLINT(bugprone-empty-catch): only the first call fills it.
  }
  EXPECT_THAT(trace(f, ones({}))(ones({})), HasValues(6));
}

TEST(TracedStore, IsFoundBesideAHandWrittenRule) {
  std::vector<Tensor> seen;
  const auto same = custom_vjp([](const Tensor& x) { return x * 1; },
                               [](const Tensor& grad, const Tensor&) { return grad; });
  EXPECT_THROW(
      (void)trace([&](const Tensor& x) { return same(seen.emplace_back(x * 2)); }, ones({2})),
      TraceError);
  EXPECT_FALSE(is_fake(seen.at(0)));
}

TEST(TracedSeed, IsSetByEachRunAndNotByTheTrace) {
  const auto f = [](const Tensor& x) {
    const Tensor first = rand({2});
    manual_seed(5);
    return x + first * rand({2});
  };
  const Generator::State before = default_generator().state();
  const auto graph = trace(f, ones({2}));
  EXPECT_EQ(default_generator().state(), before);
  const Tensor runs = stack({graph(ones({2})), graph(ones({2}))});
  default_generator().set_state(before);
  EXPECT_THAT(runs, IsClose(stack({f(ones({2})), f(ones({2}))})));
}

TEST(TracedSeed, OfAnotherKindIsRefused) {
  const auto makes = [](const Tensor& x) { return x + rand({2}, {}, Generator(5)); };
  EXPECT_THROW((void)trace(makes, ones({2})), TraceError);
  const Generator generator(1);
  const auto sets = [&](const Tensor& x) { return generator.set_state({.seed = 2}), x * 1; };
  EXPECT_THROW((void)trace(sets, ones({2})), TraceError);
  EXPECT_EQ(generator.state().seed, 1);
}

TEST(TracedStore, ExportTakesAVariableBetweenModulesUnlessItLastsFromCallToCall) {
  struct Parent : nn::Module<Parent> {
    Tensor aside;
    bool is_cached = false;
    nn::AnyModule& inner = add_module("inner", nn::Lambda([this](const Tensor& x) {
                                        if (!is_cached || !aside.defined()) {
                                          aside = x * x;
                                        }
                                        return x + 1;
                                      }));

    [[nodiscard]] Tensor forward(const Tensor& x) const {
      const Tensor y = inner(x);
      return y + aside;
    }
  } model;
  EXPECT_THAT(Tensor(export_program(model, ones({1}))(tensor({3.0}))), HasValues({13}));
  EXPECT_FALSE(model.aside.defined());
  model.is_cached = true;
  EXPECT_THAT([&] { return export_program(model, ones({1})); }, Fails<TraceError>("next call"));
  EXPECT_FALSE(model.aside.defined());
}

TEST(TracedStore, LeavesNoFakeInAContainer) {
  std::vector<Tensor> seen;
  EXPECT_THROW((void)trace([&](const Tensor& x) { return seen.emplace_back(x * 2); }, ones({2})),
               TraceError);
  ASSERT_THAT(seen, SizeIs(1));
  EXPECT_FALSE(is_fake(seen[0]));
}

Tensor sine_that_saves_zeros(const Tensor& x) {
  const SavedTensorHooks hooks([](const Tensor& saved) { return saved * 0; },
                               [](const Tensor& packed) { return packed; });
  return sin(x);
}

TEST(TracedSavedTensorHooks, ActInATracedBackwardPassAndRefuseAnyOther) {
  const Tensor x = leaf_of_two();
  const auto slope = [](const Tensor& v) {
    return gradients(sine_that_saves_zeros(v).sum(), {v})[0];
  };
  EXPECT_THAT(trace(slope, x)(x), HasValues({1, 1}));

  const auto graph = trace([](const Tensor& v) { return sine_that_saves_zeros(v) + v; }, ones({2}));
  EXPECT_THAT(graph(x), IsClose(sin(x) + x));
  EXPECT_THAT([&] { graph(x).sum().backward(); },
              ThrowsMessage<AutogradError>(HasSubstr("aten::sin under saved-tensor hooks")));
}

TEST(TracedSavedTensorHooks, ThoseOutsideSeeTheRunsAndNotTheTrace) {
  std::vector<Tensor> seen;
  const SavedTensorHooks hooks([&](const Tensor& saved) { return seen.emplace_back(saved); },
                               [](const Tensor& packed) { return packed; });
  const Tensor x = leaf_of_two();
  const auto graph = trace([](const Tensor& v) { return sin(v); }, x);
  EXPECT_THAT(seen, IsEmpty());
  EXPECT_THAT(gradients(graph(x).sum(), {x})[0], IsClose(cos(x.detach())));
  EXPECT_THAT(seen, SizeIs(1));
}

}  // namespace
}  // namespace strata
