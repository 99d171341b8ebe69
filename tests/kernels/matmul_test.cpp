#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>

#include <array>
#include <thread>

#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

using ::testing::ElementsAre;

/// In float64, whatever the operands are.
Tensor product_by_loops(const Tensor& a, const Tensor& b) {
  const int64_t m = a.size(0);
  const int64_t k = a.size(1);
  const int64_t n = b.size(1);
  const Tensor left = contiguous(to(a, DType::float64));
  const Tensor right = contiguous(to(b, DType::float64));
  const Tensor result = zeros({m, n}, DType::float64);
  const double* const x = left.data<double>();
  const double* const y = right.data<double>();
  auto* const z = result.data<double>();
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t p = 0; p < k; ++p) {
      for (int64_t j = 0; j < n; ++j) {
        z[(i * n) + j] += x[(i * k) + p] * y[(p * n) + j];
      }
    }
  }
  return result;
}

// [m, k, n], around the sizes of vectors, tiles and blocks, and the limits for oneDNN and threads.
constexpr std::array<std::array<int64_t, 3>, 18> sizes = {{{1, 1, 1},
                                                           {4, 4, 4},
                                                           {5, 3, 17},
                                                           {7, 9, 49},
                                                           {32, 64, 64},
                                                           {13, 257, 65},
                                                           {3, 300, 290},
                                                           {9, 200, 300},
                                                           {50, 70, 192},
                                                           {1, 4200, 1},
                                                           {1, 37, 70},
                                                           {70, 37, 1},
                                                           {600, 900, 1},
                                                           {40, 270, 130},
                                                           {200, 70, 45},
                                                           {8, 20, 96},
                                                           {50, 530, 330},
                                                           {9, 1, 9}}};

TEST(Mm, MatchesPlainLoopsInEveryLayout) {
  for (const auto [m, k, n] : sizes) {
    const Tensor a = small_integers({m, k});
    const Tensor b = small_integers({k, n});
    const Tensor expected = product_by_loops(a, b);
    for (const DType dtype : {DType::float32, DType::float64, DType::int64}) {
      const std::vector<Tensor> rights = in_several_layouts(to(b, dtype));
      for (const Tensor& left : in_several_layouts(to(a, dtype))) {
        for (const Tensor& right : rights) {
          ASSERT_THAT(mm(left, right), IsClose(to(expected, dtype), exactly))
              << to_string(left.spec()) << " times " << to_string(right.spec());
        }
      }
    }
  }
}

TEST(Mm, RoundsOrWrapsNarrowDtypesOnlyOnce) {
  const Tensor a = small_integers({40, 300}) * 3;
  const Tensor b = small_integers({300, 50}) * 3;
  const Tensor expected = product_by_loops(a, b);
  for (const DType dtype :
       {DType::float16, DType::bfloat16, DType::uint8, DType::int8, DType::int16, DType::int32}) {
    EXPECT_THAT(mm(to(a, dtype), to(b, dtype)), IsClose(to(expected, dtype), exactly));
  }
}

TEST(Mm, SumsAnOddNumberOfBFloat16Products) {
  const Tensor a = small_integers({185, 63}, DType::bfloat16);
  const Tensor b = small_integers({63, 70}, DType::bfloat16);
  EXPECT_THAT(mm(a, b), IsClose(to(product_by_loops(a, b), DType::bfloat16), exactly));
}

TEST(Mm, KeepsEveryBitOfInt64) {
  const int64_t large = (int64_t{1} << 61) + 1;
  EXPECT_THAT(mm(full({1, 1}, large), full({1, 2}, 3)).to_vector<int64_t>(),
              ElementsAre(3 * large, 3 * large));
}

TEST(Mm, TakesExpandedOperands) {
  const Tensor a = expand(small_integers({1, 90}), {80, 90});
  const Tensor b = expand(small_integers({90, 1}), {90, 70});
  EXPECT_THAT(mm(a, b), IsClose(to(product_by_loops(a, b), DType::float32), exactly));
}

