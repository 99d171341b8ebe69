#include <strata/autograd/transforms.h>
#include <strata/kernels/embedding.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/modes/vmap.h>

#include "numeric_helpers.h"

namespace strata {
namespace {

Tensor table() { return tensor({{0.0, 9.0}, {2.0, 3.0}, {4.0, 1.0}}); }

TEST(Embedding, LooksUpRows) {
  EXPECT_THAT(embedding(table(), tensor({{2}, {0}})),
              IsClose(tensor({{{4.0, 1.0}}, {{0.0, 9.0}}})));
  EXPECT_THAT([] { return embedding(table(), tensor({3})); }, Fails<IndexError>("is 3"));
  EXPECT_THAT([] { return embedding(table(), tensor({-1})); }, Fails<IndexError>("is -1"));
  EXPECT_THAT([] { return embedding(zeros({3}), tensor({0})); }, Fails<ShapeError>("'weight'"));
}

TEST(Embedding, PaddingAndFrequencyChangeOnlyTheGradient) {
  const Tensor indices = tensor({1, 1, 2, 0});
  const Tensor weight = tensor({{infinity}, {0.1}, {0.2}});
  const Tensor cotangent = tensor({{1.0}, {2.0}, {4.0}, {quiet_nan}});
  for (const bool scales : {false, true}) {
    const auto loss = [&](const Tensor& w) {
      return sum(embedding(w, indices, 0, scales) * cotangent);
    };
    const Tensor expected = tensor({{0.0}, {scales ? 1.5 : 3.0}, {4.0}});
    EXPECT_THAT(embedding(weight, indices, 0, scales),
                IsClose(embedding(weight, indices), exactly));
    EXPECT_THAT(grad(loss)(weight), IsClose(expected));
    EXPECT_THAT(embedding_dense_backward(cotangent, indices, 3, 0, scales), IsClose(expected));
  }
}

TEST(Embedding, EachExampleCountsItsOwnFrequencies) {
  const auto loss = [](const Tensor& w) {
    const auto look_up = [&](const Tensor& indices) { return embedding(w, indices, -1, true); };
    return sum(vmap(look_up)(tensor({{0, 0}, {0, 1}})));
  };
  EXPECT_THAT(grad(loss)(zeros({2, 1})), IsClose(tensor({{2.0}, {1.0}})));
}

TEST(EmbeddingBag, CombinesTheRowsOfEachBag) {
  const auto bags = [](const EmbeddingBagOptions& options) {
    return embedding_bag(table(), tensor({0, 1, 2}), tensor({0, 2, 2}), options);
  };
  EXPECT_THAT(bags({}), IsClose(tensor({{2.0, 12.0}, {0.0, 0.0}, {4.0, 1.0}})));
  EXPECT_THAT(bags({.mode = BagMode::max}), IsClose(tensor({{2.0, 9.0}, {0.0, 0.0}, {4.0, 1.0}})));
  EXPECT_THAT(bags({.mode = BagMode::mean, .include_last_offset = true}),
              IsClose(tensor({{1.0, 6.0}, {0.0, 0.0}})));
  EXPECT_THAT(bags({.mode = BagMode::mean, .padding_idx = 0}),
              IsClose(tensor({{2.0, 3.0}, {0.0, 0.0}, {4.0, 1.0}})));
  EXPECT_THAT(bags({.per_sample_weights = tensor({1.0, -1.0, 2.0})}),
              IsClose(tensor({{-2.0, 6.0}, {0.0, 0.0}, {8.0, 2.0}})));
}

TEST(EmbeddingBag, MatchesReducingTheRowsOnSeveralThreads) {
  const Tensor indices = randint(0, 50, {300, 7});
  for (const DType dtype : {DType::float32, DType::float16}) {
    for (const Tensor& weight : in_several_layouts(small_integers({50, 37}, dtype))) {
      const auto bags = [&](BagMode mode) {
        return with_threads(2, [&] {
          return embedding_bag(weight, flatten(indices), arange(300) * 7, {.mode = mode});
        });
      };
      const Tensor rows = embedding(weight, indices);
      EXPECT_THAT(bags(BagMode::sum), IsClose(sum(rows, 1), exactly));
      EXPECT_THAT(bags(BagMode::max), IsClose(amax(rows, 1), exactly));
    }
  }
}

TEST(EmbeddingBag, HasDerivativesInEachMode) {
  for (const BagMode mode : {BagMode::sum, BagMode::mean, BagMode::max}) {
    const auto f = [&](const Tensor& w) {
      return embedding_bag(w, tensor({0, 1, 2, 1}), tensor({0, 3, 3}),
                           {.mode = mode, .padding_idx = 2});
    };
    EXPECT_EQ(derivative_faults(f, to(table(), DType::float64)), "");
  }
}

TEST(EmbeddingBag, ScalesTheGradientByFrequency) {
  const auto loss = [](const Tensor& w) {
    return sum(embedding_bag(w, tensor({1, 1, 1}), tensor({0, 2}), {.scale_grad_by_freq = true}));
  };
  EXPECT_THAT(grad(loss)(zeros({2, 1})), IsClose(tensor({{0.0}, {1.0}})));
}

TEST(EmbeddingBag, NeedsNoRowsForEmptyBags) {
  EXPECT_THAT(
      embedding_bag(zeros({0, 2}), zeros({0}, DType::int64), tensor({0}), {.mode = BagMode::max}),
      IsClose(zeros({1, 2})));
}

TEST(EmbeddingBag, RejectsBadPositions) {
  for (const Tensor& offsets :
       {tensor({1, 2}), tensor({0, 4}), tensor({0, 2, 1}), tensor({0, -1})}) {
    EXPECT_THAT([&] { return embedding_bag(table(), tensor({0, 1, 2}), offsets); },
                Fails<IndexError>("must rise from 0 to at most 3"));
  }
  EXPECT_THAT([] { return embedding_bag(table(), tensor({3}), tensor({0})); },
              Fails<IndexError>("'indices' holds 3, but there are 3 rows"));
  // Row 3 of the first table would be row 0 of the second.
  const auto one_bag = [](const Tensor& w, const Tensor& i) {
    return embedding_bag(w, i, tensor({0}));
  };
  EXPECT_THROW((void)vmap(one_bag)(zeros({2, 3, 1}), tensor({{3}, {0}})), IndexError);
}

TEST(OneHot, MarksEachClass) {
  EXPECT_THAT(one_hot(tensor({2, 0})), IsClose(tensor({{0, 0, 1}, {1, 0, 0}})));
  EXPECT_THAT(one_hot(tensor(1), 3), IsClose(tensor({0, 1, 0})));
  EXPECT_THAT([] { return one_hot(tensor({3}), 3); }, Fails<IndexError>("holds 3"));
  EXPECT_THAT([] { return one_hot(tensor({-1})); }, Fails<IndexError>("holds -1"));
  EXPECT_THAT([] { return one_hot(zeros({0}, DType::int64)); },
              Fails<ValueError>("'num_classes' must be given"));
}

}  // namespace
}  // namespace strata
