#include <strata/runtime.h>

#include <cmath>
#include <thread>

#include "leaf.h"
#include "support.h"

namespace strata {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Backward, SumsOverEveryPathAndAccumulatesAcrossPasses) {
  const Tensor x = leaf({1.0, 2.0});
  (x * x + 3 * x).sum().backward();
  EXPECT_THAT(x.grad(), HasValues({5, 7}));
  x.sum().backward();
  EXPECT_THAT(x.grad(), HasValues({6, 8}));
  x.set_grad({});
  EXPECT_FALSE(x.grad().defined());
}

TEST(Backward, SumsBroadcastGradientsDownAndCastsThem) {
  const Tensor row = leaf({1.0, 2.0});
  (row * ones({3, 2}, DType::float64)).sum().backward();
  EXPECT_THAT(row.grad(), IsClose(tensor({3.0, 3.0})));
}

TEST(Backward, GivesEachLeafMemoryOfItsOwnInItsOwnLayout) {
  const Tensor a = zeros({2, 3}).requires_grad_();
  const Tensor b = zeros({3, 2}).t().requires_grad_();
  const Tensor weights = ones({2, 3});
  (a + b).backward(weights);
  EXPECT_FALSE(a.grad().shares_storage(weights));
  EXPECT_FALSE(a.grad().shares_storage(b.grad()));
  EXPECT_EQ(b.grad().strides(), b.strides());
}

TEST(Backward, NeedsAGradientOfTheOutputsShape) {
  const Tensor y = leaf({1.0, 2.0}) * 2;
  EXPECT_THAT([&] { y.backward(); }, Fails<AutogradError>("shape [2]", "got none"));
  EXPECT_THAT([&] { y.backward(ones({3})); }, Fails<AutogradError>("got [3]"));
  EXPECT_THAT([] { ones({}).backward(); }, Fails<AutogradError>("does not require grad"));
}

TEST(Backward, FreesSavedTensorsUnlessToldToRetainThem) {
  const Tensor x = leaf(3.0);
  const Tensor y = x * x;
  y.backward({}, {.retain_graph = true});
  y.backward();
  EXPECT_THAT(x.grad(), HasValues(12));
  EXPECT_THAT([&] { y.backward(); }, Fails<AutogradError>("aten::mul", "retain_graph"));
}

TEST(Backward, ThatThrowsLeavesEveryGradientAsItWas) {
  const Tensor early = leaf(1.0);
  const Tensor late = leaf(1.0);
  const Tensor failing = early * 2;
  failing.register_hook([](const Tensor&) -> Tensor { throw std::runtime_error("no"); });
  late.set_grad(tensor(5.0));
  EXPECT_THROW((failing + late * 3).backward(), std::runtime_error);
  EXPECT_FALSE(early.grad().defined());
  EXPECT_THAT(late.grad(), HasValues(5));
  EXPECT_TRUE(is_grad_enabled());
}

TEST(Backward, RunsUnderTheModesActiveAtThatCall) {
  const Tensor y = tanh(leaf(1.0));
  CallNames calls;
  const ModeScope scope(calls);
  y.backward();
  EXPECT_THAT(calls.names, Contains("aten::tanh_backward"));
}

TEST(Backward, FromSeveralThreadsAccumulatesIntoOneLeaf) {
  const Tensor w = leaf({1.0, 2.0});
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int pass = 0; pass < 100; ++pass) {
        (w * w).sum().backward();
      }
    });
  }
  threads.clear();
  EXPECT_THAT(w.grad(), HasValues({800, 1600}));
}

TEST(Gradients, ReachChosenInputsAndTouchNoGrad) {
  const Tensor x = leaf(2.0);
  const Tensor unused = leaf(1.0);
  const Tensor middle = x * 3;
  const std::vector<Tensor> grads = gradients(middle * middle, {middle, x, unused, x});
  EXPECT_THAT(grads, ElementsAre(HasValues(12), HasValues(36), IsClose(Tensor()), HasValues(36)));
  EXPECT_FALSE(x.grad().defined());
  EXPECT_THAT([&] { return gradients(middle, {x, ones({})}); }, Fails<AutogradError>("input 1"));
}

TEST(Gradients, ComputeOnlyWhatLeadsToTheInputs) {
  const Tensor x = leaf(2.0);
  const Tensor y = x * tanh(leaf(1.0));
  CallNames calls;
  const ModeScope scope(calls);
  (void)gradients(y, {x});
  EXPECT_THAT(calls.names, ElementsAre("aten::ones_like", "aten::mul"));
}