TEST(Mm, TakesEmptyDimensions) {
  EXPECT_THAT(mm(ones({2, 0}), ones({0, 3})), IsClose(zeros({2, 3})));
  EXPECT_THAT(mm(ones({0, 2}), ones({2, 3})).sizes(), ElementsAre(0, 3));
  EXPECT_THAT(addmm(ones({3}), ones({2, 0}), ones({0, 3}), 2), IsClose(full({2, 3}, 2.0)));
  EXPECT_THAT(matmul(ones({2, 2, 0}), ones({0})), IsClose(zeros({2, 2})));
  EXPECT_THAT(linear(ones({0, 2, 3}), ones({4, 3}), ones({4})).sizes(), ElementsAre(0, 2, 4));
}

TEST(Mm, ServesSeveralThreadsAtOnce) {
  const Tensor b = small_integers({600, 240});
  const auto work = [&](int64_t scale) {
    for (int64_t rows = 64; rows < 68; ++rows) {
      const Tensor a = full({rows, 600}, scale, DType::float32);
      EXPECT_THAT(mm(a, b), IsClose(expand(sum(b, 0) * scale, {rows, 240}), exactly));
    }
  };
  const std::jthread first(work, 1);
  const std::jthread second(work, 2);
}

TEST(Mm, NamesWhatDoesNotFit) {
  EXPECT_THAT([] { return mm(ones({2, 3}), ones({4, 5})); },
              Fails<ShapeError>("'mat2' has shape [4, 5], but 'self' has shape [2, 3]"));
  EXPECT_THAT([] { return mm(ones({3}), ones({3, 5})); },
              Fails<ShapeError>("'self' has shape [3], but must have 2 dimensions"));
  EXPECT_THAT([] { return mm(ones({1, 1}), ones({1, 1}, DType::float64)); },
              Fails<TypeError>("'mat2' has dtype float64"));
  EXPECT_THAT([] { return dot(tensor({true}), tensor({true})); }, Fails<TypeError>("dtype bool"));
  EXPECT_THAT([] { return addmm(ones({3}), ones({2, 2}), ones({2, 2})); },
              Fails<ShapeError>("'self' has shape [3], which does not broadcast"));
  EXPECT_THAT([] { return bmm(ones({1, 2, 2}), ones({3, 2, 2})); },
              Fails<ShapeError>("batch sizes"));
  EXPECT_THAT([] { return matmul(ones({}), ones({2})); }, Fails<ShapeError>("'self' has shape []"));
  EXPECT_THAT([] { return linear(ones({2, 3}), ones({3, 4})); },
              Fails<ShapeError>("'weight' has shape [3, 4], but 'input' has shape [2, 3]"));
  EXPECT_THAT([] { return mv(ones({2, 3}), ones({2})); }, Fails<ShapeError>("'vec' has shape [2]"));
}

TEST(Addmm, ScalesAndAddsAnyBroadcast) {
  for (const auto [m, k, n] :
       {std::array<int64_t, 3>{5, 3, 17}, {40, 270, 70}, {12, 270, 90}, {1, 40, 37}, {6, 20, 1}}) {
    for (const DType dtype : {DType::float32, DType::float64, DType::int32, DType::bfloat16}) {
      const Tensor a = small_integers({m, k}, dtype);
      const Tensor b = t(small_integers({n, k}, dtype));
      const Tensor product = product_by_loops(a, b);
      for (const Tensor& self :
           {small_integers({}, dtype), small_integers({n}, dtype), small_integers({m, 1}, dtype),
            small_integers({m, n}, dtype), t(small_integers({n, m}, dtype))}) {
        SCOPED_TRACE(to_string(self.spec()));
        EXPECT_THAT(addmm(self, a, b), IsClose(to(product + self, dtype), exactly));
        EXPECT_THAT(addmm(self, a, b, -2, 3),
                    IsClose(to((3 * product) - (2 * self), dtype), exactly));
      }
    }
  }
}

