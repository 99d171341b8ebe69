#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>
#include <strata/runtime.h>

#include <cmath>

#include "support.h"

namespace strata {
namespace {

using ::testing::ElementsAre;

constexpr GradcheckOptions twice{.second_order = true};

Tensor grid() { return arange(6.0).view({2, 3}); }

TEST(Views, ShareStorageAndShowTheRightElements) {
  const Tensor x = grid();
  EXPECT_THAT(x.t(), HasValues({{0, 3}, {1, 4}, {2, 5}}));
  EXPECT_THAT(x[-1], HasValues({3, 4, 5}));
  EXPECT_THAT(x.slice(1, -100, 100, 2), HasValues({{0, 2}, {3, 5}}));
  EXPECT_THAT(x.slice(1, INT64_MIN, INT64_MAX, INT64_MAX), HasValues({{0}, {3}}));
  EXPECT_THAT(x.narrow(1, -2, 1), HasValues({{1}, {4}}));
  EXPECT_THAT(x[0].expand({2, -1}), HasValues({{0, 1, 2}, {0, 1, 2}}));
  EXPECT_THAT(x.split(2, 1), ElementsAre(HasValues({{0, 1}, {3, 4}}), HasValues({{2}, {5}})));
  EXPECT_EQ(movedim(x.unsqueeze(0), 0, -1).sizes(), (Dims{2, 3, 1}));
  EXPECT_EQ(x.view({1, 6, 1}).squeeze().sizes(), Dims{6});
  x.t()[2].fill_(9);
  EXPECT_THAT(x, HasValues({{0, 1, 9}, {3, 4, 9}}));
}

TEST(Views, ReshapeCopiesOnlyWhereNoStridesWouldDo) {
  const Tensor x = grid();
  EXPECT_TRUE(x.t().reshape({3, 1, -1}).shares_storage(x));
  EXPECT_FALSE(x.t().flatten().shares_storage(x));
  EXPECT_THAT(x.t().flatten(), HasValues({0, 3, 1, 4, 2, 5}));
}

RC_GTEST_PROP(Views, ReshapeKeepsRowMajorOrderFromAnyLayout, ()) {
  Tensor x = arange(4 * 6 * 4).view({4, 6, 4});
  for (int step = 0; step < 3; ++step) {
    x = x.slice(*rc::gen::inRange(0, 3), *rc::gen::inRange(0, 2), {}, *rc::gen::inRange(1, 3))
            .transpose(*rc::gen::inRange(0, 3), *rc::gen::inRange(0, 3));
  }
  Shape shape;
  for (int64_t left = x.numel(); shape.size() < 4;) {
    const int64_t size = *rc::gen::inRange(1, 5);
    shape.push_back(left % size == 0 ? size : 1);
    left /= shape.back().guard();
  }
  shape.insert(shape.begin() + *rc::gen::inRange(0, 5), -1);
  RC_ASSERT(x.reshape(shape).to_vector<int64_t>() == x.to_vector<int64_t>());
}

TEST(Views, ErrorsNameTheOperatorTheArgumentAndTheValues) {
  const Tensor x = grid();
  EXPECT_THAT([&] { return x.view({4, -1}); },
              Fails<ShapeError>("aten::view", "[4, -1]", "[2, 3]"));
  EXPECT_THAT([&] { return x.t().view({6}); }, Fails<ShapeError>("strides [1, 3]", "reshape"));
  EXPECT_THAT([&] { return x[2]; }, Fails<IndexError>("aten::select", "'index' is 2", "size 2"));
  EXPECT_THAT([&] { return x.transpose(0, 2); }, Fails<ShapeError>("'dim1' is 2", "[-2, 1]"));
  EXPECT_THAT([&] { return x.permute({0, 0}); }, Fails<ShapeError>("'dims' is [0, 0]"));
  EXPECT_THAT([&] { return x.expand({4, 3}); }, Fails<ShapeError>("'size' is [4, 3]", "dim 0"));
  EXPECT_THAT([&] { return x.slice(0, 0, 1, 0); }, Fails<ValueError>("'step' is 0"));
  EXPECT_THAT([&] { return x.narrow(1, 2, 2); }, Fails<IndexError>("aten::narrow", "2 and 2"));
  EXPECT_THAT([&] { return split_with_sizes(x, {1, 1}, 1); }, Fails<ShapeError>("sums to 2"));
  EXPECT_THAT([] { return Tensor().t(); }, Fails<TypeError>("aten::t", "'self'", "undefined"));
}

TEST(Views, SizesThatOverflowAreErrors) {
  constexpr int64_t big = int64_t{1} << 32;
  const Tensor four = arange(4.0);
  EXPECT_THROW((void)empty({big, big}), ShapeError);
  EXPECT_THROW((void)empty({0, big, big}), ShapeError);
  EXPECT_THROW((void)ones({1, 1}).expand({big, big}), ShapeError);
  EXPECT_THROW((void)empty({0}).view({big, big}), ShapeError);
  EXPECT_THROW((void)as_strided(four, {2}, {1}, INT64_MAX), ShapeError);
  EXPECT_THROW((void)as_strided(four, {2}, {1}, int64_t{1} << 62), ShapeError);
  EXPECT_THROW((void)as_strided(four, {5}, {int64_t{1} << 62}), ShapeError);
  EXPECT_THROW((void)as_strided(four, {5}, {1}), ShapeError);
  EXPECT_THROW(resize_(four, {big, big}), ShapeError);
  EXPECT_THROW((void)empty({int64_t{1} << 58}), OutOfMemoryError);
  EXPECT_THAT(four, HasValues({0, 1, 2, 3}));
}

TEST(Views, InPlaceFormsChangeTheTensorItself) {
  const Tensor x = grid();
  const Tensor row = x[0];
  EXPECT_TRUE(transpose_(x, 0, 1).is_same(x));
  EXPECT_EQ(x.strides(), (Dims{1, 3}));
  resize_(x, {100}).slice(0, 3).fill_(7);
  EXPECT_THAT(row, HasValues({0, 1, 2}));
  EXPECT_TRUE(row.shares_storage(x));
}

TEST(Views, HaveTheRightGradients) {
  const auto all = [](const Tensor& x) {
    return std::tuple(x.permute({2, 0, 1}).reshape({-1}),
                      x.select(1, -1).t().unsqueeze(0).squeeze(),
                      x.slice(2, 1, {}, 2).expand({2, -1, -1, -1}), x.split(2, 1)[1], unbind(x, 2));
  };
  EXPECT_TRUE(gradcheck(twice, all, randn({2, 3, 4})));
}

TEST(Views, AsStridedHasTheRightGradientWhereEitherSideOverlaps) {
  const auto windows = [](const Tensor& x) {
    return std::tuple(as_strided(x.slice(0, 1), {3, 2}, {1, 1}, 2),
                      as_strided(x.expand({2, 6}), {2, 2}, {0, 3}));
  };
  EXPECT_TRUE(gradcheck(twice, windows, randn({6})));
}

TEST(Scatters, ReplaceAViewInACopy) {
  const Tensor x = grid();
  EXPECT_THAT(select_scatter(x, tensor({7.0, 8.0}), 1, 0), HasValues({{7, 1, 2}, {8, 4, 5}}));
  EXPECT_THAT(as_strided_scatter(x.t(), tensor({7.0, 8.0}), {2}, {4}, 1),
              HasValues({{0, 3}, {7, 4}, {2, 8}}));
  EXPECT_THAT(x, IsClose(grid()));
  EXPECT_THAT([&] { return slice_scatter(x, ones({2, 2}), 1, 2); },
              Fails<ShapeError>("'src' has shape [2, 2]", "[2, 1]"));
  const auto all = [](const Tensor& self, const Tensor& src) {
    return std::tuple(select_scatter(self, src, 1, 1), slice_scatter(self, src.unsqueeze(1), 1, 2),
                      as_strided_scatter(self.t(), src, {2}, {4}, 1));
  };
  EXPECT_TRUE(gradcheck(twice, all, x, randn({2})));
}

TEST(Joining, PromotesDtypesAndSkipsEmptyVectors) {
  EXPECT_THAT(cat({tensor({{1}, {2}}), empty({0}), grid()}, -1),
              IsClose(tensor({{1.0, 0.0, 1.0, 2.0}, {2.0, 3.0, 4.0, 5.0}})));
  EXPECT_THAT(stack({tensor({1, 2}), tensor({3, 4})}, 1), HasValues({{1, 3}, {2, 4}}));
  EXPECT_THAT([] { return cat({grid(), ones({3, 2})}); }, Fails<ShapeError>("element 1", "[3, 2]"));
  EXPECT_THAT([] { return cat({grid(), Tensor()}); }, Fails<TypeError>("element 1", "undefined"));
  EXPECT_THAT([] { return stack({}); }, Fails<ValueError>("aten::stack", "empty"));
  const auto join = [](const Tensor& a, const Tensor& b) {
    return cat({a, b, stack({a[0], b[0]})});
  };
  EXPECT_TRUE(gradcheck(twice, join, randn({1, 2}), randn({3, 2})));
}

TEST(Indexing, SelectsAndAddsSlices) {
  const Tensor index = tensor({2, 0, 2});
  EXPECT_THAT(index_select(grid(), 1, index), HasValues({{2, 0, 2}, {5, 3, 5}}));
  EXPECT_THAT(index_add(zeros({2, 3}), 1, index, grid(), 2), HasValues({{2, 0, 4}, {8, 0, 16}}));
  EXPECT_THAT([] { return index_select(grid(), 0, tensor({0, 2})); },
              Fails<IndexError>("aten::index_select", "element 1", "is 2", "size 2"));
  const auto both = [&](const Tensor& x) {
    return index_add(x, 1, index, index_select(x, 1, index), 3);
  };
  EXPECT_TRUE(gradcheck(twice, both, grid()));
}

TEST(Indexing, ItemNeedsExactlyOneElement) {
  EXPECT_EQ(tensor({{INT64_MAX}}).item<int64_t>(), INT64_MAX);
  EXPECT_THAT([] { return grid().item(); }, Fails<ShapeError>("aten::item", "[2, 3]"));
}

TEST(Factories, InferDtypesAndLayoutsAsATenDoes) {
  EXPECT_THAT(full({2}, true), IsClose(tensor({true, true})));
  EXPECT_THAT(arange(5, 0, -2), IsClose(tensor({5, 3, 1})));
  EXPECT_THAT(arange(0, 1, 0.25), IsClose(tensor({0.0, 0.25, 0.5, 0.75})));
  EXPECT_THAT(new_ones(tensor(1), {2}), IsClose(tensor({1, 1})));
  EXPECT_EQ(zeros_like(grid().t()).strides(), (Dims{1, 3}));
  EXPECT_EQ(empty({2, 3, 4, 5}, {}, MemoryFormat::channels_last).strides(), (Dims{60, 1, 15, 3}));
}

TEST(Factories, RefuseWhatTheyCannotMake) {
  EXPECT_THAT([] { return zeros({2, -1}); }, Fails<ShapeError>("aten::zeros", "'size' is [2, -1]"));
  EXPECT_THAT([] { return full({1}, 300, DType::int8); }, Fails<ValueError>("300", "int8"));
  EXPECT_THAT([] { return arange(0, 5, -1); }, Fails<ValueError>("0, 5 and -1"));
  EXPECT_THAT([] { return arange(0, INFINITY); }, Fails<ValueError>("finite"));
}

}  // namespace
}  // namespace strata
