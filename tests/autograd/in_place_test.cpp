#include <strata/runtime.h>

#include "leaf.h"
#include "support.h"

namespace strata {
namespace {

using ::testing::Contains;
using ::testing::Not;

constexpr GradcheckOptions twice{.second_order = true};

TEST(InPlace, IsDifferentiatedAsItsFunctionalForm) {
  const auto f = [](const Tensor& x, const Tensor& w) { return tanh_(x.mul_(w).mul_(x)) * 2; };
  EXPECT_TRUE(gradcheck(twice, f, randn({2, 3}), randn({3})));
}

TEST(InPlace, CopiesSelfOnlyIfTheRuleSavesIt) {
  const auto calls_of_mul = [](const Tensor& other) {
    const Tensor y = leaf(2.0) + 1;
    CallNames calls;
    const ModeScope scope(calls);
    y.mul_(other);
    return calls.names;
  };
  EXPECT_THAT(calls_of_mul(tensor(3.0)), Not(Contains("aten::clone")));
  EXPECT_THAT(calls_of_mul(leaf(3.0)), Contains("aten::clone"));
}

TEST(InPlace, AnOutArgumentTakesTheResultsHistory) {
  const Tensor x = leaf({1.0, 2.0});
  const Tensor out = x * 100;
  mul_out(out, x, x);
  out.sum().backward();
  EXPECT_THAT(x.grad(), HasValues({2, 4}));
}

TEST(InPlace, OverwritingEndsTheOldHistory) {
  const Tensor x = leaf({1.0, 2.0, 3.0});
  const Tensor y = x * 2;
  y[0].zero_();
  ge_(y[1], 0);
  y.sum().backward();
  EXPECT_THAT(x.grad(), HasValues({0, 0, 2}));
}

TEST(InPlace, IsRefusedOnALeafOrAViewOfOneAndChangesNothing) {
  const Tensor x = leaf({1.0, 2.0});
  EXPECT_THAT([&] { x.add_(1); }, Fails<AutogradError>("aten::add_", "'self' is a leaf"));
  EXPECT_THAT([&] { x[0].add_(1); }, Fails<AutogradError>("a view of a leaf"));
  EXPECT_THAT(x, HasValues({1, 2}));
}

TEST(InPlace, ThatFailsLeavesTheHistoryAsItWas) {
  const Tensor x = leaf({1.0, 2.0});
  const Tensor y = exp(x);
  EXPECT_THROW(y.mul_(leaf({1.0, 2.0, 3.0})), ShapeError);
  y.sum().backward();
  EXPECT_THAT(x.grad(), IsClose(y));
}

TEST(Views, AWriteReachesTheBaseAndEveryOtherView) {
  const auto f = [](const Tensor& x, const Tensor& w) {
    const Tensor column = x.select(1, 1);
    const Tensor flipped = x.t();
    x[0].mul_(w);
    flipped.slice(0, 1).mul_(column);
    return std::tuple(x, column, flipped);
  };
  EXPECT_TRUE(gradcheck(twice, f, randn({2, 3}), randn({3})));
}

TEST(Views, OfAPlainTensorComeToRequireGradWithIt) {
  const Tensor buffer = zeros({3});
  const Tensor tail = buffer.slice(0, 1);
  const Tensor wide = buffer.expand({2, 3});
  const Tensor w = leaf(5.0);
  buffer[2].copy_(w * w);
  EXPECT_TRUE(buffer.requires_grad());
  (tail.sum() + wide.sum()).backward();
  EXPECT_THAT(w.grad(), HasValues(30));
}

TEST(Views, FromOneSplitCanEachBeWritten) {
  const auto f = [](const Tensor& x) {
    const std::vector<Tensor> parts = x.split(2);
    parts[0].mul_(parts[1]);
    return std::tuple(x, parts);
  };
  EXPECT_TRUE(gradcheck(twice, f, randn({5})));
}

TEST(Views, OfABaseWithGapsAndAnOffsetAreWrittenCorrectly) {
  const auto f = [](const Tensor& x) {
    const Tensor base = zeros({4, 6}, DType::float64).slice(0, 1).slice(1, 1, 6, 2).t().detach();
    base.copy_(x)[1].mul_(x[0]);
    return base;
  };
  EXPECT_TRUE(gradcheck(twice, f, randn({3, 3})));
}

TEST(Views, ThatAreExpandedCanBeFilled) {
  const auto f = [](const Tensor& x, const Tensor& value) {
    fill_(x[0].expand({4, 3}), value);
    return x;
  };
  EXPECT_TRUE(gradcheck(twice, f, randn({2, 3}), randn({})));
  EXPECT_TRUE(gradcheck(twice, functionalize(f), randn({2, 3}), randn({})));
}

TEST(Views, MadeLeavesStartTheirOwnHistory) {
  const Tensor w = arange(4.0).view({2, 2}).requires_grad_();
  (w[1] * w[1]).sum().backward();
  EXPECT_THAT(w.grad(), HasValues({{0, 0}, {4, 6}}));
}

TEST(Views, TakenWithGradOffCannotBeWrittenWithItOn) {
  const Tensor y = leaf({1.0, 2.0}) * 2;
  const Tensor first = [&] {
    const NoGradScope no_grad;
    return y[0];
  }();
  EXPECT_FALSE(first.requires_grad());
  EXPECT_THAT([&] { first.mul_(2); }, Fails<AutogradError>("grad mode off"));
}

TEST(Views, FollowABaseWhoseGeometryChanges) {
  const auto f = [](const Tensor& x) {
    const Tensor row = x[0];
    unsqueeze_(transpose_(x, 0, 1), 0);
    row.mul_(row);
    return std::tuple(x, row);
  };
  EXPECT_TRUE(gradcheck(twice, f, randn({2, 3})));
  EXPECT_THAT([] { resize_(leaf({1.0}) * 2, {3}); }, Fails<AutogradError>("detach"));
}

constexpr int depth = 100000;

TEST(DeepGraphs, OfPureCallsRunAndAreFreedWithoutRecursion) {
  const Tensor x = leaf({1.0, 1.0});
  Tensor y = x.clone();
  for (int i = 0; i < depth; ++i) {
    y = y + y * 0;
  }
  y.sum().backward();
  EXPECT_THAT(x.grad(), HasValues({1, 1}));
}

TEST(DeepGraphs, OfWritesToViewsRunAndAreFreedWithoutRecursion) {
  const Tensor x = leaf({1.0, 1.0});
  const Tensor y = x.clone();
  for (int i = 0; i < depth; ++i) {
    y[0].copy_(y[1] * 1);
  }
  EXPECT_THAT(gradients(y.sum(), {x})[0], HasValues({0, 2}));
}

TEST(Views, PassAutogradByUntilTheirBaseRequiresGrad) {
  const Tensor base = zeros({2, 2});
  const Tensor row = base.t()[0];
  EXPECT_FALSE(row.keys().has(Key::autograd));
  const Tensor w = leaf({1.0, 2.0});
  base[0].copy_(w * 3);
  (row * 2).sum().backward();
  EXPECT_THAT(w.grad(), HasValues({6.0, 0.0}));
}

TEST(Views, ThatBecomeLeavesOutliveTheirBase) {
  const Tensor row = ones({2, 2})[1].requires_grad_();
  const Tensor other = zeros({2, 2});
  (row * 2).sum().backward();
  EXPECT_THAT(row.grad(), HasValues({2.0, 2.0}));
}

TEST(DeepGraphs, ThatSaveViewsOfTheirOwnBaseAreFreedWhole) {
  std::array<float, 2> memory = {1, 1};
  bool is_freed = false;
  {
    const Tensor y = from_blob(memory.data(), {2}, [&](void*) { is_freed = true; });
    y.copy_(leaf({1.0, 1.0}));
    for (int i = 0; i < depth; ++i) {
      y[0].copy_(y[0] * y[1]);
    }
  }
  EXPECT_TRUE(is_freed);
}

TEST(DeepGraphs, AGradientThatLeadsBackToItsLeafIsFreedWithIt) {
  float memory = 2;
  bool is_freed = false;
  {
    const Tensor x = from_blob(&memory, {}, [&](void*) { is_freed = true; }).requires_grad_();
    (x * x * x).backward({}, {.create_graph = true});
  }
  EXPECT_TRUE(is_freed);
}

}  // namespace
}  // namespace strata