TEST(Addmm, AFactorOfZeroHidesNaN) {
  for (const int64_t n : {2, 80, 210}) {
    const Tensor bad = full({n, n}, quiet_nan);
    EXPECT_THAT(addmm(bad, ones({n, n}), ones({n, n}), 0),
                IsClose(full({n, n}, n, DType::float32)));
    EXPECT_THAT(addmm(ones({n}), bad, bad, 1, 0), IsClose(ones({n, n})));
  }
}

TEST(Bmm, MultipliesEachPairOfMatrices) {
  for (const auto [batch, n] :
       {std::array<int64_t, 2>{3, 5}, {70, 24}, {3, 70}, {4, 70}, {2, 204}}) {
    const Tensor a = small_integers({batch, n, n + 1});
    const Tensor b = transpose(small_integers({batch, n + 2, n + 1}), 1, 2);
    const Tensor result = bmm(a, b);
    for (int64_t i = 0; i < batch; ++i) {
      ASSERT_THAT(result[i], IsClose(to(product_by_loops(a[i], b[i]), DType::float32), exactly));
    }
  }
}

TEST(Matmul, BroadcastsBatchesAndDropsTheDimensionOfAVector) {
  const Tensor a = small_integers({2, 1, 3, 4});
  const Tensor b = small_integers({5, 4, 2});
  const Tensor v = small_integers({4});
  EXPECT_THAT(matmul(a, b), IsClose(sum(unsqueeze(a, -1) * unsqueeze(b, 1), -2)));
  EXPECT_THAT(matmul(a, v), IsClose(sum(a * v, -1)));
  EXPECT_THAT(matmul(v, b), IsClose(sum(unsqueeze(v, 1) * b, 1)));
  EXPECT_THAT(matmul(v, v), IsClose(sum(v * v)));
  EXPECT_THAT(outer(tensor({1, 2}), tensor({0.5, 2.0})), HasValues({{0.5, 2}, {1, 4}}));
}

TEST(Linear, WorksOnTheLastDimension) {
  const Tensor x = small_integers({2, 3, 4});
  const Tensor weight = small_integers({5, 4});
  const Tensor bias = small_integers({5});
  const Tensor expected = sum(unsqueeze(x, 2) * weight, -1);
  EXPECT_THAT(linear(x, weight), IsClose(expected));
  EXPECT_THAT(linear(x, weight, bias), IsClose(expected + bias));
  EXPECT_THAT(linear(x[0][0], weight, bias), IsClose(expected[0][0] + bias));
}

TEST(Linear, GivesItsWeightAContiguousGradient) {
  const Tensor weight = randn({5, 4}).requires_grad_();
  const Tensor bias = randn({5}).requires_grad_();
  EXPECT_TRUE(gradients(sum(linear(randn({3, 4}), weight, bias)), {weight})[0].is_contiguous());
  EXPECT_TRUE(gradients(sum(linear(randn({3, 4}), weight)), {weight})[0].is_contiguous());
}

TEST(Matmul, HasFirstAndSecondDerivatives) {
  using X = const Tensor&;
  EXPECT_EQ(derivative_faults(mm, randn({2, 3}), randn({3, 2})), "");
  EXPECT_EQ(
      derivative_faults([](X a, X b) { return mm(t(a), t(b)); }, randn({3, 2}), randn({2, 3})), "");
  EXPECT_EQ(derivative_faults([](X a, X b) { return addmm(b[0], a, b, 0.5, -2); }, randn({2, 3}),
                              randn({3, 2})),
            "");
  EXPECT_EQ(derivative_faults(matmul, randn({2, 1, 2, 3}), randn({2, 3, 2})), "");
  EXPECT_EQ(derivative_faults(dot, randn({3}), randn({3})), "");
}

}  // namespace
}  // namespace strata
