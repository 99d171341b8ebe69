#include <strata/core/closeness.h>
#include <strata/core/unravel.h>

#include <cmath>
#include <limits>

namespace strata {
namespace {

/// By how much the pair misses the tolerance: zero or less if it does not.
double excess(double actual, double expected, Tolerance tolerance) {
  if (std::isfinite(actual) && std::isfinite(expected)) {
    return std::abs(actual - expected) -
           (tolerance.absolute + (tolerance.relative * std::abs(expected)));
  }
  const bool same = actual == expected || (std::isnan(actual) && std::isnan(expected));
  return same ? 0 : std::numeric_limits<double>::infinity();
}

double excess(std::complex<double> actual, std::complex<double> expected, Tolerance tolerance) {
  if (std::isfinite(std::abs(actual)) && std::isfinite(std::abs(expected))) {
    return std::abs(actual - expected) -
           (tolerance.absolute + (tolerance.relative * std::abs(expected)));
  }
  return std::max(excess(actual.real(), expected.real(), tolerance),
                  excess(actual.imag(), expected.imag(), tolerance));
}

double excess(int64_t actual, int64_t expected, Tolerance /*tolerance*/) {
  return actual == expected
             ? 0
             : 1 + std::abs(static_cast<double>(actual) - static_cast<double>(expected));
}

template <class T>
std::optional<std::string> compare_as(const Tensor& actual, const Tensor& expected,
                                      Tolerance tolerance) {
  const std::vector<T> got = actual.to_vector<T>();
  const std::vector<T> wanted = expected.to_vector<T>();
  size_t count = 0;
  size_t worst = 0;
  double worst_excess = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const double miss = excess(got[i], wanted[i], tolerance);
    count += miss > 0 ? 1 : 0;
    if (miss > worst_excess) {
      worst = i;
      worst_excess = miss;
    }
  }
  if (count == 0) {
    return std::nullopt;
  }
  const auto text = [](T number) {
    if constexpr (std::is_class_v<T>) {
      return Scalar(number);
    } else {
      return number;
    }
  };
  return fmt::format("{} of {} elements differ; the worst, at {}, is {} but should be {}", count,
                     got.size(), unravel(static_cast<int64_t>(worst), actual.sizes()),
                     text(got[worst]), text(wanted[worst]));
}

}  // namespace

Tolerance default_tolerance(DType dtype) {
  switch (to_real(dtype)) {
    case DType::float16: return {.relative = 1e-3, .absolute = 1e-5};
    case DType::bfloat16: return {.relative = 1.6e-2, .absolute = 1e-5};
    case DType::float32: return {.relative = 1.3e-6, .absolute = 1e-5};
    case DType::float64: return {.relative = 1e-7, .absolute = 1e-7};
    default: return {};
  }
}

std::optional<std::string> describe_difference(const Tensor& actual, const Tensor& expected,
                                               std::optional<Tolerance> tolerance) {
  if (!actual.defined() || !expected.defined()) {
    if (actual.defined() == expected.defined()) {
      return std::nullopt;
    }
    return actual.defined() ? "the tensor should be undefined" : "the tensor is undefined";
  }
  if (actual.dtype() != expected.dtype()) {
    return fmt::format("the dtype is {} but should be {}", actual.dtype(), expected.dtype());
  }
  if (actual.sizes() != expected.sizes()) {
    return fmt::format("the shape is {} but should be {}", actual.sizes(), expected.sizes());
  }
  const Tolerance allowed = tolerance.value_or(default_tolerance(actual.dtype()));
  if (is_complex(actual.dtype())) {
    return compare_as<std::complex<double>>(actual, expected, allowed);
  }
  return is_floating(actual.dtype()) || is_storage_dtype(actual.dtype())
             ? compare_as<double>(actual, expected, allowed)
             : compare_as<int64_t>(actual, expected, allowed);
}

}  // namespace strata
