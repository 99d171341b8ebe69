#include <strata/autograd/transforms.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/modes/vmap.h>

#include <functional>
#include <map>

#include "numeric_helpers.h"

namespace strata {
namespace {

/// Calls `visit(i, target)` with each row-major position in the matrix `index`, and the one that it
/// names in a matrix of `columns`.
template <class Visit>
void for_each_named(const Tensor& index, int64_t dim, int64_t columns, const Visit& visit) {
  const auto positions = index.to_vector<int64_t>();
  const int64_t width = index.size(1);
  for (int64_t i = 0; i < std::ssize(positions); ++i) {
    visit(i,
          dim == 0 ? (positions[i] * columns) + (i % width) : (i / width * columns) + positions[i]);
  }
}

TEST(Gather, ReadsWhatTheIndexNames) {
  const Tensor x = tensor({{1, 2}, {3, 4}});
  EXPECT_THAT(gather(x, 1, tensor({{1, 1}, {0, 1}})), IsClose(tensor({{2, 2}, {3, 4}})));
  EXPECT_THAT(gather(x, 0, tensor({{1}, {0}, {1}})), IsClose(tensor({{3}, {1}, {3}})));
  EXPECT_THAT(gather(x, 0, zeros({0}, DType::uint8)), IsClose(zeros({0}, DType::int64)));
}

TEST(Gather, MatchesALoopInAnyLayout) {
  for (const int64_t dim : {0, 1}) {
    const Tensor x = randn({210, 200});
    const Tensor index = randint(0, 200, {190, 195});
    const auto elements = x.to_vector<double>();
    std::vector<double> expected(index.numel());
    for_each_named(index, dim, 200, [&](int64_t i, int64_t from) { expected[i] = elements[from]; });
    const std::vector<Tensor> indices = in_several_layouts(index);
    for (size_t i = 0; const Tensor& laid_out : in_several_layouts(x)) {
      EXPECT_THAT(with_threads(2, [&] { return gather(laid_out, dim, indices[i++]); }),
                  IsClose(from_doubles(expected, {190, 195}, DType::float32), exactly));
    }
  }
}

TEST(Gather, RejectsABadIndex) {
  const Tensor x = zeros({2, 3});
  for (const int64_t bad : {int64_t{3}, int64_t{-1}, INT64_MAX, INT64_MIN}) {
    EXPECT_THAT([&] { return gather(x, 1, tensor({{int64_t{0}, bad}})); },
                Fails<IndexError>(fmt::format("'index' holds {}, but dim 1 of shape [2, 3]", bad)));
  }
  EXPECT_THAT([&] { return gather(zeros({2, 0}), 1, tensor({{0}})); }, Fails<IndexError>("size 0"));
  EXPECT_THAT([&] { return gather(x, 1, zeros({3, 1}, DType::int64)); },
              Fails<ShapeError>("no larger outside dim 1"));
  EXPECT_THAT([&] { return gather(x, 1, tensor({0})); }, Fails<ShapeError>("the rank of 'self'"));
  EXPECT_THAT([&] { return gather(x, 1, zeros({1, 1})); }, Fails<TypeError>("int64 or int32"));
}

TEST(Scatter, MatchesALoopOnSeveralThreads) {
  const std::map<std::string, std::function<double(double, double)>> joins = {
      {"", [](double /*old*/, double b) { return b; }},
      {"sum", std::plus()},
      {"prod", std::multiplies()},
      {"amax", [](double a, double b) { return std::max(a, b); }},
      {"amin", [](double a, double b) { return std::min(a, b); }}};
  for (const int64_t dim : {0, 1}) {
    // An expanded index moves whole rows, or sends a whole row to one place.
    const Tensor index =
        dim == 0 ? expand(randint(0, 200, {190, 1}), {190, 195}) : randint(0, 200, {190, 195});
    const Tensor x = small_integers({210, 200});
    const Tensor src = small_integers({190, 195});
    const auto values = src.to_vector<double>();
    for (const auto& [name, join] : joins) {
      auto expected = x.to_vector<double>();
      for_each_named(index, dim, 200,
                     [&](int64_t i, int64_t to) { expected[to] = join(expected[to], values[i]); });
      for (const DType dtype : {DType::float32, DType::int32}) {
        const Tensor actual = with_threads(2, [&] {
          return name.empty() ? scatter(to(x, dtype), dim, index, to(src, dtype))
                              : scatter_reduce(to(x, dtype), dim, index, to(src, dtype), name);
        });
        EXPECT_THAT(actual, IsClose(from_doubles(expected, {210, 200}, dtype), exactly)) << name;
      }
    }
  }
}

TEST(Scatter, AnInPlaceCallThatThrowsHasWrittenNothing) {
  const Tensor x = tensor({1.0, 2.0, 3.0});
  const Tensor index = tensor({0, 1, 3});
  const Tensor src = zeros({3});
  EXPECT_THROW(scatter_(x, 0, index, src), IndexError);
  EXPECT_THROW(scatter_(x, 0, index, 9), IndexError);
  EXPECT_THROW(scatter_add_(x, 0, index, src + 1), IndexError);
  EXPECT_THROW(scatter_reduce_(x, 0, index, src, "amin", false), IndexError);
  EXPECT_THROW(index_copy_(x, 0, index, src), IndexError);
  EXPECT_THROW(masked_scatter_(x, x > 0, zeros({2})), IndexError);
  EXPECT_THROW(scatter_(x, 0, tensor({0, 1}), zeros({1})), ShapeError);
  EXPECT_THROW(scatter_(expand(x, {2, 3}), 0, tensor({{0}}), 9), ShapeError);
  EXPECT_THROW(masked_scatter_(x, ones({2, 3}, DType::boolean), zeros({6})), ShapeError);
  EXPECT_THAT(x, IsClose(tensor({1.0, 2.0, 3.0})));
}

TEST(Scatter, InPlaceArgumentsMayBeTheDestination) {
  const auto start = [] { return tensor({1, 2, 0}); };
  Tensor x = start();
  EXPECT_THAT(scatter_(x, 0, x, x), IsClose(tensor({0, 1, 2})));
  x = start();
  EXPECT_THAT(scatter_add_(x, 0, x, x), IsClose(tensor({1, 3, 2})));
  x = start();
  EXPECT_THAT(scatter_reduce_(x, 0, x, x, "mean", false), IsClose(tensor({0, 1, 2})));
  x = start();
  EXPECT_THAT(masked_scatter_(x, tensor({false, true, true}), x), IsClose(tensor({1, 1, 2})));
}

TEST(Scatter, RefusesAValueThatDoesNotFit) {
  EXPECT_THAT([] { return scatter(zeros({2}, DType::uint8), 0, tensor({0}), 300); },
              Fails<ValueError>("'value' is 300"));
}

TEST(ScatterAdd, RoundsHalfTypesOnce) {
  const Tensor total = scatter_add(zeros({1}, DType::bfloat16), 0, zeros({1024}, DType::int64),
                                   ones({1024}, DType::bfloat16));
  EXPECT_EQ(total.item<double>(), 1024);
}

TEST(ScatterReduce, LeavesOutOnlyTheElementsThatAreNamed) {
  const Tensor x = tensor({quiet_nan, 2.0});
  const Tensor index = tensor({0, 0});
  const Tensor src = tensor({5.0, 3.0});
  EXPECT_THAT(scatter_reduce(x, 0, index, src, "amin", false), IsClose(tensor({3.0, 2.0})));
  EXPECT_THAT(scatter_reduce(x, 0, index, src, "mean", false), IsClose(tensor({4.0, 2.0})));
  EXPECT_THAT(isnan(scatter_reduce(x, 0, index, src, "amax")), IsClose(tensor({true, false})));
  EXPECT_THAT(isnan(scatter_reduce(src, 0, index, x, "amin")), IsClose(tensor({true, false})));
  EXPECT_THAT([&] { return scatter_reduce(x, 0, index, src, "median"); },
              Fails<ValueError>("'reduce' is 'median'"));
}

TEST(ScatterReduce, RoundsAMeanOfIntegersDown) {
  EXPECT_THAT(scatter_reduce(tensor({-3, 5}), 0, tensor({0, 0}), tensor({-2, -2}), "mean"),
              IsClose(tensor({-3, 5})));
}

TEST(ScatterReduce, ProductsHaveDerivativesAtZeros) {
  for (const bool include_self : {true, false}) {
    const auto f = [&](const Tensor& x, const Tensor& src) {
      return scatter_reduce(x, 0, tensor({0, 0, 1, 1, 2, 2, 2}), src, "prod", include_self);
    };
    EXPECT_EQ(derivative_faults(f, tensor({3, 0, 2, 0}, DType::float64),
                                tensor({0, 3, 2, 5, 0, 0, 4}, DType::float64)),
              "");
  }
}

TEST(ScatterReduce, AnElementThatIsLeftOutDoesNotShareInATie) {
  const auto gradient = [](bool include_self) {
    return grad([&](const Tensor& src) {
      return sum(scatter_reduce(tensor({3.0}), 0, tensor({0, 0}), src, "amax", include_self));
    })(tensor({3.0, 3.0}));
  };
  EXPECT_THAT(gradient(false), IsClose(full({2}, 0.5)));
  EXPECT_THAT(gradient(true), IsClose(full({2}, 1.0 / 3)));
}

TEST(IndexCopy, ReplacesSlices) {
  EXPECT_THAT(index_copy(zeros({2, 3}), 1, tensor({2, 0}), tensor({{1.0, 2.0}, {3.0, 4.0}})),
              IsClose(tensor({{2.0, 0.0, 1.0}, {4.0, 0.0, 3.0}})));
  EXPECT_THAT([] { return index_copy(zeros({2, 3}), 1, tensor({2}), zeros({2, 2})); },
              Fails<ShapeError>("'source' has shape [2, 2], but must have shape [2, 1]"));
}

TEST(MaskedScatter, TakesTheSourceInOrder) {
  EXPECT_THAT(masked_scatter(tensor({1, 2}), tensor({{true}, {false}}), tensor({7, 8, 9})),
              IsClose(tensor({{7, 8}, {1, 2}})));
  EXPECT_THAT([] { return masked_scatter(zeros({2}), tensor(true), zeros({1})); },
              Fails<IndexError>("'mask' selects 2 elements, but 'source' has only 1"));
}

TEST(TakeAlongDim, BroadcastsAndCountsFromTheEnd) {
  const Tensor x = tensor({{1, 2, 3}, {4, 5, 6}});
  EXPECT_THAT(take_along_dim(x, tensor({{-1, 0}}), 1), IsClose(tensor({{3, 1}, {6, 4}})));
  EXPECT_THAT(take_along_dim(x, tensor({{4}, {1}})), IsClose(tensor({5, 2})));
  EXPECT_THAT(take_along_dim(x, tensor({{-4, 3}}), 1), IsClose(tensor({{3, 1}, {6, 4}})));
  EXPECT_THAT([&] { return take_along_dim(x, tensor({-7})); }, Fails<IndexError>("holds -7"));
}

TEST(RepeatInterleave, RepeatsEachSliceInARow) {
  const Tensor x = tensor({{1, 2}, {3, 4}});
  EXPECT_THAT(repeat_interleave(x, 2), IsClose(tensor({1, 1, 2, 2, 3, 3, 4, 4})));
  EXPECT_THAT(repeat_interleave(x, tensor({0, 2}), 1), IsClose(tensor({{2, 2}, {4, 4}})));
  EXPECT_THAT(repeat_interleave(x, tensor(2), 0), IsClose(repeat_interleave(x, 2, 0)));
  EXPECT_FALSE(repeat_interleave(x, 1, 0).shares_storage(x));
}

TEST(RepeatInterleave, RejectsBadCounts) {
  const Tensor x = tensor({1, 2});
  EXPECT_THAT([&] { return repeat_interleave(x, -1); }, Fails<ValueError>("'repeats' is -1"));
  EXPECT_THAT([&] { return repeat_interleave(x, tensor({2, -1})); }, Fails<ValueError>("holds -1"));
  EXPECT_THAT([&] { return repeat_interleave(x, tensor({2, 1}), 0, 4); },
              Fails<ShapeError>("'output_size' is 4, but the repeats add up to 3"));
  EXPECT_THROW((void)repeat_interleave(x, tensor({INT64_MAX, INT64_MAX})), ShapeError);
  // Together the examples add up to the right size, but neither does alone.
  const auto three = [&](const Tensor& counts) { return repeat_interleave(x, counts, 0, 3); };
  EXPECT_THROW((void)vmap(three)(tensor({{2, 2}, {1, 1}})), IndexError);
}

}  // namespace
}  // namespace strata
