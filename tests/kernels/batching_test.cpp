#include <strata/autograd/transforms.h>
#include <strata/kernels/advanced_indexing.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/losses.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/random.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>
#include <strata/modes/trace.h>
#include <strata/modes/vmap.h>
#include <strata/testing/matchers.h>

#include <set>

#include "support.h"

namespace strata {
namespace {

TEST(Batching, AnExampleOfRankZeroPromotesAsOne) {
  const Tensor small = full({2}, 0x1p-10, DType::float16);
  const auto scale = [&](const Tensor& factor) { return small * factor; };
  EXPECT_THAT(vmap(scale)(tensor({0x1p20, 0x1p10})),
              IsClose(tensor({{1024, 1024}, {1, 1}}, DType::float16)));
}

TEST(Batching, ATermOfRankZeroIsRoundedToAHalfTypeAsInOneCall) {
  const auto shift = [](const Tensor& term) { return full({2}, -2048, DType::float16) + term; };
  // The float16 nearest to 2048.75 is 2048.
  EXPECT_THAT(shift(tensor(2048.75)), HasValues({0, 0}));
  EXPECT_THAT(vmap(shift)(tensor({2048.75, 2051.5})), HasValues({{0, 0}, {4, 4}}));
}

TEST(Batching, AnIndexCannotReachTheNextExample) {
  const auto pick = [](const Tensor& x, const Tensor& i) { return index_select(x, 0, i); };
  EXPECT_THAT([&] { return vmap(pick)(ones({2, 3}), tensor({3, 0})); }, Fails<IndexError>("is 3"));
}

TEST(Batching, ABatchOfMasksCanFillButNotSelect) {
  const Tensor x = tensor({{1, -2}, {-3, -4}});
  const auto cut = [](const Tensor& row) { return index_put(row, {row < 0}, tensor(0)); };
  EXPECT_THAT(vmap(cut)(x), IsClose(tensor({{1, 0}, {0, 0}})));
  const auto pick = [](const Tensor& row) { return index(row, {row < 0}); };
  EXPECT_THAT([&] { return vmap(pick)(x); }, Fails<ValueError>("indices[0]", "where()"));
}

TEST(Batching, EachExampleGetsAPermutationOfItsOwn) {
  manual_seed(1);
  const auto shuffle = [](const Tensor&) { return randperm(20); };
  const Tensor orders = vmap(shuffle, {.randomness = Randomness::different})(zeros({2}));
  EXPECT_TRUE(any(orders[0] != orders[1]).item<bool>());
  for (const Tensor& order : unbind(orders)) {
    const std::vector<int64_t> elements = order.to_vector<int64_t>();
    EXPECT_EQ(std::set(elements.begin(), elements.end()).size(), 20);
    EXPECT_EQ(sum(order).item<int64_t>(), 190);
  }
}

TEST(Batching, PerSampleGradientsNeedNoLoopForAnyBatchSize) {
  const auto loss = [](const Tensor& weight, const Tensor& x, const Tensor& label) {
    const Tensor scores = linear(x, weight, ones({3}));
    scores.slice(0, 1).mul_(2);
    return cross_entropy_loss(scores, label);
  };
  const auto per_sample = vmap(grad(loss), {.in_dims = {none, 0, 0}});
  const Tensor weight = randn({3, 4});
  const auto traced = trace({.symbolic = true}, per_sample, weight, randn({6, 4}), randint(3, {6}));
  const int64_t loops = looped_call_count();
  for (const int64_t count : {0, 1, 5}) {
    const Tensor xs = randn({count, 4});
    const Tensor labels = randint(3, {count});
    const Tensor grads = per_sample(weight, xs, labels);
    EXPECT_EQ(grads.sizes(), Dims({count, 3, 4}));
    for (int64_t i = 0; i < count; ++i) {
      EXPECT_THAT(grads[i], IsClose(grad(loss)(weight, xs[i], labels[i])));
    }
    if (count > 1) {
      EXPECT_THAT(traced(weight, xs, labels), IsClose(grads));
    }
  }
  EXPECT_EQ(looped_call_count(), loops);
}

TEST(ForwardRules, IntegersJoinedToFloatsHaveNoTangent) {
  const auto join = [](const Tensor& x) { return cat({x, tensor({7, 8})}); };
  EXPECT_THAT(jvp(join, zeros({1}), ones({1})).second, IsClose(tensor({1.0, 0.0, 0.0})));
}

TEST(Dropout, ZeroesAShareAndScalesTheRest) {
  manual_seed(2);
  const Tensor x = ones({4000});
  const Tensor y = dropout(x, 0.75);
  EXPECT_TRUE(all((y == 0) | (y == 4)).item<bool>());
  EXPECT_NEAR(mean(y).item<double>(), 1, 0.1);
  EXPECT_THAT(dropout(x, 1), IsClose(zeros({4000})));
  EXPECT_TRUE(dropout(x, 0.5, false).is_same(x));
  EXPECT_THAT([&] { return dropout(x, 1.5); }, Fails<ValueError>("'p' is 1.5"));
}

TEST(Repeat, TilesACopy) {
  const Tensor x = tensor({1, 2});
  EXPECT_THAT(repeat(x, {2, 2}), IsClose(tensor({{1, 2, 1, 2}, {1, 2, 1, 2}})));
  EXPECT_FALSE(repeat(x, {1}).shares_storage(x));
  EXPECT_THAT([&] { return repeat(x, {}); }, Fails<ShapeError>("'repeats'"));
}

}  // namespace
}  // namespace strata
