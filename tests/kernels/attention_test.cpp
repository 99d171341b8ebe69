#include <strata/core/allocator.h>
#include <strata/kernels/attention.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/softmax.h>
#include <strata/modes/trace.h>

#include <cmath>
#include <limits>

#include "kernels/instruction_sets.h"
#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

using Tensors = std::vector<Tensor>;

constexpr Tolerance single_precision{.relative = 1e-4, .absolute = 2e-5};

Tensor attend(const Tensors& x, const Tensor& mask = {}, bool is_causal = false) {
  return scaled_dot_product_attention(x[0], x[1], x[2], mask, 0, is_causal);
}

Tensor attend_in_groups(const Tensors& x, const Tensor& mask = {}) {
  return scaled_dot_product_attention(x[0], x[1], x[2], mask, 0, false, std::nullopt, true);
}

/// The definition, in float64.
Tensor plain_attention(const Tensors& x, const Tensor& mask = {}) {
  const auto wide = [](const Tensor& each) { return to(each, DType::float64); };
  Tensor scores = matmul(wide(x[0]), transpose(wide(x[1]), -2, -1)) / std::sqrt(x[0].size(-1));
  if (mask.defined()) {
    scores = mask.dtype() == DType::boolean ? where(mask, scores, -infinity) : scores + mask;
  }
  return to(matmul(softmax(scores, -1), wide(x[2])), x[0].dtype());
}

Tensor causal_mask(int64_t queries, int64_t keys) {
  return arange(keys) <= unsqueeze(arange(queries), 1);
}

/// Compares the results and the gradients.
void expect_plain(Tensors x, const Tensor& mask, bool is_causal) {
  for (Tensor& each : x) {
    each = detach(each).requires_grad_();
  }
  const Tensor out = attend(x, mask, is_causal);
  const Tensor expected =
      plain_attention(x, is_causal ? causal_mask(x[0].size(-2), x[1].size(-2)) : mask);
  const Tolerance tolerance =
      out.dtype() == DType::float32 ? single_precision : Tolerance{1e-12, 1e-12};
  EXPECT_THAT(out, IsClose(expected, tolerance));
  const Tensor grad = randn(out.sym_sizes(), out.dtype());
  const Tensors actual = gradients(out, x, grad);
  const Tensors wanted = gradients(expected, x, grad);
  for (size_t i = 0; i < x.size(); ++i) {
    EXPECT_THAT(actual[i], IsClose(wanted[i], tolerance)) << "gradient " << i;
  }
}

TEST(Attention, WeighsValuesByTheSoftmaxOfTheScores) {
  const Tensor key = tensor({{0.0}, {std::log(3.0) / 2}});
  EXPECT_THAT(scaled_dot_product_attention(tensor({{1.0}, {0.0}}), key, tensor({{4.0}, {8.0}}), {},
                                           0, false, 2.0),
              HasValues({{7}, {6}}));
}

TEST(Attention, MatchesTheDefinitionAcrossTilesAndVectors) {
  on_each_instruction_set([] {
    for (const DType dtype : {DType::float32, DType::float64}) {
      for (const auto& [queries, keys, depth, columns] : {std::array<int64_t, 4>{1, 130, 8, 3},
                                                          {17, 1, 1, 1},
                                                          {64, 64, 64, 64},
                                                          {131, 70, 5, 19},
                                                          {65, 200, 70, 33}}) {
        SCOPED_TRACE(fmt::format("{} queries and {} keys of {}", queries, keys, dtype));
        const Tensors x = {randn({2, queries, depth}, dtype), randn({2, keys, depth}, dtype),
                           randn({2, keys, columns}, dtype)};
        expect_plain(x, {}, false);
        expect_plain(x, {}, true);
        expect_plain(x, randn({queries, keys}) * 4, false);
        // Only the last key is sure to be seen, so whole tiles may be hidden before it.
        expect_plain(x, (rand({2, queries, keys}) < 0.02) | (arange(keys) == keys - 1), false);
      }
    }
  });
}

TEST(Attention, TakesAnyLayoutAndBroadcasts) {
  const std::vector layouts = {
      in_several_layouts(randn({2, 3, 70, 5})), in_several_layouts(randn({3, 66, 5})),
      in_several_layouts(randn({2, 1, 66, 4})), in_several_layouts(randn({2, 1, 1, 66}))};
  for (size_t i = 0; i < layouts[0].size(); ++i) {
    expect_plain({layouts[0][i], layouts[1][i], layouts[2][i]}, layouts[3][i], false);
  }
}

