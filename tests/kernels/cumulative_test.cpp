#include <strata/autograd/transforms.h>
#include <strata/kernels/cumulative.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>

#include <functional>

#include "numeric_helpers.h"

namespace strata {
namespace {

/// Along dim 1 of 3.
template <class Join>
Tensor running_by_loop(const Tensor& x, Join join) {
  auto totals = x.to_vector<double>();
  const int64_t length = x.size(1);
  const int64_t inner = x.size(2);
  for (int64_t i = 0; i < std::ssize(totals); ++i) {
    if (i / inner % length > 0) {
      totals[i] = join(totals[i - inner], totals[i]);
    }
  }
  return from_doubles(totals, x.sym_sizes(), x.dtype());
}

TEST(Cumulative, MatchesALoopAcrossTilesAndThreads) {
  for (const Shape& shape : {Shape{500, 75, 1}, Shape{3, 25, 513}, Shape{2, 63, 3}}) {
    const Tensor x = (rand(shape) + 0.5) * where(rand(shape) < 0.5, -1, 1);
    const Tensor sums = running_by_loop(x, std::plus());
    const Tensor products = running_by_loop(x, std::multiplies());
    for (const Tensor& laid_out : {x, in_several_layouts(x)[1]}) {
      EXPECT_THAT(with_threads(2, [&] { return cumsum(laid_out, 1); }), IsClose(sums, exactly));
      EXPECT_THAT(with_threads(2, [&] { return cumprod(laid_out, 1); }),
                  IsClose(products, exactly));
      EXPECT_THAT(with_threads(2, [&] { return prod(laid_out, 1); }),
                  IsClose(select(products, 1, -1), Tolerance{1e-6, 0}));
    }
  }
}

TEST(Cumulative, IntegersWidenAndWrap) {
  const Tensor x = tensor({100, 100}, DType::int8);
  EXPECT_THAT(cumsum(x, 0), IsClose(tensor({100, 200})));
  EXPECT_THAT(cumsum_(clone(x), 0), IsClose(tensor({100, -56}, DType::int8)));
  EXPECT_THAT(cumsum(tensor({true, true}), 0), IsClose(tensor({1, 2})));
  EXPECT_THAT(prod(tensor({INT64_MAX, int64_t{2}})), IsClose(tensor(-2)));
}

TEST(Cumulative, CastsTheElementsFirst) {
  EXPECT_THAT(cumsum(tensor({1.5, 1.5}), 0, DType::int64), IsClose(tensor({1, 2})));
}

TEST(Cumulative, AccumulatesInDoublePrecision) {
  EXPECT_EQ(cumsum(tensor({1e8, 1.0, 1.0, -1e8}), 0)[3].item<double>(), 2);
  EXPECT_EQ(cumsum(ones({1024}, DType::bfloat16), 0)[1023].item<double>(), 1024);
  EXPECT_THAT(prod(tensor({1e30, 1e30, 1e-30, 1e-30})), IsClose(tensor(1.0)));
}

TEST(Cumulative, RejectsADimTheInputLacks) {
  EXPECT_THAT([] { return cumsum(zeros({2, 3}), 2); }, Fails<ShapeError>("'dim' is 2"));
}

TEST(Prod, OfNoElementsIsOne) {
  EXPECT_THAT(prod(zeros({2, 0}), 1, true), IsClose(ones({2, 1})));
  EXPECT_THAT(prod(zeros({0})), IsClose(tensor(1.0)));
}

TEST(Prod, GradientIsTheProductOfTheOthers) {
  const auto gradient = grad([](const Tensor& x) { return prod(x); });
  EXPECT_THAT(gradient(tensor({2.0, 0.0, 3.0})), IsClose(tensor({0.0, 6.0, 0.0})));
  EXPECT_THAT(gradient(tensor({0.0, 0.0, 3.0})), IsClose(zeros({3})));
  // The product itself underflows, so dividing it would give zeros.
  EXPECT_THAT(gradient(full({2}, 1e-30)), IsClose(full({2}, 1e-30), exactly));
}

TEST(Prod, HasAThirdDerivativeWhereEveryFactorIsZero) {
  const auto first = [](const Tensor& x) {
    return grad([](const Tensor& y) { return prod(y); })(x)[0];
  };
  const auto second = [&](const Tensor& x) { return grad(first)(x)[1]; };
  EXPECT_THAT(grad(second)(zeros({3})), IsClose(tensor({0.0, 0.0, 1.0})));
}

TEST(Cumprod, GradientPassesOneZeroButNotTwo) {
  const auto total = [](const Tensor& x) { return sum(cumprod(x, 0)); };
  EXPECT_THAT(grad(total)(tensor({2.0, 0.0, 3.0, 0.0, 5.0})),
              IsClose(tensor({1.0, 8.0, 0.0, 0.0, 0.0})));
}

}  // namespace
}  // namespace strata
