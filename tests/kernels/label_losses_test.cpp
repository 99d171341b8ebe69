#include <strata/kernels/label_losses.h>
#include <strata/runtime.h>

#include <cmath>

#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

TEST(CtcLoss, CountsTheAlignments) {
  // In three steps "a" has six alignments, "ab" five, "aa" one, and the empty target one.
  const Tensor losses = ctc_loss(zeros({3, 4, 3}), tensor({1, 1, 2, 1, 1}), Dims{3, 3, 3, 3},
                                 Dims{1, 2, 2, 0}, 0, Reduction::none);
  EXPECT_THAT(exp(-losses), HasValues({6, 5, 1, 1}));
}

TEST(CtcLoss, GradientMatchesDifferences) {
  const auto loss = [](const Tensor& x) {
    return ctc_loss(x, tensor({{1, 1, 2}, {3, 0, 0}}), tensor({6, 4}), tensor({3, 1}));
  };
  EXPECT_EQ(gradcheck(loss, randn({6, 2, 4}, DType::float64, Generator(1))).failure, "");
}

TEST(CtcLoss, LongSequencesKeepTheDigitsOfTheirGradients) {
  const Generator generator(1);
  const Tensor x = log_softmax(randn({3001, 5}, {}, generator), 1);
  const Tensor targets = randint(1, 5, {101}, {}, generator);
  const auto slopes = grad([&](const Tensor& log_probs) {
    return ctc_loss(log_probs, targets, Dims{3001}, Dims{101}, 0, Reduction::sum);
  });
  EXPECT_THAT(sum(slopes(x), 1), IsClose(full({3001}, -1.0)));
  EXPECT_THAT(slopes(x), IsClose(slopes(x.to(DType::float64)).to(DType::float32)));
}

TEST(CtcLoss, ZeroInfinityDropsATargetThatDoesNotFit) {
  const auto loss = [](const Tensor& x, bool zero_infinity) {
    return ctc_loss(x, tensor({1, 1}), Dims{2}, Dims{2}, 0, Reduction::sum, zero_infinity);
  };
  EXPECT_THAT(loss(zeros({2, 2}), false), HasValues(infinity));
  EXPECT_THAT(loss(zeros({2, 2}), true), HasValues(0));
  EXPECT_THAT(grad([&](const Tensor& x) { return loss(x, true); })(zeros({2, 2})),
              IsClose(zeros({2, 2})));
}

TEST(CtcLoss, RefusesLengthsAndLabelsOutOfRange) {
  const auto with = [](int64_t label, int64_t steps, int64_t length) {
    return [=] { return ctc_loss(zeros({3, 1, 2}), tensor({{label}}), Dims{steps}, Dims{length}); };
  };
  EXPECT_THAT(with(2, 3, 1), Fails<IndexError>("'targets' holds 2"));
  EXPECT_THAT(with(1, 4, 1), Fails<ValueError>("'input_lengths' holds 4"));
  EXPECT_THAT(with(1, 3, 2), Fails<ValueError>("'target_lengths' holds 2"));
}

TEST(MultilabelMarginLoss, SumsOverTheLabelsBeforeTheFirstGap) {
  const Tensor x = tensor({{0.1, 0.2, 0.4, 0.8}, {5.0, -infinity, 0.0, 4.5}});
  EXPECT_THAT(multilabel_margin_loss(x, tensor({{3, 0, -1, 1}, {0, -1, 0, 0}}), Reduction::none),
              HasValues({0.85, 0.125}));
  EXPECT_THAT([&] { return multilabel_margin_loss(x[0], tensor({0, -1, 4, 0})); },
              Fails<ValueError>("'target' holds 4"));
}

}  // namespace
}  // namespace strata