TEST(Gradients, CanBeDifferentiatedToAnyOrder) {
  const Tensor x = leaf(2.0);
  Tensor derivative = x * x * x * x;
  for (const int expected : {32, 48, 48, 24}) {
    derivative = gradients(derivative, {x}, {}, {.create_graph = true})[0];
    EXPECT_THAT(derivative, HasValues(expected));
  }
}

TEST(Gradients, OfASavedResultFlowBackThroughItsOwnNode) {
  const Tensor x = leaf(1.0);
  exp(2 * x).backward({}, {.create_graph = true});
  EXPECT_THAT(gradients(x.grad(), {x})[0], HasValues(4 * std::exp(2.0)));
}

TEST(Versions, AnErrorNamesTheOperatorThatSavedAndTheOneThatWrote) {
  const Tensor y = exp(leaf({1.0, 2.0}));
  y[0].add_(1);
  EXPECT_THAT([&] { y.sum().backward(); },
              Fails<AutogradError>("aten::exp (backward)", "aten::add_.Scalar", "float32[2]"));
}

TEST(Versions, CountWritesMadeWithAutogradOff) {
  const Tensor constant = tensor(2.0);
  const Tensor y = leaf(1.0) * constant;
  {
    const InferenceScope inference;
    constant.detach().zero_();
  }
  EXPECT_THAT([&] { y.backward(); }, Fails<AutogradError>("aten::zero_"));
}

TEST(Versions, IgnoreTensorsThatNoNeededGradientUses) {
  const Tensor x = leaf(1.0);
  const Tensor middle = x + 1;
  const Tensor y = middle * tensor(3.0);
  middle.zero_();
  y.backward();
  EXPECT_THAT(x.grad(), HasValues(3));
}

TEST(GradMode, ScopesNestAndRestore) {
  const Tensor x = leaf(1.0);
  {
    const NoGradScope no_grad;
    EXPECT_FALSE((x * 2).requires_grad());
    x.add_(1);
    const InferenceScope inference;
    const GradScope on(true);
    EXPECT_TRUE((x * 2).requires_grad());
  }
  EXPECT_TRUE((x * 2).requires_grad());
  EXPECT_TRUE(x.is_leaf());
  EXPECT_THAT(x, HasValues(2));
}

TEST(GradMode, DetachComparisonsAndFactoriesEndHistory) {
  const Tensor x = leaf({1.0, 2.0});
  EXPECT_FALSE(x.detach().requires_grad());
  EXPECT_FALSE((x > 1).requires_grad());
  EXPECT_FALSE(zeros_like(x).requires_grad());
  EXPECT_FALSE(x.to(DType::int64).requires_grad());
}

TEST(RequiresGrad, IsForFloatingLeaves) {
  EXPECT_THAT([] { tensor(1).requires_grad_(); }, Fails<TypeError>("int64"));
  EXPECT_THAT([] { (leaf(1.0) * 2).requires_grad_(false); }, Fails<AutogradError>("detach"));
  EXPECT_FALSE(leaf(1.0).requires_grad_(false).requires_grad());
  EXPECT_THAT(to_string(leaf(1.0)), HasSubstr("requires_grad"));
  EXPECT_THAT(to_string(exp(leaf(1.0))), HasSubstr("from aten::exp"));
}

TEST(RequiresGrad, ALeafThatWasFrozenForAWhileKeepsItsHooksAndEarlierUses) {
  const Tensor w = ones({1}).requires_grad_();
  (void)w.register_hook([](const Tensor& grad) { return grad * 10; });
  const Tensor before = w * 2;
  const Tensor meanwhile = w.requires_grad_(false) * 3;
  (before + meanwhile + w.requires_grad_() * 4).sum().backward();
  EXPECT_THAT(w.grad(), HasValues({60}));
}

TEST(Hooks, SeeTheTotalGradientInOrderAndMayReplaceIt) {
  const Tensor x = leaf(1.0);
  const Tensor y = x * 1;
  y.retain_grad();
  std::vector<double> seen;
  HookHandle doubling = y.register_hook([](const Tensor& grad) { return grad * 2; });
  y.register_hook(
      [&](const Tensor& grad) { return seen.push_back(grad.item<double>()), Tensor(); });
  (y + y * 2).backward();
  doubling.remove();
  (y * 5).backward();
  EXPECT_THAT(seen, ElementsAre(6, 5));
  EXPECT_THAT(y.grad(), HasValues(11));
  EXPECT_THAT(x.grad(), HasValues(11));
}

TEST(Hooks, MustKeepTheGradientsShape) {
  const Tensor x = leaf({1.0, 2.0});
  x.register_hook([](const Tensor& grad) { return grad.sum(); });
  EXPECT_THAT([&] { x.sum().backward(); }, Fails<AutogradError>("float32[2]", "float32[]"));
}

