#pragma once

#include <strata/core/generator.h>
#include <strata/core/tensor.h>

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)

// Each of these fills a tensor, which may require grad, and returns it. The random ones draw from
// `generator`, or else from the default one. A uniform draw fills both parts of a complex number
// from its range, and a normal one gives each half of its variance.
//
//     nn::init::kaiming_normal_(conv.weight, {.mode = nn::init::FanMode::fan_out});
namespace strata::nn::init {

Tensor constant_(const Tensor& tensor, const Scalar& value);
Tensor zeros_(const Tensor& tensor);
Tensor ones_(const Tensor& tensor);

Tensor uniform_(const Tensor& tensor, double a = 0, double b = 1,
                const std::optional<Generator>& generator = std::nullopt);
Tensor normal_(const Tensor& tensor, double mean = 0, double std = 1,
               const std::optional<Generator>& generator = std::nullopt);

/// The part of a normal distribution from `a` to `b`. Those are values, not multiples of `std`.
/// Throws TypeError for a complex tensor, since complex numbers have no order.
Tensor trunc_normal_(const Tensor& tensor, double mean = 0, double std = 1, double a = -2,
                     double b = 2, const std::optional<Generator>& generator = std::nullopt);

/// What follows a layer. `linear` stands for nothing, or for another layer.
enum class Nonlinearity : uint8_t { linear, sigmoid, tanh, relu, leaky_relu, selu };

/// The factor by which weights make up for the variance that `nonlinearity` takes away.
[[nodiscard]] double calculate_gain(Nonlinearity nonlinearity, double negative_slope = 0.01);

/// How many inputs feed each output of a weight [out, in, ...], and the reverse.
struct Fans {
  int64_t in;
  int64_t out;
};

/// Throws ShapeError for fewer than two dimensions, as do all that follow.
[[nodiscard]] Fans fans(const Tensor& weight);

// With the variance `gain^2 * 2 / (fan_in + fan_out)`.
Tensor xavier_uniform_(const Tensor& tensor, double gain = 1,
                       const std::optional<Generator>& generator = std::nullopt);
Tensor xavier_normal_(const Tensor& tensor, double gain = 1,
                      const std::optional<Generator>& generator = std::nullopt);

enum class FanMode : uint8_t { fan_in, fan_out };

struct KaimingOptions {
  /// The negative slope of `leaky_relu`.
  double a = 0;
  FanMode mode = FanMode::fan_in;
  Nonlinearity nonlinearity = Nonlinearity::leaky_relu;
};

// With the variance `gain^2 / fan`.
Tensor kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options = {},
                        const std::optional<Generator>& generator = std::nullopt);
Tensor kaiming_normal_(const Tensor& tensor, const KaimingOptions& options = {},
                       const std::optional<Generator>& generator = std::nullopt);

/// `gain` times a random matrix with orthonormal rows, or columns if those are fewer. The
/// dimensions after the first count as one. A complex one is orthonormal under `vdot`.
Tensor orthogonal_(const Tensor& tensor, double gain = 1,
                   const std::optional<Generator>& generator = std::nullopt);

}  // namespace strata::nn::init

#pragma GCC visibility pop
