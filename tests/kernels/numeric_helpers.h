#pragma once

#include <gmock/gmock.h>
#include <strata/autograd/gradcheck.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/parallel.h>
#include <strata/kernels/random.h>
#include <strata/kernels/views.h>
#include <strata/testing/matchers.h>

#include <algorithm>
#include <limits>
#include <string>
#include <vector>

namespace strata {

inline constexpr double quiet_nan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr Tolerance exactly{};

/// Whole numbers near 0. Their sums are exact in any order, so results can be compared exactly.
inline Tensor small_integers(const Shape& shape, DType dtype = DType::float32) {
  return to(randint(-3, 4, shape), dtype);
}

inline Tensor from_doubles(const std::vector<double>& values, const Shape& shape, DType dtype) {
  const Tensor result = empty(shape, DType::float64);
  std::ranges::copy(values, result.data<double>());
  return to(result, dtype);
}

/// The elements of `x`: as they are, with the dimensions in reverse order, with padded rows, and
/// with a gap after each.
inline std::vector<Tensor> in_several_layouts(const Tensor& x) {
  Dims reversed;
  for (int64_t dim = x.dim() - 1; dim >= 0; --dim) {
    reversed.push_back(dim);
  }
  Shape wide = x.sym_sizes();
  wide.back() = (2 * wide.back()) + 1;
  return {x, permute(contiguous(permute(x, reversed)), reversed),
          copy_(narrow(zeros(wide, x.dtype()), -1, 1, x.size(-1)), x),
          copy_(slice(zeros(wide, x.dtype()), -1, 1, std::nullopt, 2), x)};
}

template <class F>
Tensor with_threads(int count, const F& f) {
  const int before = num_threads();
  set_num_threads(count);
  Tensor result = f();
  set_num_threads(before);
  return result;
}

template <class Exception>
auto Fails(const std::string& words) {
  return ::testing::ThrowsMessage<Exception>(::testing::HasSubstr(words));
}

/// What is wrong with the first or second derivatives of `f`, if anything.
inline std::string derivative_faults(const std::function<Tensor(const Tensor&)>& f,
                                     const Tensor& x) {
  return gradcheck({.second_order = true}, f, x).failure;
}

inline std::string derivative_faults(const std::function<Tensor(const Tensor&, const Tensor&)>& f,
                                     const Tensor& x, const Tensor& y) {
  return gradcheck({.second_order = true}, f, x, y).failure;
}

}  // namespace strata