TEST(Attention, LaysHeadsOutSoThatAViewMergesThem) {
  const Tensor heads = transpose(randn({2, 5, 3, 4}), 1, 2);
  EXPECT_TRUE(transpose(attend({heads, heads, heads}), 1, 2).is_contiguous());
}

TEST(Attention, DoesNotDependOnTheNumberOfThreads) {
  const Tensors x = {randn({3, 150, 32}).requires_grad_(), randn({3, 150, 32}).requires_grad_(),
                     randn({3, 150, 32}).requires_grad_()};
  const auto all_results = [&] {
    const Tensor out = attend(x, {}, true);
    return cat({out, cat(gradients(out, x, x[0]))});
  };
  EXPECT_THAT(with_threads(2, all_results), IsClose(with_threads(1, all_results), exactly));
}

TEST(Attention, GivesZerosForAQueryThatSeesNoKey) {
  const Tensors x = {randn({2, 3}).requires_grad_(), randn({4, 3}).requires_grad_(),
                     ones({4, 1}).requires_grad_()};
  for (const Tensor& mask : {tensor({{0}, {1}}, DType::boolean), tensor({{-infinity}, {0.0}})}) {
    const Tensor out = attend(x, mask);
    EXPECT_THAT(out, HasValues({{0}, {1}}));
    const Tensors grads = gradients(sum(out), x);
    EXPECT_THAT(grads[0], IsClose(zeros({2, 3})));
    EXPECT_THAT(sum(grads[2]), HasValues(1));
    EXPECT_THAT(scaled_dot_product_attention(x[0], x[1], x[2], mask, 0.5).select(0, 0),
                HasValues({0}));
  }
}

TEST(Attention, KeepsGradientsRightWhereAMaskSwampsAWholeRow) {
  const Tensor value = randn({4, 1}).requires_grad_();
  const Tensor mask = full({1, 4}, std::numeric_limits<float>::lowest());
  EXPECT_THAT(gradients(sum(attend({randn({1, 2}), randn({4, 2}), value}, mask)), {value})[0],
              IsClose(full({4, 1}, 0.25)));
}

TEST(Attention, SpreadsANanToItsQueryAlone) {
  EXPECT_THAT(attend({tensor({{quiet_nan}, {1.0}}), ones({70, 1}), ones({70, 1})}),
              HasValues({{quiet_nan}, {1.0}}));
}

TEST(Attention, TakesEmptyDimensions) {
  EXPECT_THAT(attend({ones({2, 3}), ones({0, 3}), ones({0, 1})}), HasValues({{0}, {0}}));
  EXPECT_THAT(attend({ones({1, 0}), ones({2, 0}), tensor({{1.0}, {3.0}})}), HasValues({{2}}));
  EXPECT_EQ(attend({ones({0, 3}), ones({2, 3}), ones({2, 4})}).sizes(), (Dims{0, 4}));
  EXPECT_EQ(attend({ones({2, 3}), ones({2, 3}), ones({2, 0})}).sizes(), (Dims{2, 0}));
}

TEST(Attention, SharesEachKeyHeadAmongARunOfQueryHeads) {
  const auto repeated = [](const Tensor& x) {
    return index_select(x, 1, div(arange(6), 6 / x.size(1), "floor"));
  };
  for (const int64_t value_heads : {1, 2, 3}) {
    const Tensors x = {randn({2, 6, 3, 4}), randn({2, 2, 5, 4}), randn({2, value_heads, 5, 2})};
    for (const Tensor& mask : {randn({6, 3, 5}), randn({2, 1, 1, 5}), randn({5})}) {
      EXPECT_THAT(attend_in_groups(x, mask),
                  IsClose(plain_attention({x[0], repeated(x[1]), repeated(x[2])}, mask)));
    }
  }
}

TEST(Attention, DropsWeightsAndScalesTheRest) {
  const Tensor identity = to(arange(8) == unsqueeze(arange(8), 1), DType::float32);
  const Tensor weights =
      scaled_dot_product_attention(ones({500, 2}), ones({8, 2}), identity, {}, 0.75);
  EXPECT_THAT(weights, IsClose(where(weights == 0, 0.0, 0.5)));
  EXPECT_THAT(mean(weights), HasValues(0.125, Tolerance{.absolute = 0.03}));
}

