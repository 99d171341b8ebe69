#include <strata/autograd/grad_mode.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/norms.h>
#include <strata/kernels/parallel.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/random.h>
#include <strata/nn/init.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "arguments.h"

namespace strata::nn::init {
namespace {

using MaybeGenerator = std::optional<Generator>;

void require_floating(std::string_view function, const Tensor& tensor) {
  if (!is_floating(tensor.dtype())) {
    throw TypeError("{}: argument 'tensor' is {}, but must be floating", function, tensor.dtype());
  }
}

double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

/// The inverse of `normal_cdf`: Hastings's estimate, and one step of Halley's method.
double normal_quantile(double p) {
  const double tail = std::max(std::min(p, 1 - p), std::numeric_limits<double>::min());
  const double t = std::sqrt(-2 * std::log(tail));
  double x = ((2.30753 + 0.27061 * t) / (1 + t * (0.99229 + 0.04481 * t))) - t;
  const double step =
      (normal_cdf(x) - tail) * std::sqrt(2 * std::numbers::pi) * std::exp(x * x / 2);
  x -= step / (1 + x * step / 2);
  return p < 0.5 ? x : -x;
}

Tensor uniform_with_deviation(const Tensor& tensor, double std, const MaybeGenerator& generator) {
  const double bound = std::numbers::sqrt3 * std;
  return init::uniform_(tensor, -bound, bound, generator);
}

/// A fan of 0 belongs to a tensor without elements, for which any deviation will do.
double deviation(double gain, double fan) { return fan == 0 ? 0 : gain / std::sqrt(fan); }

double xavier_deviation(const Tensor& tensor, double gain) {
  const auto [in, out] = fans(tensor);
  return deviation(Checks{"Xavier initialisation"}.non_negative("gain", gain),
                   static_cast<double>(in + out) / 2);
}

double kaiming_deviation(const Tensor& tensor, const KaimingOptions& options) {
  const auto [in, out] = fans(tensor);
  return deviation(calculate_gain(options.nonlinearity, options.a),
                   static_cast<double>(options.mode == FanMode::fan_in ? in : out));
}

}  // namespace

Tensor constant_(const Tensor& tensor, const Scalar& value) {
  const NoGradScope no_grad;
  return tensor.fill_(value);
}

Tensor zeros_(const Tensor& tensor) { return constant_(tensor, 0); }

Tensor ones_(const Tensor& tensor) { return constant_(tensor, 1); }

Tensor uniform_(const Tensor& tensor, double a, double b, const MaybeGenerator& generator) {
  const NoGradScope no_grad;
  return strata::uniform_(tensor, a, b, generator);
}

Tensor normal_(const Tensor& tensor, double mean, double std, const MaybeGenerator& generator) {
  const NoGradScope no_grad;
  return strata::normal_(tensor, mean, std, generator);
}

Tensor trunc_normal_(const Tensor& tensor, double mean, double std, double a, double b,
                     const MaybeGenerator& generator) {
  const Checks checks{"trunc_normal_"};
  require_floating(checks.owner, tensor);
  checks.finite("mean", mean);
  checks.positive("std", std);
  checks.require(a <= b, "b", b, fmt::format("be at least 'a', which is {}", a));

  // Probabilities are precise near 0 and not near 1, so an upper tail is drawn as its mirror image.
  const double scale = a > mean ? -std : std;
  const double from = normal_cdf((a - mean) / scale);
  const double to = normal_cdf((b - mean) / scale);
  const NoGradScope no_grad;
  const Tensor draws =
      rand(tensor.sym_sizes(), {DType::float64, tensor.device()}, generator).to(Device());
  if (!draws.keys().has(Key::fake)) {
    const std::span<double> values = draws.span<double>();
    parallel_for(draws.numel(), 1024, [&](int64_t begin, int64_t end) {
      for (double& x : values.subspan(begin, end - begin)) {
        x = std::clamp(mean + (scale * normal_quantile(std::lerp(from, to, x))), a, b);
      }
    });
  }
  return tensor.copy_(draws);
}

double calculate_gain(Nonlinearity nonlinearity, double negative_slope) {
  switch (nonlinearity) {
    case Nonlinearity::tanh: return 5.0 / 3;
    case Nonlinearity::relu: return std::numbers::sqrt2;
    case Nonlinearity::leaky_relu: return std::sqrt(2 / (1 + negative_slope * negative_slope));
    case Nonlinearity::selu: return 0.75;
    default: return 1;
  }
}

Fans fans(const Tensor& weight) {
  const Shape& shape = weight.sym_sizes();
  if (weight.dim() < 2) {
    throw ShapeError("a tensor of shape {} has no fans: a weight has at least 2 dimensions", shape);
  }
  const int64_t window = numel(Shape(shape.begin() + 2, shape.end())).guard();
  return {weight.size(1) * window, weight.size(0) * window};
}

Tensor xavier_uniform_(const Tensor& tensor, double gain, const MaybeGenerator& generator) {
  return uniform_with_deviation(tensor, xavier_deviation(tensor, gain), generator);
}

Tensor xavier_normal_(const Tensor& tensor, double gain, const MaybeGenerator& generator) {
  return init::normal_(tensor, 0, xavier_deviation(tensor, gain), generator);
}

Tensor kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options,
                        const MaybeGenerator& generator) {
  return uniform_with_deviation(tensor, kaiming_deviation(tensor, options), generator);
}

Tensor kaiming_normal_(const Tensor& tensor, const KaimingOptions& options,
                       const MaybeGenerator& generator) {
  return init::normal_(tensor, 0, kaiming_deviation(tensor, options), generator);
}

Tensor orthogonal_(const Tensor& tensor, double gain, const MaybeGenerator& generator) {
  const bool is_unitary = is_complex(tensor.dtype());
  if (!is_unitary) {
    require_floating("orthogonal_", tensor);
  }
  const int64_t columns = fans(tensor).in;
  const int64_t rows = tensor.size(0);
  const NoGradScope no_grad;
  const Tensor basis =
      randn({std::min(rows, columns), std::max(rows, columns)},
            {is_unitary ? DType::complex128 : DType::float64, tensor.device()}, generator);
  for (int64_t i = 0; i < basis.size(0); ++i) {
    const Tensor row = basis[i];
    const Tensor earlier = basis.slice(0, 0, i);
    // Gram and Schmidt's projection, twice, since once leaves rounding errors that grow.
    for (int pass = 0; pass < 2; ++pass) {
      row.sub_(mv(earlier.t(), conj(mv(earlier, conj(row)))));
    }
    row.div_(linalg_vector_norm(row));
  }
  return tensor.copy_(((rows > columns ? basis.t() : basis) * gain).reshape(tensor.sym_sizes()));
}

}  // namespace strata::nn::init
