#include <strata/runtime.h>

#include <cmath>

#include "support.h"

namespace strata {
namespace {

using ::testing::ElementsAre;

Tensor reversed_by_index(const Tensor& x, int64_t dim) {
  return stack(
      [&] {
        Tensors slices = unbind(x, dim);
        std::ranges::reverse(slices);
        return slices;
      }(),
      dim);
}

TEST(Flip, MatchesReversedSlicesInEveryLayoutAndSize) {
  for (const DType dtype : {DType::int8, DType::float16, DType::float32, DType::int64}) {
    for (const Shape& shape : {Shape{3, 1, 2}, Shape{9, 17, 33}, Shape{70, 65, 67}}) {
      const Tensor x = randint(100, shape).to(dtype);
      for (const Tensor& laid_out : {x, x.permute({2, 0, 1}), x.slice(2, 0, std::nullopt, 2)}) {
        for (const int64_t dim : {0, 1, 2}) {
          EXPECT_THAT(flip(laid_out, {dim}), IsClose(reversed_by_index(laid_out, dim)));
        }
        EXPECT_THAT(flip(laid_out, {0, -1}),
                    IsClose(reversed_by_index(reversed_by_index(laid_out, 0), 2)));
      }
    }
  }
  EXPECT_THAT([] { return flip(ones({2}), {0, -1}); }, Fails<ShapeError>("dims"));
}

TEST(IndexSelect, SharesShortRowsAmongThreads) {
  for (const DType dtype : {DType::int8, DType::float16, DType::float32, DType::int64}) {
    const Tensor x = randint(100, {1001, 301}).to(dtype);
    EXPECT_THAT(index_select(x, 1, arange(300, -1, -1)), IsClose(flip(x, {1})));
  }
}

TEST(Roll, WrapsAnyShift) {
  const Tensor x = arange(6).view({2, 3});
  EXPECT_THAT(roll(x, {1}), HasValues({{5, 0, 1}, {2, 3, 4}}));
  EXPECT_THAT(roll(x, {-4, 3}, {1, 0}), HasValues({{4, 5, 3}, {1, 2, 0}}));
  EXPECT_FALSE(roll(x, {0}, {0}).shares_storage(x));
  EXPECT_THAT(roll(ones({0, 2}), {1}, {0}).sizes(), ElementsAre(0, 2));
  EXPECT_THAT([&] { return roll(x, {1, 1}, {0}); }, Fails<ValueError>("a shift for each"));
}

TEST(Triangles, KeepOneSideOfAnyDiagonal) {
  const Tensor x = arange(1, 7).view({2, 3});
  EXPECT_THAT(tril(x), HasValues({{1, 0, 0}, {4, 5, 0}}));
  EXPECT_THAT(triu(x, 1), HasValues({{0, 2, 3}, {0, 0, 6}}));
  EXPECT_THAT(tril(x, INT64_MAX), IsClose(x));
  EXPECT_THAT(triu(x, INT64_MIN), IsClose(x));
  EXPECT_THAT(triu_(x.clone(), 2), HasValues({{0, 0, 3}, {0, 0, 0}}));
  EXPECT_THAT(tril(full({1, 2}, NAN))[0][1], HasValues(0));
}

TEST(Diff, JoinsTheEndsOnAndRepeats) {
  const Tensor x = tensor({1, 4, 9, 16});
  EXPECT_THAT(diff(x, 2), HasValues({2, 2}));
  EXPECT_THAT(diff(x, 1, 0, tensor({0}), tensor({0})), HasValues({1, 3, 5, 7, -16}));
  EXPECT_THAT(diff(tensor({true, true, false})), IsClose(tensor({false, true})));
  EXPECT_THAT(diff(x, INT64_MAX).sizes(), ElementsAre(0));
}

TEST(Windows, DiagonalsAndWindowsAreViews) {
  const Tensor x = arange(12).view({3, 4});
  EXPECT_THAT(diagonal(x, 2), HasValues({2, 7}));
  EXPECT_THAT(diagonal(x, -1), HasValues({4, 9}));
  EXPECT_THAT(diagonal(x, INT64_MIN).sizes(), ElementsAre(0));
  EXPECT_THAT(unfold(x[0], 0, 3, 1), HasValues({{0, 1, 2}, {1, 2, 3}}));
  diagonal(x).zero_();
  EXPECT_THAT(x[2], HasValues({8, 9, 0, 11}));
  EXPECT_THAT([&] { return unfold(x, 0, 4, 1); }, Fails<ValueError>("from 0 to 3"));
}

TEST(Splitting, ChunksAreEqualAndSectionsAreAsManyAsAsked) {
  const auto sizes = [](const Tensors& pieces) {
    Dims all;
    for (const Tensor& piece : pieces) {
      all.push_back(piece.size(0));
    }
    return all;
  };
  EXPECT_THAT(sizes(chunk(ones({6}), 4)), ElementsAre(2, 2, 2));
  EXPECT_THAT(sizes(chunk(ones({0}), 2)), ElementsAre(0, 0));
  EXPECT_THAT(sizes(tensor_split(ones({6}), 4)), ElementsAre(2, 2, 1, 1));
  EXPECT_THAT(sizes(tensor_split(ones({6}), {1, -2, 9})), ElementsAre(1, 3, 2, 0));
}

TEST(Reshaping, MovesSeveralDimensionsAndSplitsOne) {
  EXPECT_THAT(movedim(ones({2, 3, 4, 5}), {0, -1}, {2, 0}).sizes(), ElementsAre(5, 3, 2, 4));
  EXPECT_THAT(unflatten(ones({0, 6}), 1, {-1, 2}).sizes(), ElementsAre(0, 3, 2));
}

TEST(DetachInPlace, EndsTheHistoryOnTheTapeAndUnderGrad) {
  const Tensor x = tensor({2.0}).requires_grad_();
  EXPECT_FALSE(detach_(x * x).requires_grad());
  EXPECT_THAT([&] { detach_((x * x)[0]); }, Fails<AutogradError>("is a view"));
  const auto f = [](const Tensor& v) { return (detach_(v * v).add_(1) * v).sum(); };
  EXPECT_THAT(gradients(f(x), {x})[0], HasValues({5}));
  EXPECT_THAT(grad(f)(x), HasValues({5}));
}

TEST(Factories, LinspaceHitsBothEndsAndEyeNeedNotBeSquare) {
  EXPECT_THAT(linspace(0, 1, 5), HasValues({0, 0.25, 0.5, 0.75, 1}));
  EXPECT_EQ(linspace(0.1, 0.7, 1000, DType::float64)[-1].item<double>(), 0.7);
  EXPECT_THAT(linspace(10, 0, 4, DType::int64), HasValues({10, 6, 3, 0}));
  EXPECT_THAT(eye(2, 3, DType::int32), HasValues({{1, 0, 0}, {0, 1, 0}}));
  EXPECT_THAT([] { return linspace(0, 1, -1); }, Fails<ValueError>("'steps' is -1"));
}

TEST(Metadata, OperatorsGiveSymbolicSizesAndAssertionsReachTheGraph) {
  const auto f = [](const Tensor& x, const Tensor& n) {
    get_op("aten::_assert_scalar").call({n.item().to_sym_int() > 0, "n is positive"});
    return x * get_op("aten::sym_size.int").call({x, -1})[0].as<Scalar>();
  };
  const auto graph = trace({.symbolic = true}, f, ones({2}), tensor(1));
  EXPECT_THAT(graph(ones({3}), tensor(1)), HasValues({3, 3, 3}));
  EXPECT_THAT([&] { return graph(ones({3}), tensor(0)); }, Fails<GuardError>("n is positive"));

  const Tensor x = ones({2, 3}).t();
  EXPECT_EQ(get_op("aten::sym_stride.int").call({x, 1})[0].as<int64_t>(), 3);
  EXPECT_EQ(get_op("aten::sym_numel").call({x})[0].as<int64_t>(), 6);
  EXPECT_EQ(get_op("aten::sym_storage_offset").call({x[2]})[0].as<int64_t>(), 2);
  EXPECT_FALSE(get_op("aten::sym_is_contiguous").call({x})[0].as<bool>());
  const Op assert_metadata = get_op("aten::_assert_tensor_metadata");
  assert_metadata.call({x, Dims{3, 2}});
  EXPECT_THAT([&] { assert_metadata.call({x, Value(), Value(), DType::int64}); },
              Fails<ValueError>("should be int64, but is float32"));
}

}  // namespace
}  // namespace strata
