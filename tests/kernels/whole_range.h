#pragma once

#include <strata/kernels/pointwise.h>

#include <cmath>
#include <vector>

#include "kernels/instruction_sets.h"
#include "kernels/numeric_helpers.h"

// For holding vector formulas against <cmath>.
namespace strata {

/// Numbers of both signs: of every magnitude, and close to where functions bend, tie or overflow.
inline Tensor whole_range(DType dtype) {
  std::vector<double> sizes = {0,          infinity,   quiet_nan,   0.5,    1.5,     2.5,
                               3,          6,          88.7,        89.3,   89.5,    709.7,
                               710.4,      710.6,      1e22,        3.4e38, 1.7e308, 1e-45,
                               0x1p23 - 1, 0x1p52 + 1, 0x1p23 - 0.5};
  for (int exponent = -1074; exponent < 1024; exponent += std::abs(exponent) < 150 ? 1 : 9) {
    sizes.push_back(std::ldexp(1.37, exponent));
  }
  for (int exponent = 0; exponent != 54; ++exponent) {
    const double step = std::ldexp(1, -exponent);
    sizes.insert(sizes.end(), {1 + step, 1 - step, 0.5 - step});
  }
  for (int step = -300; step != 200; ++step) {
    sizes.push_back(std::pow(1.02, step));
  }
  std::vector<double> points = sizes;
  for (const double size : sizes) {
    points.push_back(-size);
  }
  return tensor(points, dtype);
}

/// Four ulp.
inline Tolerance a_few_ulp(DType dtype) {
  return dtype == DType::float64 ? Tolerance{0x1p-50, 0x1p-1072} : Tolerance{0x1p-21, 0x1p-147};
}

/// `f` of each element, worked out in long double.
template <class F>
Tensor each_of(const Tensor& x, const F& f) {
  std::vector<double> values = x.to_vector<double>();
  for (double& value : values) {
    value = static_cast<double>(f(static_cast<long double>(value)));
  }
  return from_doubles(values, x.sym_sizes(), x.dtype());
}

/// Like `IsClose`, but also tells the two zeros apart.
inline void expect_same_numbers(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  EXPECT_THAT(actual, IsClose(expected, tolerance));
  const auto signs_of_zeros = [&](const Tensor& x) {
    return where((actual == 0) & (expected == 0), reciprocal(x), 0);
  };
  EXPECT_THAT(signs_of_zeros(actual), IsClose(signs_of_zeros(expected), exactly));
}

}  // namespace strata