TEST(Attention, RoundsHalfTypesOnlyOnce) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const Tensors x = {randn({70, 8}, dtype), randn({300, 8}, dtype), randn({300, 8}, dtype)};
    const Tensor mask = randn({300}, dtype);
    EXPECT_THAT(attend(x, mask), IsClose(plain_attention(x, mask)));
  }
}

TEST(Attention, HasFirstAndSecondDerivativesInTheMaskToo) {
  const Tensors x = {randn({2, 3, 2}), randn({1, 4, 2}), randn({1, 4, 3}), randn({3, 4})};
  const auto masked = [](const Tensors& a) { return attend_in_groups(a, a[3]); };
  const auto causal = [](const Tensors& a) { return attend(a, {}, true); };
  EXPECT_EQ(gradcheck({.second_order = true}, masked, x).failure, "");
  EXPECT_EQ(gradcheck({.second_order = true}, causal, Tensors(x.begin(), x.end() - 1)).failure, "");
}

TEST(Attention, TakesMemoryLinearInTheLength) {
  const auto bytes_for = [](int64_t length) {
    const Tensor x = randn({1, 2, length, 8}).requires_grad_();
    reset_peak_memory();
    const size_t before = memory_stats().bytes_in_use;
    sum(attend({x, x, x}, {}, true) + attend({x, x, x}, arange(length) > 5)).backward();
    return memory_stats().peak_bytes_in_use - before;
  };
  constexpr size_t length = 2048;
  const size_t bytes = bytes_for(length);
  EXPECT_GT(bytes, 2 * length * 8 * sizeof(float));
  EXPECT_LT(bytes, 2 * length * length * sizeof(float) / 4);
  EXPECT_LT(bytes_for(2 * length), bytes * 5 / 2);
}

TEST(Attention, IsTracedForAnyLength) {
  const auto f = [](const Tensor& query, const Tensor& memory) {
    return attend({query, memory, memory}, {}, true);
  };
  const auto graph = trace({.symbolic = true}, f, randn({2, 3, 5, 4}), randn({2, 3, 6, 4}));
  const Tensor query = randn({5, 2, 70, 4});
  const Tensor memory = randn({5, 2, 9, 4});
  EXPECT_THAT(graph(query, memory), IsClose(f(query, memory)));
}

TEST(Attention, RejectsOperandsThatDoNotFit) {
  const Tensor x = ones({4, 2, 3});
  const auto fails = [](const Tensors& operands, const Tensor& mask = {}, bool is_causal = false) {
    return [=] { return attend(operands, mask, is_causal); };
  };
  EXPECT_THAT(fails({x, ones({3}), x}), Fails<ShapeError>("'key' has shape [3]"));
  EXPECT_THAT(fails({x, ones({2, 5}), x}), Fails<ShapeError>("last sizes must be equal"));
  EXPECT_THAT(fails({x, x, ones({5, 3})}), Fails<ShapeError>("'value' has shape [5, 3]"));
  EXPECT_THAT(fails({x, ones({2, 2, 3}), x}), Fails<ShapeError>("'key'"));
  EXPECT_THAT(fails({x, x, to(x, DType::float64)}), Fails<TypeError>("'value' has dtype float64"));
  EXPECT_THAT(fails({x, x, x}, ones({3})), Fails<ShapeError>("'attn_mask' has shape [3]"));
  EXPECT_THAT(fails({x, x, x}, ones({2}, DType::int64)), Fails<TypeError>("'attn_mask' is int64"));
  EXPECT_THAT(fails({x, x, x}, ones({2}), true), Fails<ValueError>("give only one"));
  EXPECT_THAT([&] { return scaled_dot_product_attention(x, x, x, {}, 1.5); },
              Fails<ValueError>("'dropout_p' is 1.5"));
  for (const int64_t heads : {0, 3}) {
    const Tensors operands = {x, ones({heads, 2, 3}), x};
    EXPECT_THAT([&] { return attend_in_groups(operands); },
                Fails<ShapeError>("do not divide the 4 heads"));
  }
}

}  // namespace
}  // namespace strata
