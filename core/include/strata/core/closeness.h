#pragma once

#include <strata/core/tensor.h>

#include <optional>
#include <string>

#pragma GCC visibility push(default)

namespace strata {

/// Two floats, or two complex numbers, are close if `|actual - expected| <= absolute + relative *
/// |expected|`.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// A few roundings of `dtype`.
[[nodiscard]] Tolerance default_tolerance(DType dtype);

/// Nothing if the tensors have one dtype and shape and close elements. Otherwise a sentence that
/// gives the first of these to differ; for elements, how many do, and the worst with its index.
/// Integers and bools must be equal, and a NaN or an infinity is only close to the same. The
/// tensors may be on any devices, also on different ones. Modes do not see this.
[[nodiscard]] std::optional<std::string> describe_difference(
    const Tensor& actual, const Tensor& expected,
    std::optional<Tolerance> tolerance = std::nullopt);

}  // namespace strata

#pragma GCC visibility pop
