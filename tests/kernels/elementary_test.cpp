#include <strata/dispatch/op.h>
#include <strata/kernels/reductions.h>

#include "kernels/whole_range.h"

namespace strata {
namespace {

using enum DType;
using Functions = std::vector<std::pair<std::string, long double (*)(long double)>>;

void expect_like_cmath(const Functions& functions, bool is_exact) {
  for (const DType dtype : {float32, float64}) {
    const Tensor x = whole_range(dtype);
    for (const auto& [name, f] : functions) {
      SCOPED_TRACE(name);
      const Tensor expected = each_of(x, f);
      const Op op = get_op("aten::" + name);
      on_each_instruction_set([&] {
        expect_same_numbers(op.call({x})[0].as<Tensor>(), expected,
                            is_exact ? exactly : a_few_ulp(dtype));
      });
    }
  }
}

TEST(Elementary, FunctionsAreWithinAFewUlpOverTheWholeRange) {
  expect_like_cmath({{"expm1", expm1l},
                     {"log1p", log1pl},
                     {"log2", log2l},
                     {"log10", log10l},
                     {"tan", tanl},
                     {"asin", asinl},
                     {"acos", acosl},
                     {"atan", atanl},
                     {"sinh", sinhl},
                     {"cosh", coshl},
                     {"asinh", asinhl},
                     {"acosh", acoshl},
                     {"atanh", atanhl}},
                    false);
}

TEST(Elementary, LogarithmsOfPowersOfTheirBaseAreExact) {
  EXPECT_THAT(log2(tensor({1, 8, 1 << 29})), HasValues({0, 3, 29}, exactly));
  EXPECT_THAT(log10(tensor({10, 1000, 1000000})), HasValues({1, 3, 6}, exactly));
}

TEST(Elementary, Atan2KnowsEveryQuadrantAndAxis) {
  for (const DType dtype : {float32, float64}) {
    const Tensor y = whole_range(dtype);
    for (const double number :
         {0.0, -0.0, 1.0, -3.0, 1e-42, -1e-310, 3e38, -1.7e308, infinity, -infinity, quiet_nan}) {
      SCOPED_TRACE(number);
      const Tensor x = tensor(number, dtype);
      const Tensor expected =
          each_of(y, [at = x.item<double>()](long double v) { return atan2l(v, at); });
      on_each_instruction_set(
          [&] { expect_same_numbers(atan2(y, x), expected, a_few_ulp(dtype)); });
    }
  }
}

TEST(Rounding, IsExactOverTheWholeRange) {
  expect_like_cmath({{"ceil", ceill}, {"floor", floorl}, {"trunc", truncl}, {"round", nearbyintl}},
                    true);
}

TEST(Rounding, LeavesIntegersAsTheyAre) {
  const Tensor x = tensor({INT64_MAX, INT64_MIN + 1});
  EXPECT_THAT(floor(x), IsClose(x, exactly));
  EXPECT_THAT([] { return ceil(tensor({true})); }, Fails<TypeError>("'self' has dtype bool"));
}

TEST(Rounding, GoesToDecimalPlacesOnEitherSideOfThePoint) {
  const Tensor x = tensor({0.125, -1250.0, 1e300, infinity}, float64);
  EXPECT_THAT(round(x, 2), HasValues({0.12, -1250.0, 1e300, infinity}));
  EXPECT_THAT(round(x, -2), HasValues({0.0, -1200.0, 1e300, infinity}));
  EXPECT_THAT(round(x, INT64_MAX), IsClose(x, exactly));
  EXPECT_THAT(round(x, INT64_MIN), HasValues({0.0, 0.0, 0.0, infinity}));
}

TEST(Clamp, TakesEitherBoundAsATensor) {
  const Tensor x = arange(40.0);
  const Tensor bound = 39 - x;
  EXPECT_THAT(clamp_max(x, bound), IsClose(where(x < bound, x, bound)));
  EXPECT_THAT(clamp_min(x, bound), IsClose(where(x > bound, x, bound)));
  EXPECT_THAT(clamp(tensor({1, 5, 9}), tensor({2.5, 6.0, quiet_nan}), tensor(4)),
              IsClose(tensor({2.5, 4.0, quiet_nan})));
  EXPECT_THAT([&] { return clamp(x, Tensor(), Tensor()); }, Fails<ValueError>("both absent"));
}

TEST(NanToNum, DefaultsToTheExtremesOfTheDType) {
  const Tensor x = tensor({quiet_nan, infinity, -infinity, 2.0});
  EXPECT_THAT(nan_to_num(to(x, float16)), HasValues({0, 65504, -65504, 2}, exactly));
  for (const DType dtype : {bfloat16, float32, float64}) {
    EXPECT_TRUE(all(isfinite(nan_to_num(to(x, dtype)))).item<bool>());
  }
  EXPECT_THAT(nan_to_num(x, infinity, 7, -8), HasValues({infinity, 7.0, -8.0, 2.0}));
  EXPECT_THAT(nan_to_num(tensor({3}), quiet_nan), IsClose(tensor({3})));
}

TEST(Bits, ExclusiveOrAndPythonsNames) {
  const Tensor a = tensor({6, -1, 0});
  EXPECT_THAT(a ^ 3, HasValues({5, -4, 3}));
  EXPECT_THAT(logical_xor(a, tensor({quiet_nan, 0.0, 0.0})), IsClose(tensor({false, true, false})));
  EXPECT_THAT(get_op("aten::__and__.Tensor").call({a, tensor(3)})[0].as<Tensor>(),
              HasValues({2, 3, 0}));
  (void)get_op("aten::__ior__.Scalar").call({a, 1});
  EXPECT_THAT(a, HasValues({7, -1, 1}));
}

}  // namespace
}  // namespace strata
