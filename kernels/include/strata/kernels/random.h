#pragma once

#include <strata/core/generator.h>
#include <strata/core/tensor.h>
#include <strata/kernels/factories.h>

#include <optional>

// Random tensors, drawn from `generator` or else from the default one. An element's value depends
// on the generator's state and its row-major position, and not on strides or the thread count.
namespace strata {

/// Uniform on [0, 1). Throws TypeError unless the dtype is floating.
[[nodiscard]] Tensor rand(const Shape& size, const TensorOptions& options = {},
                          const std::optional<Generator>& generator = std::nullopt);
[[nodiscard]] Tensor rand_like(const Tensor& self, const TensorOptions& options = {},
                               const std::optional<Generator>& generator = std::nullopt);

/// Standard normal. Throws TypeError unless the dtype is floating.
[[nodiscard]] Tensor randn(const Shape& size, const TensorOptions& options = {},
                           const std::optional<Generator>& generator = std::nullopt);
[[nodiscard]] Tensor randn_like(const Tensor& self, const TensorOptions& options = {},
                                const std::optional<Generator>& generator = std::nullopt);

/// Integers from `low`, or 0, up to but not including `high`; int64 by default. Throws ValueError
/// if there are none or the dtype cannot hold them all.
[[nodiscard]] Tensor randint(SymInt high, const Shape& size, const TensorOptions& options = {},
                             const std::optional<Generator>& generator = std::nullopt);
[[nodiscard]] Tensor randint(SymInt low, SymInt high, const Shape& size,
                             const TensorOptions& options = {},
                             const std::optional<Generator>& generator = std::nullopt);

/// The integers from 0 to `n - 1` in a random order; int64 by default.
[[nodiscard]] Tensor randperm(SymInt n, const TensorOptions& options = {},
                              const std::optional<Generator>& generator = std::nullopt);

/// Fills a floating tensor from the uniform distribution on [from, to), and returns it.
Tensor uniform_(const Tensor& self, double from = 0, double to = 1,
                const std::optional<Generator>& generator = std::nullopt);

/// Fills a floating tensor from a normal distribution, and returns it.
Tensor normal_(const Tensor& self, double mean = 0, double std = 1,
               const std::optional<Generator>& generator = std::nullopt);

/// What `uniform_` or `normal_` would leave in `self`, as a new tensor.
[[nodiscard]] Tensor uniform(const Tensor& self, double from = 0, double to = 1,
                             const std::optional<Generator>& generator = std::nullopt);
[[nodiscard]] Tensor normal_functional(const Tensor& self, double mean = 0, double std = 1,
                                       const std::optional<Generator>& generator = std::nullopt);

/// Zeroes each element with probability `p`, and divides the others by `1 - p`. Without `train`, or
/// if `p` is 0, it returns `input` itself.
[[nodiscard]] Tensor dropout(const Tensor& input, double p, bool train = true);

}  // namespace strata