class UserOperator : public ::testing::Test {
 protected:
  auto define_product() {
    return lib_
        .define<Tensor(const Tensor&, const Tensor&)>("product(Tensor a, Tensor b) -> Tensor")
        .kernel(Key::cpu, [](const Tensor& a, const Tensor& b) { return a * b; });
  }

  Library lib_{"tape_test"};
};

TEST_F(UserOperator, WithoutARuleFailsOnlyWhenBackwardReachesIt) {
  const Tensor y = define_product()(leaf(2.0), tensor(3.0));
  EXPECT_THAT(y, HasValues(6));
  EXPECT_THAT([&] { y.backward(); }, Fails<AutogradError>("tape_test::product", "no vjp rule"));
}

TEST_F(UserOperator, TheShortFormMayGiveAllGradientsAtOnce) {
  const auto product =
      define_product().vjp([](const Tensor& grad, const Tensor& a, const Tensor& b) {
        return std::tuple(grad * b, grad * a);
      });
  EXPECT_TRUE(gradcheck({.second_order = true}, product, randn({2, 3}), randn({3})));
}

TEST_F(UserOperator, TheFullFormIsToldWhatIsNeededAndWhatItComputesIsDifferentiated) {
  Needs told;
  const auto product =
      define_product().vjp([&](VjpContext& context, const Tensor& a, const Tensor& b) {
        return [&told, twice_a = context.save(a * 2), b = context.save(b)](const Tensor& grad,
                                                                           const Needs& needs) {
          told = needs;
          return Gradients{grad * b.get(), grad * twice_a.get() / 2};
        };
      });
  EXPECT_TRUE(gradcheck({.second_order = true}, product, randn({3}), randn({3})));
  const Tensor b = leaf(3.0);
  (void)gradients(product(leaf(2.0), b), {b});
  EXPECT_THAT(told, ElementsAre(false, true));
}

TEST_F(UserOperator, AGradientOfTheWrongShapeOrCountIsAnError) {
  const auto product = define_product();
  const auto run = [&] { product(leaf({1.0, 2.0}), tensor(3.0)).sum().backward(); };
  product.vjp([](const Tensor& grad) { return grad; });
  EXPECT_THAT(run, Fails<AutogradError>("1 gradients for 2"));
  product.vjp(per_argument([](const Tensor&) { return ones({3}); }));
  EXPECT_THAT(run, Fails<AutogradError>("shape [3]", "has [2]"));
}

TEST_F(UserOperator, ThatReturnsItsArgumentLeavesThatArgumentsHistoryAlone) {
  const ExcludeKeys unchecked(Key::schema_check);  // The kernel lies on purpose.
  const auto same = lib_.define<Tensor(const Tensor&)>("same(Tensor x) -> Tensor")
                        .kernel(Key::cpu, [](const Tensor& x) { return x; })
                        .vjp([](const Tensor& grad) { return grad * 7; });
  const Tensor x = leaf(1.0);
  same(x).backward();
  EXPECT_TRUE(x.is_leaf());
  EXPECT_THAT(x.grad(), HasValues(7));
}

TEST_F(UserOperator, ThatWritesWithoutAFunctionalFormNeverGivesASilentGradient) {
  const auto halve = lib_.define<void(const Tensor&)>("halve_(Tensor(a!) x) -> ()")
                         .kernel(Key::cpu, [](const Tensor& x) { x.div_(2); });
  const Tensor y = leaf(1.0) * 2;
  halve(y);
  EXPECT_THAT([&] { y.backward(); }, Fails<AutogradError>("tape_test::halve_", "no vjp rule"));
}

TEST_F(UserOperator, GradcheckFindsAWrongGradientOfEitherOrder) {
  const auto square = lib_.define<Tensor(const Tensor&)>("square(Tensor x) -> Tensor")
                          .kernel(Key::cpu, [](const Tensor& x) { return x * x; });
  const Tensor x = tensor({1.0, 2.0});
  square.vjp([](const Tensor& grad, const Tensor& input) { return 7 * grad * input; });
  EXPECT_THAT(gradcheck(square, x).failure, HasSubstr("is 7 by backward"));
  square.vjp([](const Tensor& grad, const Tensor& input) { return 2 * grad * input.detach(); });
  EXPECT_THAT(gradcheck(square, x).failure, Not(HasSubstr("backward")));
  EXPECT_THAT(gradcheck({.second_order = true}, square, x).failure,
              HasSubstr("gradient of the gradient"));
}

}  // namespace
}  // namespace strata
