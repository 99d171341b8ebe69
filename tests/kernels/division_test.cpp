#include <functional>

#include "kernels/whole_range.h"

namespace strata {
namespace {

using enum DType;

constexpr std::array signed_dtypes = {int8, int16, int32, int64};

int64_t lowest(DType dtype) { return INT64_MIN >> (64 - (8 * element_size(dtype))); }

template <class Other>
using Forms = std::vector<std::function<Tensor(const Tensor&, const Other&)>>;

template <class Other>
Forms<Other> quotients() {
  return {[](const Tensor& a, const Other& b) { return div(a, b, "trunc"); },
          [](const Tensor& a, const Other& b) { return div_(a, b, "trunc"); },
          [](const Tensor& a, const Other& b) { return div(a, b, "floor"); },
          [](const Tensor& a, const Other& b) { return div_(a, b, "floor"); },
          [](const Tensor& a, const Other& b) { return floor_divide(a, b); },
          [](const Tensor& a, const Other& b) { return floor_divide_(a, b); }};
}

template <class Other>
Forms<Other> remainders() {
  return {[](const Tensor& a, const Other& b) { return remainder(a, b); },
          [](const Tensor& a, const Other& b) { return remainder_(a, b); },
          [](const Tensor& a, const Other& b) { return fmod(a, b); },
          [](const Tensor& a, const Other& b) { return fmod_(a, b); }};
}

template <class Other>
void expect_refusal(const Tensor& a, const Other& b) {
  const Tensor before = clone(a);
  for (const Forms<Other>& forms : {quotients<Other>(), remainders<Other>()}) {
    for (const auto& form : forms) {
      EXPECT_THAT([&] { return form(a, b); }, Fails<ValueError>("cannot be divided by"));
    }
  }
  EXPECT_THAT(a, IsClose(before, exactly));
}

TEST(IntegerDivision, ByZeroThrowsAndWritesNothing) {
  for (const DType dtype : {uint8, int8, int16, int32, int64}) {
    for (const int size : {1, 40000}) {
      const Tensor a = full({size}, 7, dtype);
      const Tensor b = full({size}, 2, dtype);
      zero_(b[-1]);
      expect_refusal(a, b);
      expect_refusal(a, Scalar(0));
      expect_refusal(a, Scalar(false));
      EXPECT_THAT([&] { return 5 % b; }, Fails<ValueError>("cannot be divided by"));
    }
  }
}

TEST(IntegerDivision, ByWhatWrapsToZeroThrows) {
  expect_refusal(ones({3}, uint8), Scalar(256));
  expect_refusal(ones({3}, int32), tensor(int64_t{1} << 32));
}

TEST(IntegerDivision, IsInfiniteByZeroWithoutRounding) {
  EXPECT_THAT(tensor({1, -1, 0}) / 0, HasValues({infinity, -infinity, quiet_nan}));
}

template <class Other>
void expect_wrapping(const Tensor& a, const Other& minus_one) {
  for (const auto& form : quotients<Other>()) {
    EXPECT_THAT(form(clone(a), minus_one), IsClose(a, exactly));
  }
  for (const auto& form : remainders<Other>()) {
    EXPECT_THAT(form(clone(a), minus_one), IsClose(zeros_like(a), exactly));
  }
}

TEST(IntegerDivision, OfTheLowestByMinusOneWraps) {
  for (const DType dtype : signed_dtypes) {
    const Tensor a = full({19}, lowest(dtype), dtype);
    expect_wrapping(a, full_like(a, -1));
    expect_wrapping(a, Scalar(-1));
    EXPECT_THAT(lowest(dtype) % full_like(a, -1), IsClose(zeros_like(a), exactly));
  }
}

TEST(IntegerDivision, RemaindersTakeTheSignOfTheDivisorOrTheDividend) {
  const Tensor a = tensor({7, -7, 7, -7, 6});
  const Tensor b = tensor({3, 3, -3, -3, -3});
  EXPECT_THAT(floor_divide(a, b), IsClose(tensor({2, -3, -3, 2, -2})));
  EXPECT_THAT(a % b, IsClose(tensor({1, 2, -2, -1, 0})));
  EXPECT_THAT(fmod(a, b), IsClose(tensor({1, -1, 1, -1, 0})));
  EXPECT_EQ((tensor(INT64_MIN) % INT64_MAX).item<int64_t>(), INT64_MAX - 1);
  EXPECT_EQ((tensor(INT64_MAX) % INT64_MIN).item<int64_t>(), -1);
}

TEST(IntegerPower, NeverDivides) {
  for (const DType dtype : signed_dtypes) {
    const Tensor base =
        tensor({int64_t{0}, int64_t{1}, int64_t{-1}, int64_t{2}, lowest(dtype)}, dtype);
    EXPECT_THAT(pow(base, full_like(base, -1)), HasValues({0, 1, -1, 0, 0}));
    EXPECT_THAT(pow_(clone(base), full_like(base, lowest(dtype))), HasValues({0, 1, 1, 0, 0}));
    EXPECT_THAT(pow(0, base), HasValues({1, 0, 0, 0, 0}));
    EXPECT_THAT([&] { return pow(base, -1); }, Fails<ValueError>("no negative powers"));
  }
}

TEST(FloatDivision, RemaindersAreExactOverTheWholeRange) {
  for (const DType dtype : {float32, float64}) {
    for (const double number : {0.1, -3.0, 1.0, 1e-42, 3e38, 0.0, infinity, -infinity, quiet_nan}) {
      SCOPED_TRACE(number);
      const Tensor b = tensor(number, dtype);
      // Multiples of the divisor, as they round, are where a quotient is one too large.
      for (const Tensor& a : {whole_range(dtype), arange(-999, 999, 1, dtype) * b}) {
        const Tensor rest =
            each_of(a, [by = b.item<double>()](long double v) { return fmodl(v, by); });
        const Tensor floored = where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest);
        on_each_instruction_set([&] {
          expect_same_numbers(fmod(a, b), rest, exactly);
          expect_same_numbers(a % b, floored, exactly);
        });
      }
    }
  }
}

TEST(FloatDivision, FloorsTheExactQuotient) {
  for (const DType dtype : {float32, float64}) {
    const Tensor a = tensor({1.0, -1.0, 1.0, -0.0, -1.0, 1.0, infinity, 0.0, -1.0}, dtype);
    const Tensor b = tensor({0.1, 0.1, 0.0, 2.0, infinity, infinity, 2.0, 0.0, -3.0}, dtype);
    const Tensor expected =
        tensor({9.0, -10.0, infinity, -0.0, -1.0, 0.0, quiet_nan, quiet_nan, 0.0}, dtype);
    on_each_instruction_set([&] { expect_same_numbers(floor_divide(a, b), expected, exactly); });
  }
}

}  // namespace
}  // namespace strata
