#pragma once

#include <strata/core/tensor.h>

#include <optional>
#include <string>

#pragma GCC visibility push(default)

// A list of paddings has two for each dimension, before and after, and starts with the last
// dimension. A negative one cuts elements off.
namespace strata {

/// `mode` is "constant", "reflect", "replicate" or "circular". Only the first takes a `value`; the
/// others pad one to three dimensions of a tensor that has one or two more.
[[nodiscard]] Tensor pad(const Tensor& self, const Shape& pad, const std::string& mode = "constant",
                         std::optional<double> value = std::nullopt);

[[nodiscard]] Tensor constant_pad_nd(const Tensor& self, const Shape& pad, const Scalar& value = 0);

/// Mirrors about the edge without repeating it, so each padding must be less than its dimension.
[[nodiscard]] Tensor reflection_pad1d(const Tensor& self, const Shape& padding);
[[nodiscard]] Tensor reflection_pad2d(const Tensor& self, const Shape& padding);
[[nodiscard]] Tensor reflection_pad3d(const Tensor& self, const Shape& padding);

/// Repeats the edge.
[[nodiscard]] Tensor replication_pad1d(const Tensor& self, const Shape& padding);
[[nodiscard]] Tensor replication_pad2d(const Tensor& self, const Shape& padding);
[[nodiscard]] Tensor replication_pad3d(const Tensor& self, const Shape& padding);

}  // namespace strata

#pragma GCC visibility pop
