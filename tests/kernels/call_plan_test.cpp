// The pointwise driver keeps a plan for each kind of call. These hold it to the calls' meaning.
#include <gmock/gmock.h>
#include <strata/kernels/activations.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>
#include <strata/testing/matchers.h>

#include <thread>

namespace strata {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(CallPlans, FollowTheNumbersOfEachCall) {
  const Tensor x = tensor({1, 2}, DType::int8);
  for (int round = 0; round != 2; ++round) {
    EXPECT_THAT(add(x, x, 2), HasValues({3, 6}));
    EXPECT_THAT(add(x, x, 3), HasValues({4, 8}));
    EXPECT_THAT([&] { return add(x, x, 300); }, ThrowsMessage<ValueError>(HasSubstr("'alpha'")));
    EXPECT_THAT(add(x, x, 3), HasValues({4, 8}));
    EXPECT_THAT(x * 0, IsClose(tensor({0, 0}, DType::int8)));
    EXPECT_THAT(x * 0.0, IsClose(tensor({0.0, 0.0})));  // The same bits, of another kind.
    EXPECT_THAT(clamp(x, 2), HasValues({2, 2}));
    EXPECT_THAT(clamp(x, std::nullopt, 2), HasValues({1, 2}));
  }
}

TEST(CallPlans, FollowTheStringOfEachCall) {
  const Tensor x = tensor({-7, 7});
  for (int round = 0; round != 2; ++round) {
    EXPECT_THAT(div(x, 2, "floor"), HasValues({-4, 3}));
    EXPECT_THAT(div(x, 2, "trunc"), HasValues({-3, 3}));
    EXPECT_THAT(div(x, 2, std::nullopt), HasValues({-3.5, 3.5}));
    EXPECT_THROW((void)div(x, 2, "round"), ValueError);
  }
}

TEST(CallPlans, TellLayoutsWithTheSameNumberOfElementsApart) {
  const Tensor m = tensor({{1.0, 2.0}, {3.0, 4.0}});
  for (int round = 0; round != 2; ++round) {
    EXPECT_THAT(m + m, HasValues({{2, 4}, {6, 8}}));
    EXPECT_THAT(m + m.t(), HasValues({{2, 5}, {5, 8}}));
    EXPECT_THAT(m + m[1].view({2, 1}), HasValues({{4, 5}, {7, 8}}));
    EXPECT_THAT(m + m[1].view({1, 2}), HasValues({{4, 6}, {6, 8}}));
    EXPECT_THAT(m + m[0].view({1, 2}), HasValues({{2, 4}, {4, 6}}));
    EXPECT_THROW((void)(m + m.view({1, 4})), ShapeError);
    const Tensor integer = tensor(1);
    EXPECT_EQ((integer + tensor(1.0, DType::float64)).dtype(), DType::float64);
    EXPECT_EQ((integer + Tensor::from_number(1.0)).dtype(), DType::float32);
  }
}

TEST(CallPlans, LookForOverlapInEachCall) {
  const Tensor x = arange(40, DType::float32);
  x.slice(0, 1).sub_(zeros({39}));
  x.slice(0, 1).sub_(x.slice(0, 0, 39));
  EXPECT_THAT(x.slice(0, 1), IsClose(ones({39})));
}

TEST(CallPlans, StayRightWhenThereAreMoreThanAThreadKeeps) {
  for (int round = 0; round != 2; ++round) {
    for (int64_t size = 1; size != 600; ++size) {
      const std::vector<int64_t> sums = (full({size}, size) + 1).to_vector<int64_t>();
      ASSERT_EQ(sums, std::vector<int64_t>(size, size + 1));
    }
  }
}

TEST(CallPlans, ServeMoreDimensionsThanShapesHoldInline) {
  const Tensor x = arange(256).view({2, 2, 2, 2, 2, 2, 2, 2});
  const Tensor reversed = x.permute({7, 6, 5, 4, 3, 2, 1, 0});
  std::vector<int64_t> expected = reversed.to_vector<int64_t>();
  for (int64_t i = 0; i != 256; ++i) {
    expected[i] += i;
  }
  EXPECT_EQ((x + reversed).to_vector<int64_t>(), expected);
  EXPECT_EQ((x + reversed).to_vector<int64_t>(), expected);
}

TEST(CallPlans, AreDoneWithoutOnceAThreadHasDroppedThem) {
  struct AddsAtExit {
    ~AddsAtExit() { *sum = (tensor({1.0}) + 2).item<double>(); }
    double* sum;
  };
  double sum = 0;
  std::thread([&] {
    thread_local const AddsAtExit first_made{&sum};
    EXPECT_THAT(tensor({1.0}) + 2, HasValues({3}));
  }).join();
  EXPECT_EQ(sum, 3);
}

}  // namespace
}  // namespace strata
