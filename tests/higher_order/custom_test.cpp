#include <strata/runtime.h>

#include "functions.h"
#include "support.h"

namespace strata {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

template <class F>
auto summed(const F& f) {
  return [f](const Tensor& x) { return f(x).sum(); };
}

template <class F>
auto pushed(const F& f) {
  return [f](const Tensor& x, const Tensor& tangent) { return jvp(f, x, tangent); };
}

/// The rule cubes where the function squares, so that a test can tell which ran.
class CustomVmapTest : public ::testing::Test {
 protected:
  CustomVmapTest() {
    f_.def_vmap([this](int64_t size, const BatchFlags& in_batched, const Tensor& x) {
      calls_.push_back(fmt::format("{} {} {}", size, in_batched, x.sym_sizes()));
      return std::pair(x * x * x, in_batched[0]);
    });
  }

  CustomVmap<Tensor (*)(const Tensor&)> f_ = custom_vmap(&squared);
  std::vector<std::string> calls_;
};

TEST_F(CustomVmapTest, NeedsARuleButUsesItOnlyWhereAnArgumentIsBatched) {
  EXPECT_THAT([] { return custom_vmap(&squared)(tensor(2.0)); }, Fails<ValueError>("def_vmap"));
  EXPECT_THAT(f_(tensor(2.0)), HasValues(4));
  EXPECT_THAT(vmap([&](const Tensor& x) { return x + f_(tensor(2.0)); })(one_to_three()),
              HasValues({5, 6, 7}));
  EXPECT_THAT(calls_, IsEmpty());
}

TEST_F(CustomVmapTest, TheRuleRunsOnceWithTheExamplesAtTheFront) {
  EXPECT_THAT(vmap(f_)(one_to_three()), HasValues({1, 8, 27}));
  (void)vmap(f_, {.in_dims = 1})(ones({3, 4}));
  EXPECT_THAT(vmap(vmap(f_))(tensor({{1.0, 2.0}, {3.0, 4.0}})), HasValues({{1, 8}, {27, 64}}));
  EXPECT_THAT(calls_, ElementsAre("3 (True) [3]", "4 (True) [4, 3]", "2 (True) [2]"));
}

TEST_F(CustomVmapTest, FlagsFollowTreesAndAnUnflaggedResultIsShared) {
  using Tree = std::map<std::string, Tensor>;
  auto g = custom_vmap(
      [](const Tree& tree, const Tensor& y) { return std::tuple(tree.at("a") + y, y); });
  g.def_vmap([](SymInt, const BatchFlags& in_batched, const Tree& tree, const Tensor& y) {
    EXPECT_EQ(to_string(in_batched), "((True, None), False)");
    EXPECT_TRUE(in_batched[0]["a"]);
    return std::pair(std::tuple(tree.at("a") + y, y), std::tuple(true, false));
  });
  EXPECT_THAT(vmap(g, {.in_dims = {0, none}})(Tree{{"a", one_to_three()}, {"b", {}}}, tensor(4.0)),
              FieldsAre(HasValues({5, 6, 7}), HasValues({4, 4, 4})));
}

TEST_F(CustomVmapTest, ARulesResultIsHeldToItsFlagsAndToTheFunction) {
  const auto with = [&](const auto& result_of) {
    f_.def_vmap([=](SymInt, const BatchFlags&, const Tensor& x) { return result_of(x); }, "mine");
    return [&] { return vmap(f_)(one_to_three()); };
  };
  EXPECT_THAT(with([](const Tensor& x) { return std::pair(std::tuple(x, x), true); }),
              Fails<ValueError>("mine", "(Tensor, Tensor)", "flags True"));
  EXPECT_THAT(with([](const Tensor& x) { return std::pair(std::vector{x}, BatchFlags{true}); }),
              Fails<ValueError>("mine", "[Tensor]", "function returns Tensor"));
  EXPECT_THAT(with([](const Tensor& x) { return std::pair(x, false); }),
              Fails<ShapeError>("float32[3]", "float32[]"));
  EXPECT_THAT(with([](const Tensor& x) { return std::pair(x > 0, true); }),
              Fails<ShapeError>("bool[3]"));
}

TEST_F(CustomVmapTest, CapturedTensorsAreHiddenFromTheRuleAndMustNotBeBatched) {
  const auto scale_by = [](const Tensor& w, const Tensor& x) {
    auto g = custom_vmap([w](const Tensor& v) { return v * w; });
    g.def_vmap([w](SymInt, const BatchFlags& in_batched, const Tensor& v) {
      EXPECT_EQ(in_batched.size(), 1);
      return std::pair(v * w, true);
    });
    return g(x);
  };
  EXPECT_THAT(vmap(scale_by, {.in_dims = {none, 0}})(tensor(2.0), one_to_three()),
              HasValues({2, 4, 6}));
  EXPECT_THAT(grad(scale_by)(tensor(2.0), tensor(5.0)), HasValues(5));
  EXPECT_THAT([&] { return vmap(scale_by)(one_to_three(), one_to_three()); },
              Fails<ValueError>("captures a batched tensor", "as an argument"));
}

TEST_F(CustomVmapTest, ATraceHoldsOneNodeThatStillHasTheRule) {
  const auto graph = trace(f_, tensor(1.0));
  EXPECT_THAT(graph.nodes(), SizeIs(3));
  EXPECT_THAT(graph(tensor(2.0)), HasValues(4));
  EXPECT_THAT(vmap(graph)(one_to_three()), HasValues({1, 8, 27}));
  const auto batched = trace(vmap(f_), ones({3}));
  EXPECT_THAT(batched.calls_of("higher_order::custom_call"), IsEmpty());
  EXPECT_THAT(batched(one_to_three()), HasValues({1, 8, 27}));
}

TEST_F(CustomVmapTest, ForwardModeDifferentiatesWhicheverRuns) {
  const Tensor x = one_to_three();
  const auto cubes = FieldsAre(HasValues({1, 8, 27}), HasValues({3, 12, 27}));
  EXPECT_THAT(jvp(f_, tensor(2.0), tensor(1.0)), FieldsAre(HasValues(4), HasValues(4)));
  EXPECT_THAT(jvp(vmap(f_), x, ones({3})), cubes);
  EXPECT_THAT(vmap(pushed(f_))(x, ones({3})), cubes);
}

TEST_F(CustomVmapTest, TheRuleAlsoRunsWhereOnlyAPrimalOrATangentIsBatched) {
  EXPECT_THAT(vmap(pushed(f_), {.in_dims = {none, 0}, .out_dims = {none, 0}})(
                  tensor(2.0), tensor({1.0, 10.0, 100.0})),
              FieldsAre(HasValues(8), HasValues({12, 120, 1200})));
  EXPECT_THAT(vmap(pushed(f_), {.in_dims = {0, none}})(one_to_three(), tensor(2.0)),
              FieldsAre(HasValues({1, 8, 27}), HasValues({6, 24, 54})));
  EXPECT_THAT(calls_, ElementsAre("3 (False) []", "3 (False) []"));
  EXPECT_THAT(jacfwd(f_)(tensor({1.0, 2.0})), HasValues({{3, 0}, {0, 12}}));

  f_.def_vmap([](SymInt, const BatchFlags& in_batched, const Tensor& x) {
    return std::pair(11 * x, in_batched[0]);
  });
  EXPECT_THAT(
      vmap(pushed(f_), {.in_dims = {0, none}, .out_dims = {0, none}})(one_to_three(), tensor(4.0))
          .second,
      HasValues(44));
}

TEST_F(CustomVmapTest, AHalfBatchedPairIsBroadcastBesideAFullyBatchedOne) {
  auto g = custom_vmap([](const Tensor& x, const Tensor& y) { return x * y; });
  g.def_vmap([](SymInt, const BatchFlags&, const Tensor& x, const Tensor& y) {
    return std::pair(x * y, true);
  });
  const auto push = [&](const Tensor& x, const Tensor& tx, const Tensor& y, const Tensor& ty) {
    return jvp(g, std::tuple(x, y), std::tuple(tx, ty));
  };
  EXPECT_THAT(vmap(push, {.in_dims = {0, 0, none, 0}})(tensor({1.0, 2.0}), zeros({2}), tensor(3.0),
                                                       tensor({10.0, 100.0})),
              FieldsAre(HasValues({3, 6}), HasValues({10, 200})));
  EXPECT_THAT(vmap(grad<1>(g), {.in_dims = {0, none}})(one_to_three(), tensor(5.0)),
              HasValues({1, 2, 3}));
}

TEST_F(CustomVmapTest, ReverseModeAgreesWithForwardModeAndNeverGoesRoundTheRule) {
  EXPECT_THAT(grad(f_)(tensor(2.0)), HasValues(4));
  EXPECT_THAT(grad(summed(vmap(f_)))(one_to_three()), HasValues({3, 12, 27}));
  EXPECT_THAT(vmap(grad(f_))(one_to_three()), HasValues({3, 12, 27}));
  EXPECT_THAT(vmap(grad(grad(f_)))(one_to_three()), HasValues({6, 12, 18}));
  EXPECT_THAT(jacrev(f_)(tensor({1.0, 2.0})), HasValues({{3, 0}, {0, 12}}));
}

TEST_F(CustomVmapTest, ComposesWithAHandWrittenBackward) {
  const auto cube = custom_vjp(f_, [](const Tensor& g, const Tensor& x) { return g * 3 * x * x; });
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
  EXPECT_THAT(vmap(cube)(x), HasValues({{1, 8}, {27, 64}}));
  EXPECT_THAT(calls_, ElementsAre("2 (True) [2, 2]"));
  EXPECT_THAT(vmap(vmap(cube))(x), HasValues({{1, 8}, {27, 64}}));
  for (const Tensor& slopes : {grad(summed(vmap(cube)))(x), vmap(grad(summed(cube)))(x),
                               grad(summed(vmap(f_)))(x), vmap(grad(summed(f_)))(x)}) {
    EXPECT_THAT(slopes, HasValues({{3, 12}, {27, 48}}));
  }
}

/// `f` squares, and its rule claims the slope 7x.
void expect_the_rule_everywhere(const std::function<Tensor(const Tensor&)>& f) {
  const Tensor x = one_to_three();
  const auto sevens = HasValues({7, 14, 21});
  SchemaCheckMode checker;
  const ModeScope scope(checker);
  EXPECT_THAT(f(x), HasValues({1, 4, 9}));
  const Tensor leaf = x.clone().requires_grad_();
  EXPECT_THAT(gradients(f(leaf).sum(), {leaf})[0], sevens);
  EXPECT_THAT(gradients(vmap(f)(leaf).sum(), {leaf})[0], sevens);
  EXPECT_THAT(grad(summed(f))(x), sevens);
  EXPECT_THAT(jvp(f, x, ones({3})).second, sevens);
  EXPECT_THAT(vmap(grad(f))(x), sevens);
  EXPECT_THAT(grad(summed(vmap(f)))(x), sevens);
  EXPECT_THAT(jvp(vmap(f), x, ones({3})).second, sevens);
  EXPECT_THAT(grad(summed(functionalize(f)))(x), sevens);
  EXPECT_THAT(grad(summed(trace({.symbolic = true}, f, ones({2}))))(x), sevens);
  EXPECT_THAT(trace(grad(summed(f)), x)(x), sevens);
  EXPECT_THAT(hessian(f)(tensor(2.0)), HasValues(7));
}

TEST(CustomVjp, HoldsUnderEveryTransform) {
  expect_the_rule_everywhere(
      custom_vjp(squared, [](const Tensor& g, const Tensor& x) { return 7 * x * g; }));
}

TEST(CustomJvp, HoldsUnderEveryTransform) {
  expect_the_rule_everywhere(
      custom_jvp(squared, [](const Tensor& t, const Tensor& x) { return 7 * x * t; }));
}

TEST(CustomVjp, TakesSeveralArgumentsAndAFunctionThatReadsData) {
  const auto f = custom_vjp([](const Tensor& x, int shift,
                               const Tensor& y) { return y + x.to_vector<double>()[0] + shift; },
                            [](const Tensor& g, const Tensor&, int shift, const Tensor&) {
                              return std::tuple(g * shift, 0, Tensor());
                            });
  EXPECT_THAT((value_and_grad<0, 2>(f)(tensor(1.0), 3, tensor(10.0))),
              FieldsAre(HasValues(14), FieldsAre(HasValues(3), HasValues(0))));
}

TEST(CustomVjp, RefusesADerivativeThatItsRuleCannotGive) {
  const auto scale_by = [](const Tensor& w, const Tensor& x) {
    return custom_vjp([&](const Tensor& v) { return v * w; },
                      [](const Tensor& g, const Tensor&) { return g; })(x);
  };
  const Tensor one = tensor(1.0);
  EXPECT_THAT([&] { return grad(scale_by)(one, one); },
              Fails<AutogradError>("captures", "as an argument"));
  EXPECT_THAT([&] { scale_by(tensor(1.0).requires_grad_(), one).backward(); },
              Fails<AutogradError>("captures"));
  const auto writes = custom_vjp([](const Tensor& x) { return x.add_(1); },
                                 [](const Tensor& g, const Tensor&) { return g; });
  EXPECT_THAT([&] { return writes(one); }, Fails<BodyError>("writes to operand 0"));
  EXPECT_THAT(one, HasValues(1));
}

TEST(CustomVjp, AFaultyRuleIsAnErrorInEveryMode) {
  const Tensor x = one_to_three();
  const auto writes = custom_vjp(squared, [](const Tensor& g, const Tensor&) { return g.mul_(2); });
  EXPECT_THAT([&] { return vjp(writes, x).second(ones({3})); },
              Fails<AutogradError>("wrote to the gradient"));
  const auto sums = custom_vjp(squared, [](const Tensor& g, const Tensor&) { return g.sum(); });
  EXPECT_THROW((void)grad(summed(sums))(x), AutogradError);
  EXPECT_THROW((void)jacfwd(sums)(x), AutogradError);
  EXPECT_THROW((void)grad(summed(vmap(sums)))(ones({2, 3})), AutogradError);
}

TEST(CustomVjp, IsTracedForAnyBatchAndOnSizesFromData) {
  const auto f = custom_vjp(squared, [](const Tensor& g, const Tensor& x) { return 7 * x * g; });
  EXPECT_THAT(trace({.symbolic = true}, vmap(grad(f)), ones({2}))(one_to_three()),
              HasValues({7, 14, 21}));
  const auto of_large = trace([&](const Tensor& x) { return f(index(x, {x > 1})); }, ones({3}));
  EXPECT_THAT(of_large(one_to_three()), HasValues({4, 9}));
}

TEST(CustomVjp, RunsItsFunctionUnderAutocast) {
  const auto f = custom_vjp([](const Tensor& x) { return mm(x, x); },
                            [](const Tensor& g, const Tensor&) { return g; });
  Autocast autocast;
  const ModeScope scope(autocast);
  EXPECT_EQ(f(ones({2, 2})).dtype(), DType::bfloat16);
}

TEST(CustomJvp, ARuleThatKeepsASizeFromItsTraceIsAnError) {
  const auto average = [](const Tensor& x) {
    return custom_jvp(
        [](const Tensor& v) { return v.mean(); },
        [n = x.sym_size(0)](const Tensor& t, const Tensor&) { return t.sum() / n; })(x);
  };
  const auto graph = trace({.symbolic = true}, average, ones({2}));
  EXPECT_THAT([&] { return grad(graph)(ones({4})); }, Fails<AutogradError>("symbolic size"));
}

TEST(CustomVmap, RefusesToRedrawRandomNumbersInBackward) {
  auto noisy = custom_vmap([](const Tensor& x) { return dropout(x, 0.5); });
  noisy.def_vmap(
      [](SymInt, const BatchFlags&, const Tensor& x) { return std::pair(dropout(x, 0.5), true); });
  EXPECT_THAT([&] { return grad(summed(noisy))(ones({4})); },
              Fails<AutogradError>("random numbers"));
}

TEST(FunctionWithARule, HidesNoDrawsFromAVmapThatBatchesNoneOfItsArguments) {
  const auto noisy = [](const Tensor& x) { return x + rand_like(x); };
  const auto rows_of = [](const auto& f, Randomness randomness) {
    return vmap([&](const Tensor& x) { return x * f(zeros({})); },
                {.randomness = randomness})(ones({2}));
  };
  const auto with_vjp = custom_vjp(noisy, [](const Tensor& grad, const Tensor&) { return grad; });
  const Tensor apart = rows_of(with_vjp, Randomness::different);
  EXPECT_NE(apart[0].item<float>(), apart[1].item<float>());
  EXPECT_THAT([&] { return rows_of(with_vjp, Randomness::error); }, Fails<ValueError>("random"));

  const auto with_vmap = sequential_vmap(noisy);
  const Tensor shared = rows_of(with_vmap, Randomness::same);
  EXPECT_EQ(shared[0].item<float>(), shared[1].item<float>());
  EXPECT_THAT([&] { return rows_of(with_vmap, Randomness::different); },
              Fails<ValueError>("batches none of its arguments"));
}

}  // namespace
}  // namespace strata
