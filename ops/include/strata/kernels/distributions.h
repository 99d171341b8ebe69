#pragma once

#include <strata/core/generator.h>
#include <strata/core/tensor.h>

#include <optional>

#pragma GCC visibility push(default)

// Draws with a parameter for each element, which must be floating and give the result its dtype. A
// negative or NaN parameter throws ValueError. The results do not depend on the number of threads.
namespace strata {

/// Gamma draws of shape `self` and scale 1, none of which is 0. A draw's gradient is that of its
/// quantile, so expectations can be differentiated, once.
[[nodiscard]] Tensor standard_gamma(const Tensor& self,
                                    const std::optional<Generator>& generator = std::nullopt);

/// Dirichlet draws, with the concentrations along the last dimension. They have gradients too.
[[nodiscard]] Tensor sample_dirichlet(const Tensor& self,
                                      const std::optional<Generator>& generator = std::nullopt);

/// Poisson counts whose means are `self`.
[[nodiscard]] Tensor poisson(const Tensor& self,
                             const std::optional<Generator>& generator = std::nullopt);

/// The number of successes in `count` trials of probability `prob`, which broadcast together.
[[nodiscard]] Tensor binomial(const Tensor& count, const Tensor& prob,
                              const std::optional<Generator>& generator = std::nullopt);

}  // namespace strata

#pragma GCC visibility pop
