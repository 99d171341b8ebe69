#include <strata/runtime.h>

#include "support.h"

namespace strata {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;

/// `twice_squared` is a composite, to which the tests add kernels and rules.
class CompositeKernel : public ::testing::Test {
 protected:
  void add_kernel(Key key = Key::cpu) {
    extra.extend(op).kernel(key, [this](const Tensor& v) {
      ++calls;
      return v * v * 2;
    });
  }

  /// Deliberately not the derivative, so that a test can tell which one ran.
  void add_rule() {
    extra.extend(op).vjp([](const Tensor& grad) { return grad * 100; });
  }

  void pass_through(std::string_view name) {
    extra.extend(name).kernel(
        Key::cpu, [](const Op& whole, Arguments args) { return whole.decompose(args); });
  }

  Tensor gradient_on_tape() {
    const Tensor leaf = x.clone().requires_grad_();
    op(leaf).sum().backward();
    return leaf.grad();
  }

  Library lib{"fused"};
  Library extra{"fused", Library::Kind::implementation};
  TypedOp<Tensor(const Tensor&)> op =
      lib.define<Tensor(const Tensor&)>("twice_squared(Tensor x) -> Tensor")
          .composite([](const Tensor& v) { return v.clone().mul_(v).mul_(2); });
  std::function<Tensor(const Tensor&)> f = [this](const Tensor& v) { return op(v); };
  std::function<Tensor(const Tensor&)> loss = [this](const Tensor& v) { return op(v).sum(); };
  Tensor x = tensor({1.0, 2.0});
  int calls = 0;
};

TEST_F(CompositeKernel, BeatsTheDecompositionWhileItsLibraryLives) {
  add_kernel();
  EXPECT_THAT(op(x), HasValues({2.0, 8.0}));
  EXPECT_THAT(op.call({x})[0].as<Tensor>(), HasValues({2.0, 8.0}));
  EXPECT_EQ(calls, 2);
  extra = Library("fused", Library::Kind::implementation);
  EXPECT_THAT(op(x), HasValues({2.0, 8.0}));
  EXPECT_EQ(calls, 2);
}

TEST_F(CompositeKernel, RunsForABuiltInComposite) {
  extra.extend("aten::rms_norm").kernel(Key::cpu, [&](const Op& whole, Arguments args) {
    ++calls;
    return whole.decompose(args);
  });
  EXPECT_THAT(rms_norm(full({2}, 3.0), {2}), HasValues({1.0, 1.0}));
  EXPECT_EQ(calls, 1);
}

TEST_F(CompositeKernel, OnlyACompositeHasADecomposition) {
  EXPECT_THAT([&] { (void)get_op("aten::tanh").decompose(Values{x}); },
              Fails<DispatchError>("aten::tanh is not a composite"));
}

TEST_F(CompositeKernel, OfAnotherBackendLeavesTheCpuItsParts) {
  add_kernel(claim_key("elsewhere", KeyPlace::backend));
  CallNames seen;
  const ModeScope scope(seen);
  (void)op(x);
  EXPECT_THAT(seen.names, ElementsAre("aten::clone", "aten::mul_", "aten::mul_"));
  EXPECT_EQ(calls, 0);
}

TEST_F(CompositeKernel, GivesWayWhereAGradientNeedsTheParts) {
  add_kernel();
  EXPECT_THAT(gradient_on_tape(), HasValues({4.0, 8.0}));
  EXPECT_THAT(grad(loss)(x), HasValues({4.0, 8.0}));
  EXPECT_THAT(vmap(f)(x), HasValues({2.0, 8.0}));
  EXPECT_THAT(vmap(grad(loss))(x), HasValues({4.0, 8.0}));
  EXPECT_EQ(calls, 0);
}

TEST_F(CompositeKernel, RunsForParametersThatNeedNoGradientNow) {
  add_kernel();
  x.requires_grad_();
  {
    const NoGradScope no_grad;
    (void)op(x);
  }
  x.requires_grad_(false);
  (void)op(x);
  (void)op(x.view({2, 1}));
  EXPECT_EQ(calls, 3);
}

TEST_F(CompositeKernel, RunsInTrainingOnceItHasARule) {
  add_kernel();
  add_rule();
  EXPECT_THAT(gradient_on_tape(), HasValues({100.0, 100.0}));
  EXPECT_THAT(grad(loss)(x), HasValues({100.0, 100.0}));
  EXPECT_EQ(calls, 2);
}

TEST_F(CompositeKernel, ARuleAloneIsHonouredUnderVmapAndInAGraph) {
  add_rule();
  EXPECT_THAT(gradient_on_tape(), HasValues({100.0, 100.0}));
  EXPECT_THAT(vmap(grad(loss))(x), HasValues({100.0, 100.0}));
  EXPECT_THAT(grad([&](const Tensor& v) { return vmap(f)(v).sum(); })(x),
              HasValues({100.0, 100.0}));
  EXPECT_THAT(grad(trace(loss, x))(x), HasValues({100.0, 100.0}));
  EXPECT_THAT(grad([&](const Tensor& v) { return map(f, v).sum(); })(x), HasValues({100.0, 100.0}));
}

TEST_F(CompositeKernel, ABatchRuleKeepsItWholeUnderVmap) {
  add_kernel();
  extra.extend(op).batch(
      [this](const BatchCall& call) -> BatchResult { return {{op(batch_first(call, 0))}}; });
  EXPECT_THAT(vmap(f)(x), HasValues({2.0, 8.0}));
  EXPECT_EQ(calls, 1);
}

TEST_F(CompositeKernel, ModesSeeTheWholeCall) {
  add_kernel();
  CallNames seen;
  const ModeScope scope(seen);
  EXPECT_THAT(functionalize(f)(x), HasValues({2.0, 8.0}));
  EXPECT_THAT(seen.names, Contains("fused::twice_squared"));
  EXPECT_EQ(calls, 1);
}

TEST_F(CompositeKernel, ATraceHoldsItWholeAndFakesRunItsParts) {
  add_kernel();
  const auto traced = trace(f, x);
  EXPECT_EQ(calls, 0);
  EXPECT_THAT(traced(x), HasValues({2.0, 8.0}));
  EXPECT_EQ(calls, 1);
  EXPECT_THAT(grad([&](const Tensor& v) { return traced(v).sum(); })(x), HasValues({4.0, 8.0}));
}

TEST_F(CompositeKernel, SchemaCheckChecksTheKernel) {
  extra.extend(op).kernel(Key::cpu, [](const Tensor& v) { return v.mul_(v).mul_(2).clone(); });
  const ExcludeKeys suite_off(Key::schema_check);
  SchemaCheckMode checker;
  const ModeScope scope(checker);
  EXPECT_THAT([&] { (void)op(x); }, Fails<Error>("fused::twice_squared", "'x'"));
}

TEST_F(CompositeKernel, TheFlopCounterStillCountsItsParts) {
  pass_through("aten::linear");
  FlopCounter counter;
  const ModeScope scope(counter);
  (void)linear(ones({2, 3}), ones({4, 3}));
  EXPECT_EQ(counter.total(), 2 * 2 * 3 * 4);
}

TEST_F(CompositeKernel, AVjpRuleLeavesForwardModeThePartsAndSurvivesAutocast) {
  add_rule();
  EXPECT_THAT(jvp(f, x, ones({2})).second, HasValues({4.0, 8.0}));
  Autocast autocast;
  const ModeScope scope(autocast);
  EXPECT_THAT(gradient_on_tape(), HasValues({100.0, 100.0}));
}

TEST_F(CompositeKernel, AResultThatIsAViewStaysOne) {
  pass_through("aten::dropout");
  pass_through("aten::einsum");
  pass_through("aten::reshape");
  const auto doubled = [](const Tensor& v) {
    const Tensor y = v.clone();
    dropout(y, 0.5, false).mul_(2);
    einsum("i->i", {y}).mul_(2);
    reshape(y, {1, 2}).mul_(2);
    return y;
  };
  SchemaCheckMode checker;
  const ModeScope scope(checker);
  EXPECT_THAT(functionalize(doubled)(x), HasValues({8.0, 16.0}));
  EXPECT_THAT(trace(functionalize(doubled), x)(x), HasValues({8.0, 16.0}));
  EXPECT_THAT(grad([&](const Tensor& v) { return doubled(v).sum(); })(x), HasValues({8.0, 8.0}));
  EXPECT_THAT(reshape(ones({2, 2}).t(), {4}), HasValues({1.0, 1.0, 1.0, 1.0}));
}

TEST_F(CompositeKernel, TheTapeFollowsAViewThatTheKernelReturned) {
  pass_through("aten::einsum");
  const Tensor base = zeros({2, 1});
  einsum("ij->ji", {base}).copy_(x.requires_grad_() * 3);
  base.sum().backward();
  EXPECT_THAT(x.grad(), HasValues({3.0, 3.0}));
}

TEST_F(CompositeKernel, AWriteThatTheSchemaHidesSurvivesInAGraph) {
  pass_through("aten::batch_norm");
  const auto running_mean = [](const Tensor& v) {
    const Tensor mean = zeros({1});
    (void)batch_norm(v.view({2, 1}), {}, {}, mean, ones({1}), true, 0.5, 1e-5);
    return mean;
  };
  auto graph = trace(running_mean, x);
  eliminate_dead_code(graph);
  EXPECT_THAT(graph(x), HasValues({0.75}));
}

TEST_F(CompositeKernel, DrawsThatNoTagDeclaresAreNotMerged) {
  const auto noise =
      lib.define<Tensor(const Tensor&)>("noise(Tensor x) -> Tensor").composite([](const Tensor& v) {
        return v * rand_like(v);
      });
  pass_through("fused::noise");
  const auto difference = [&](const Tensor& v) { return noise(v) - noise(v); };
  auto graph = trace(difference, x);
  eliminate_common_subexpressions(graph);
  EXPECT_NE(graph(x).abs().sum().item<float>(), 0);

  extra.extend(noise).vjp([](const Tensor& grad) { return grad; });
  EXPECT_THAT([&] { (void)trace(difference, x); }, Fails<DispatchError>("fused::noise", "whole"));
}

TEST_F(CompositeKernel, AWrapperKeyWithOnlyAFallbackGetsTheParts) {
  add_kernel();
  const Key key = claim_key("PartsOnly", KeyPlace::below_autograd);
  std::vector<std::string> seen;
  extra.fallback(key, [&](const Op& part, Arguments args) {
    seen.push_back(part.name());
    return part.call(args);
  });
  const IncludeKeys included(key);
  (void)op(x);
  EXPECT_THAT(seen, Not(Contains("fused::twice_squared")));
  EXPECT_THAT(seen, Contains("aten::mul_"));
}

}  // namespace
}  // namespace strata
