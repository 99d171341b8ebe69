#pragma once

#include <strata/core/generator.h>
#include <strata/core/tensor.h>
#include <strata/kernels/factories.h>

#include <optional>
#include <tuple>

#pragma GCC visibility push(default)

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
/// With the shape of `self` and, unless told otherwise, its dtype.
[[nodiscard]] Tensor randint_like(const Tensor& self, SymInt high,
                                  const TensorOptions& options = {},
                                  std::optional<MemoryFormat> memory_format = std::nullopt);
[[nodiscard]] Tensor randint_like(const Tensor& self, SymInt low, SymInt high,
                                  const TensorOptions& options = {},
                                  std::optional<MemoryFormat> memory_format = std::nullopt);

/// The integers from 0 to `n - 1` in a random order; int64 by default.
[[nodiscard]] Tensor randperm(SymInt n, const TensorOptions& options = {},
                              const std::optional<Generator>& generator = std::nullopt);

/// Normal with these means and standard deviations, which broadcast. No gradient flows to them.
/// Throws ValueError if a deviation is negative.
[[nodiscard]] Tensor normal(const Tensor& mean, const Tensor& std,
                            const std::optional<Generator>& generator = std::nullopt);
[[nodiscard]] Tensor normal(const Tensor& mean, double std = 1,
                            const std::optional<Generator>& generator = std::nullopt);
[[nodiscard]] Tensor normal(double mean, const Tensor& std,
                            const std::optional<Generator>& generator = std::nullopt);
[[nodiscard]] Tensor normal(double mean, double std, const Shape& size,
                            const TensorOptions& options = {},
                            const std::optional<Generator>& generator = std::nullopt);

/// 1 with the probability that each element of `self` gives, and otherwise 0. Throws ValueError for
/// one outside [0, 1].
[[nodiscard]] Tensor bernoulli(const Tensor& self,
                               const std::optional<Generator>& generator = std::nullopt);

/// `num_samples` int64 indices into each row of the vector or matrix `self`, drawn in proportion to
/// its elements. Throws ValueError if one is negative or not finite, or if a row has too few that
/// are positive.
[[nodiscard]] Tensor multinomial(const Tensor& self, SymInt num_samples, bool replacement = false,
                                 const std::optional<Generator>& generator = std::nullopt);

/// Fills a floating tensor from the uniform distribution on [from, to), and returns it.
Tensor uniform_(const Tensor& self, double from = 0, double to = 1,
                const std::optional<Generator>& generator = std::nullopt);

/// Fills a floating tensor from a normal distribution, and returns it.
Tensor normal_(const Tensor& self, double mean = 0, double std = 1,
               const std::optional<Generator>& generator = std::nullopt);

/// Fills a floating tensor from the exponential distribution of mean `1 / lambd`, and returns it.
Tensor exponential_(const Tensor& self, double lambd = 1,
                    const std::optional<Generator>& generator = std::nullopt);

/// Sets each element to 1 with probability `p`, and otherwise to 0, and returns the tensor.
Tensor bernoulli_(const Tensor& self, double p = 0.5,
                  const std::optional<Generator>& generator = std::nullopt);
Tensor bernoulli_(const Tensor& self, const Tensor& p,
                  const std::optional<Generator>& generator = std::nullopt);

/// What `uniform_`, `normal_`, `exponential_` or `bernoulli_` would leave in `self`, as a new
/// tensor.
[[nodiscard]] Tensor uniform(const Tensor& self, double from = 0, double to = 1,
                             const std::optional<Generator>& generator = std::nullopt);
[[nodiscard]] Tensor normal_functional(const Tensor& self, double mean = 0, double std = 1,
                                       const std::optional<Generator>& generator = std::nullopt);
[[nodiscard]] Tensor exponential(const Tensor& self, double lambd = 1,
                                 const std::optional<Generator>& generator = std::nullopt);
[[nodiscard]] Tensor bernoulli(const Tensor& self, double p,
                               const std::optional<Generator>& generator = std::nullopt);
[[nodiscard]] Tensor bernoulli(const Tensor& self, const Tensor& p,
                               const std::optional<Generator>& generator = std::nullopt);

/// Zeroes each element with probability `p`, and divides the others by `1 - p`. Without `train`, or
/// if `p` is 0, it returns `input` itself.
[[nodiscard]] Tensor dropout(const Tensor& input, double p, bool train = true);
Tensor dropout_(const Tensor& self, double p, bool train = true);

/// `dropout` as a new tensor, and the bool mask of the elements that it kept.
[[nodiscard]] std::tuple<Tensor, Tensor> native_dropout(const Tensor& input, double p,
                                                        std::optional<bool> train = true);

/// `dropout` of whole channels of [batch, channels, ...].
[[nodiscard]] Tensor feature_dropout(const Tensor& input, double p, bool train = true);
Tensor feature_dropout_(const Tensor& self, double p, bool train = true);

/// The dropout for `selu`, which keeps a mean of 0 and a variance of 1: of elements, or of whole
/// channels.
[[nodiscard]] Tensor alpha_dropout(const Tensor& input, double p, bool train = true);
Tensor alpha_dropout_(const Tensor& self, double p, bool train = true);
[[nodiscard]] Tensor feature_alpha_dropout(const Tensor& input, double p, bool train = true);
Tensor feature_alpha_dropout_(const Tensor& self, double p, bool train = true);

}  // namespace strata

#pragma GCC visibility pop
