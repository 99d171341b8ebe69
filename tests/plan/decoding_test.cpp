// What a step of a language model needs: weights that are read where they lie, and attention that
// costs only the filled part of its cache.
#include <strata/strata.h>

#include <limits>

#include "plan/planned.h"

namespace strata {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

using Decoding = PlanTest;

TEST_F(Decoding, NarrowProductsTakeEpilogues) {
  for (const auto format : {WeightFormat::bfloat16, WeightFormat::int8, WeightFormat::int4}) {
    const NarrowMatrix weight = quantize_matrix(randn({210, 160}) / 12, format);
    const Tensor bias = randn({210});
    const auto f = [&](const Tensor& x, const Tensor& y) {
      return silu(narrow_linear(x, weight, bias)) * y;
    };
    for (const int64_t rows : {1, 2, 70, 150}) {
      EXPECT_THAT(checked_steps(f, randn({160, rows}).t(), randn({rows, 210})),
                  Contains("narrow_mm + add + silu + mul"));
    }
  }
}

TEST_F(Decoding, LargeMatricesAreHeldOnce) {
  const Tensor weight = randn({1001, 700}) / 30;
  const Tensor bias = randn({1001});
  const auto f = [&](const Tensor& x) {
    return matmul(relu(linear(x, weight.slice(1, 3, 700), bias)), weight);
  };
  for (const int64_t rows : {1, 4, 5, 33, 140}) {
    const Tensor x = randn({rows, 697});
    const size_t before = memory_stats().bytes_in_use;
    const auto compiled = compile(f);
    EXPECT_THAT(compiled(x), IsClose(f(x), Tolerance{1e-5, 2e-5}));
    EXPECT_EQ(plan_report(compiled).planned_runs, 1);
    EXPECT_LT(memory_stats().bytes_in_use - before, size_t{2} * 1001 * 700);
    weight[5].add_(0.01);
    EXPECT_THAT(compiled(x), IsClose(f(x), Tolerance{1e-5, 2e-5}));
  }
}

Tensor repeated_heads(const Tensor& x, int64_t times) {
  return x.unsqueeze(2).expand({-1, -1, times, -1, -1}).flatten(1, 2);
}

TEST_F(Decoding, SharedHeadsAreNotCopied) {
  const auto f = [](const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& mask) {
    return scaled_dot_product_attention(q, repeated_heads(k, 3), repeated_heads(v, 3), mask);
  };
  for (const int64_t queries : {1, 5}) {
    for (const Shape& heads : {Shape{}, Shape{1}, Shape{2, 6}}) {
      Shape shape = heads;
      shape.push_back(queries);
      shape.push_back(70);
      EXPECT_THAT(checked_steps(f, randn({2, queries, 6, 8}).transpose(1, 2), randn({2, 2, 70, 8}),
                                randn({2, 2, 70, 4}), rand(shape) < 0.7),
                  Not(Contains(HasSubstr("clone"))));
    }
  }
}

TEST_F(Decoding, SharedHeadsAreCopiedIfTheyThenChange) {
  const auto f = [](const Tensor& q, const Tensor& given) {
    const Tensor cache = given + 1;
    const Tensor before = repeated_heads(cache, 2);
    cache.mul_(2);
    return scaled_dot_product_attention(q, before, repeated_heads(cache, 2));
  };
  (void)checked_steps(f, randn({1, 4, 3, 8}), randn({1, 2, 9, 8}));
}

TEST_F(Decoding, AttentionLeavesTheEmptyPartOfACacheUnread) {
  for (const DType dtype : {DType::float32, DType::float64, DType::bfloat16}) {
    for (const auto& [queries, filled] : {std::pair(1, 1), {1, 64}, {1, 65}, {3, 130}, {70, 100}}) {
      const Tensor q = randn({2, queries, 16}, dtype);
      const Tensor k = randn({2, 500, 16}, dtype);
      const Tensor v = randn({2, 500, 24}, dtype);
      const Tensor mask = arange(500) <= arange(filled - queries, filled).unsqueeze(1);
      const auto wide = [](const Tensor& x) { return x.to(DType::float64); };
      const Tensor scores = matmul(wide(q), wide(k).transpose(1, 2)) / 4;
      const Tensor expected = matmul(
          softmax(where(mask, scores, -std::numeric_limits<double>::infinity()), -1), wide(v));
      v.slice(1, (filled + 63) / 64 * 64, 500).fill_(std::numeric_limits<double>::quiet_NaN());
      EXPECT_THAT(scaled_dot_product_attention(q, k, v, mask), IsClose(expected.to(dtype)));
    }
  }
}

}  // namespace
}  // namespace strata
