#include <strata/higher_order/cond.h>
#include <strata/runtime.h>

#include "support.h"

namespace strata {
namespace {

TEST(FakeKnowledge, FollowsAConstantThroughCallsViewsAndWrites) {
  FakeMode mode;
  const ModeScope scope(mode);
  const Tensor four = tensor(4.0);
  EXPECT_EQ((sqrt(four) * tensor(3) + 1).item<double>(), 7);
  EXPECT_EQ(four.expand({2}).to_vector<double>(), std::vector({4.0, 4.0}));
  EXPECT_EQ(nonzero(four.view({1})).size(0), 1);
  four.view({1}).add_(1);
  EXPECT_EQ(four.item<double>(), 5);
  EXPECT_TRUE(rand_like(four).item().is_symbolic());
  EXPECT_TRUE(tensor(0.5).bernoulli_().item().is_symbolic());
  EXPECT_TRUE(empty_like(four).item().is_symbolic());
  four.view({1}).add_(empty({1}));
  EXPECT_TRUE(four.item().is_symbolic());
  EXPECT_THROW((void)four.to_vector<double>(), DataAccessError);
}

TEST(FakeKnowledge, AnswersAlikeUntilAWrite) {
  FakeMode mode;
  const ModeScope scope(mode);
  const Tensor mask = empty({8}, DType::boolean);
  const SymInt count = nonzero(mask).sym_size(0);
  EXPECT_TRUE(is_known(nonzero(mask).sym_size(0) == count));
  EXPECT_TRUE(is_known(index(empty({8, 2}), {mask}).sym_size(0) == count));
  EXPECT_FALSE(is_known(nonzero(mask.slice(0, 1)).sym_size(0) == count));
  EXPECT_EQ(mask[0].item().word(), mask[0].item().word());
  EXPECT_NE(mask[0].item().word(), mask[1].item().word());
  mask[3].fill_(true);
  EXPECT_FALSE(is_known(nonzero(mask).sym_size(0) == count));
}

TEST(FakeKnowledge, OutlastsABodyUnlessThatWrites) {
  FakeMode mode;
  const ModeScope scope(mode);
  const NoGradScope no_grad;
  const Tensor two = tensor(2.0);
  const Tensor pred = empty({}, DType::boolean);
  const Scalar answer = pred.item();
  (void)cond(pred, [&] { return two * 1; }, [&] { return two + pred; });
  EXPECT_EQ(two.item<double>(), 2);
  EXPECT_EQ(pred.item().word(), answer.word());
  (void)cond(pred, [&] { return two.add_(1); }, [&] { return two * 1; });
  EXPECT_TRUE(two.item().is_symbolic());
}

TEST(FakeKnowledge, FromRealKeepsGradients) {
  const Tensor leaf = ones({2}).requires_grad_();
  leaf.set_grad(ones({2}));
  FakeMode mode;
  const Tensor fake = mode.from_real(leaf);
  EXPECT_TRUE(fake.grad().is_same(mode.from_real(leaf.grad())));
  fake.sum().backward();
  EXPECT_THAT(leaf.grad(), HasValues({1, 1}));
}

TEST(FakeKnowledge, ATraceBranchesOnConstantsButNotOnWhatItCaptures) {
  const Tensor captured = tensor(2);
  const auto graph = trace(
      [&](const Tensor& x) {
        return (tensor(2).add_(1).item<int64_t>() == 3 ? x : -x) * captured.item();
      },
      ones({1}));
  captured.fill_(5);
  EXPECT_THAT(graph(ones({1})), HasValues({5}));
}

TEST(FakeKnowledge, ATraceAsksAgainAfterAWriteToAnyInput) {
  const auto graph = trace(
      [](const Tensor& a, const Tensor& b) {
        const Scalar before = a.item();
        b.add_(1);
        return full({1}, before) * 10 + a.item();
      },
      ones({}), ones({}));
  const Tensor both = ones({});
  EXPECT_THAT(graph(both, both), HasValues({12}));
}

}  // namespace
}  // namespace strata
