#include <strata/strata.h>

#include <limits>

#include "support.h"

namespace strata {
namespace {

constexpr std::array weight_formats = {WeightFormat::bfloat16, WeightFormat::int8,
                                       WeightFormat::int4};

/// The largest error of a product, as a share of the bound that the manual states.
double share_of_bound(const Tensor& product, const Tensor& x, const Tensor& matrix, bool rounds) {
  const Tensor wide = x.to(DType::float64);
  Tensor bound = mm(abs(wide), abs(matrix)) * 0x1p-20;
  if (rounds) {
    bound = bound + (amax(abs(wide), {1}, true) * sum(abs(matrix), 0, true) * 0x1p-15);
  }
  return amax(abs(product - mm(wide, matrix)) / (bound + 1e-300)).item<double>();
}

TEST(NarrowMatrix, RoundsEachElementToItsNearestStep) {
  manual_seed(0);
  const Tensor matrix = randn({9, 75}) * exp(3 * randn({9, 1}));
  const auto error = [&](WeightFormat format) {
    return abs(narrow_matrix(quantize_matrix(matrix, format)) - matrix);
  };
  const Tensor peaks = amax(abs(matrix), {1}, true);
  EXPECT_TRUE(all(error(WeightFormat::bfloat16) <= abs(matrix) / 256).item<bool>());
  EXPECT_TRUE(all(error(WeightFormat::int8) <= peaks / 253.9).item<bool>());
  EXPECT_TRUE(all(error(WeightFormat::int4) <= peaks / 7.7).item<bool>());
  EXPECT_LT(mean(error(WeightFormat::int4) / peaks).item<double>(), 1.0 / 28);
}

TEST(NarrowMatrix, KeepsItsLayoutInFiles) {
  Tensor row = zeros({1, 33});
  for (const auto& [column, value] : {std::pair(0, -8), {8, 1}, {16, 2}, {24, -1}, {1, 7}}) {
    row[0][column].fill_(value * 0.5);
  }
  const NarrowMatrix narrow = quantize_matrix(row, WeightFormat::int4);
  EXPECT_THAT(narrow.codes[0].slice(0, 0, 4), HasValues({0x18, 0xF2, 0x07, 0}));
  EXPECT_EQ(narrow.codes.sizes(), Dims({1, 32}));
  EXPECT_THAT(narrow.scales[0], HasValues({0.5, 0.0}));
  EXPECT_THAT(narrow_matrix(narrow), IsClose(row, Tolerance{0, 0}));
}

TEST(NarrowMatrix, RefusesWhatItCannotHold) {
  const Tensor matrix = ones({2, 4});
  matrix[1][2].fill_(std::numeric_limits<double>::infinity());
  EXPECT_THROW((void)quantize_matrix(matrix, WeightFormat::int8), ValueError);
  EXPECT_THROW((void)quantize_matrix(matrix, WeightFormat::int4), ValueError);
  EXPECT_TRUE(isinf(quantize_matrix(matrix, WeightFormat::bfloat16).codes[1][2]).item<bool>());
  EXPECT_THROW((void)quantize_matrix(full({1, 1}, 1e300, DType::float64), WeightFormat::bfloat16),
               ValueError);
  EXPECT_THAT([] { (void)narrow_mm(ones({1, 3}), quantize_matrix(ones({2, 4}), {}), true); },
              Fails<ShapeError>("the weight takes 4"));
}

TEST(NarrowProducts, StayWithinTheirBound) {
  manual_seed(1);
  const ForceThreads threads(3);
  for (const WeightFormat format : weight_formats) {
    for (const auto& [channels, terms] :
         {std::pair(1, 1), {7, 33}, {50, 128}, {25, 161}, {101, 577}, {13, 1601}}) {
      const NarrowMatrix weight = quantize_matrix(randn({channels, terms}), format);
      const Tensor matrix = narrow_matrix(weight, DType::float64);
      for (const int64_t rows : {1, 3, 5, 17, 48, 131}) {
        SCOPED_TRACE(fmt::format("{} {} {} {}", weight.codes.dtype(), rows, channels, terms));
        const Tensor x = randn({rows, terms}) * exp(4 * randn({rows, 1}));
        const bool rounds = format != WeightFormat::bfloat16;
        EXPECT_LE(share_of_bound(narrow_mm(x, weight, true), x, matrix.t(), rounds), 1);
        EXPECT_LE(share_of_bound(narrow_mm(x, weight, true, true), x, matrix.t(), false), 1);
        const Tensor y = randn({rows, channels});
        EXPECT_LE(share_of_bound(narrow_mm(y, weight, false), y, matrix, false), 1);
      }
    }
  }
}

TEST(NarrowProducts, DoNotOverflowAtTheExtremes) {
  const NarrowMatrix weight{full({7, 2000}, -128, DType::int8), ones({7, 1}), 2000};
  EXPECT_THAT(narrow_mm(-ones({9, 2000}), weight, true), IsClose(full({9, 7}, 256000.0)));
}

TEST(NarrowProducts, KeepNanInfinityAndTinyRows) {
  manual_seed(2);
  for (const WeightFormat format : weight_formats) {
    const NarrowMatrix weight = quantize_matrix(rand({10, 256}) + 1, format);
    for (const int64_t rows : {4, 20}) {
      const Tensor x = rand({rows, 256});
      x[0][3].fill_(std::numeric_limits<double>::quiet_NaN());
      x[1][200].fill_(-std::numeric_limits<double>::infinity());
      x[2].mul_(1e-35);
      const Tensor product = narrow_mm(x, weight, true);
      EXPECT_TRUE(all(isnan(product[0])).item<bool>());
      EXPECT_TRUE(all(isneginf(product[1])).item<bool>());
      EXPECT_THAT(product.slice(0, 2, rows),
                  IsClose(linear(x.slice(0, 2, rows), narrow_matrix(weight)), Tolerance{1e-5, 0}));
    }
  }
}

TEST(NarrowProducts, Int8PackIsExact) {
  manual_seed(4);
  const Tensor x = randn({20, 256});
  const Tensor codes = randint(-128, 128, {30, 256}).to(DType::int8);
  const Tensor scales = rand({30});
  const Tensor matrix = (codes * scales.unsqueeze(1).to(DType::float64)).t();
  EXPECT_LE(share_of_bound(weight_int8pack_mm(x, codes, scales), x, matrix, false), 1);
}

}  // namespace
}  // namespace strata
