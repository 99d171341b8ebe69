#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/sorting.h>

#include <cmath>
#include <numeric>

#include "instruction_sets.h"
#include "numeric_helpers.h"

namespace strata {
namespace {

Tensor argsort_by_comparing(const Tensor& matrix, bool descending) {
  const auto elements = (descending ? -to(matrix, DType::float64) : matrix).to_vector<double>();
  const Tensor order = empty(matrix.sym_sizes(), DType::int64);
  const int64_t length = matrix.size(1);
  for (int64_t start = 0; start < matrix.numel(); start += length) {
    const auto row = order.span<int64_t>().subspan(start, length);
    std::iota(row.begin(), row.end(), 0);
    std::ranges::sort(row, {}, [&](int64_t i) { return std::pair(elements[start + i], i); });
  }
  return order;
}

TEST(Sort, MatchesAComparisonSortOnEachInstructionSet) {
  for (const int64_t length : {1, 32, 33, 129, 1024, 3001}) {
    const Tensor x = clamp(randn({3, length}) * 50, -120, 120);
    for (const DType dtype : {DType::float32, DType::float64, DType::int8, DType::int64}) {
      const Tensor typed = to(x, dtype);
      const bool descending = length % 2 == 1;
      const Tensor order = argsort_by_comparing(typed, descending);
      on_each_instruction_set([&] {
        const auto [values, indices] = sort(typed, 1, descending);
        EXPECT_THAT(indices, IsClose(order)) << length;
        EXPECT_THAT(values, IsClose(gather(typed, 1, order), exactly));
      });
    }
  }
}

TEST(Sort, WorksAlongAnyDimOnSeveralThreads) {
  const Tensor x = to(randn({40, 300}), DType::bfloat16);
  const Tensor order = argsort_by_comparing(x, false);
  for (const Tensor& laid_out : in_several_layouts(t(x))) {
    EXPECT_THAT(with_threads(2, [&] { return argsort(laid_out, 0); }), IsClose(t(order)));
  }
}

TEST(Sort, PutsNaNAboveAllAndKeepsTiesInOrder) {
  for (const DType dtype : {DType::float16, DType::float32, DType::float64}) {
    const Tensor x = tensor({quiet_nan, infinity, -0.0, 0.0, -0.0, -quiet_nan, -infinity}, dtype);
    EXPECT_THAT(argsort(x), IsClose(tensor({6, 2, 3, 4, 1, 0, 5})));
    EXPECT_THAT(argsort(x, 0, true), IsClose(tensor({0, 5, 1, 2, 3, 4, 6})));
    EXPECT_TRUE(std::signbit(std::get<0>(sort(x))[1].item<double>()));
  }
}

TEST(Sort, TellsApartIntegersThatAFloatCannot) {
  EXPECT_THAT(argsort(tensor({INT64_MAX, INT64_MIN, INT64_MAX - 1})), IsClose(tensor({1, 2, 0})));
  EXPECT_THAT(argsort(tensor({INT32_MAX, INT32_MIN, INT32_MAX - 1}, DType::int32)),
              IsClose(tensor({1, 2, 0})));
}

TEST(Sort, OrdersClustersThatDifferOnlyInTheirLastBits) {
  const Tensor cluster = to(randint(-2, 3, {2, 500}), DType::float64) * 1e100;
  const Tensor x = cluster * (1 + to(randint(0, 90, {2, 500}), DType::float64) * 0x1p-52);
  EXPECT_THAT(argsort(x), IsClose(argsort_by_comparing(x, false)));
  EXPECT_THAT(argsort(x, 1, true), IsClose(argsort_by_comparing(x, true)));
}

TEST(Topk, GivesTheFirstOfASort) {
  for (const DType dtype : {DType::float32, DType::int64}) {
    const Tensor x = to(randn({2, 1000}) * 20, dtype);
    for (const bool largest : {true, false}) {
      const Tensor order = argsort_by_comparing(x, largest);
      for (const int64_t k : {0, 1, 7, 8, 1000}) {
        const auto [values, indices] = topk(x, k, 1, largest);
        EXPECT_THAT(indices, IsClose(narrow(order, 1, 0, k)));
        EXPECT_THAT(values, IsClose(gather(x, 1, indices), exactly));
      }
    }
  }
}

TEST(Topk, RejectsACountThatIsNotThere) {
  EXPECT_THAT([] { return topk(zeros({3}), 4); }, Fails<ValueError>("'k' is 4"));
  EXPECT_THAT([] { return topk(zeros({3}), -1); }, Fails<ValueError>("'k' is -1"));
}

TEST(Searchsorted, CountsTheElementsThatComeBefore) {
  for (const int64_t length : {0, 1, 2, 7, 64}) {
    const Tensor shuffled = small_integers({3, length});
    const auto [rows, order] = sort(shuffled);
    const Tensor values = small_integers({3, 701});
    const Tensor gaps = unsqueeze(values, 2) - unsqueeze(rows, 1);
    EXPECT_THAT(with_threads(2, [&] { return searchsorted(rows, values); }),
                IsClose((gaps > 0).sum(2)));
    EXPECT_THAT(searchsorted(shuffled, values, {.right = true, .sorter = order}),
                IsClose((gaps >= 0).sum(2)));
  }
}

TEST(Searchsorted, ComparesInThePromotedDtype) {
  const Tensor bytes = tensor({1, 2, 200}, DType::uint8);
  EXPECT_THAT(searchsorted(bytes, 1.5), IsClose(tensor(1)));
  EXPECT_THAT(searchsorted(bytes, 300), IsClose(tensor(3)));
  EXPECT_THAT(searchsorted(bytes, -1), IsClose(tensor(0)));
  EXPECT_THAT(searchsorted(tensor({0.1, 0.2}), 0.1, {.right = true}), IsClose(tensor(1)));
  EXPECT_THAT(searchsorted(tensor({1.0, quiet_nan}), tensor({quiet_nan, infinity})),
              IsClose(tensor({1, 1})));
}

TEST(Searchsorted, RejectsArgumentsThatDoNotFit) {
  EXPECT_THAT([] { return searchsorted(zeros({2, 3}), zeros({3, 3})); },
              Fails<ShapeError>("in its last dimension only"));
  EXPECT_THAT([] { return searchsorted(zeros({2}), 1, {.sorter = tensor({0, 2})}); },
              Fails<IndexError>("'sorter' holds 2"));
}

}  // namespace
}  // namespace strata
