// Regression with a Gaussian process. L-BFGS fits the kernel's three hyperparameters to noisy
// samples of a curve, by the gradient of the marginal likelihood through a Cholesky factorization.

#include <strata/kernels/linalg.h>
#include <strata/strata.h>

#include <cmath>
#include <limits>
#include <numbers>

using namespace strata;

namespace {

constexpr DType dtype = DType::float64;
constexpr double true_noise = 0.1;

Tensor curve(const Tensor& x) { return sin(3 * x) + x / 2; }

/// It holds logarithms, so that every value is allowed.
struct Kernel : nn::Module<Kernel> {
  Tensor& log_amplitude = add_parameter("log_amplitude", zeros({}, dtype));
  Tensor& log_length = add_parameter("log_length", zeros({}, dtype));
  Tensor& log_noise = add_parameter("log_noise", zeros({}, dtype));

  /// The covariances of the curve's values at `a` with those at `b`.
  [[nodiscard]] Tensor forward(const Tensor& a, const Tensor& b) const {
    return exp(2 * log_amplitude - square((a.unsqueeze(1) - b) / exp(log_length)) / 2);
  }

  /// Those of noisy samples at `x`.
  [[nodiscard]] Tensor of_samples(const Tensor& x) const {
    return (*this)(x, x) + exp(2 * log_noise) * eye(x.sym_size(0), dtype);
  }
};

/// Minus the logarithm of the density of the column `y`, whose covariance has this Cholesky factor.
Tensor negative_log_likelihood(const Tensor& factor, const Tensor& y) {
  const double constant = std::log(2 * std::numbers::pi) / 2;
  return sum(y * cholesky_solve(y, factor)) / 2 + sum(log(diagonal(factor)) + constant);
}

}  // namespace

int main() {
  manual_seed(1);
  const Tensor x = rand({150}, dtype) * 6 - 3;
  const Tensor y = (curve(x) + true_noise * randn({150}, dtype)).unsqueeze(1);

  const Kernel kernel;
  nn::LBFGS optimizer(kernel.parameters(),
                      {.max_iter = 100, .line_search_fn = nn::LineSearch::strong_wolfe});
  const auto closure = [&] {
    optimizer.zero_grad();
    const auto [factor, info] = linalg_cholesky_ex(kernel.of_samples(x));
    if (info.item<int64_t>() != 0) {  // Too little noise. The line search will try a shorter move.
      return full({}, std::numeric_limits<double>::infinity(), dtype);
    }
    Tensor loss = negative_log_likelihood(factor, y);
    loss.backward();
    return loss;
  };
  const auto first = optimizer.step(closure).item<double>();
  const auto last = closure().item<double>();
  double slope = 0;
  for (const Tensor& parameter : kernel.parameters()) {
    slope = std::hypot(slope, parameter.grad().item<double>());
  }
  const auto noise = exp(kernel.log_noise).item<double>();
  fmt::print("Negative log likelihood: {:.3f}, and after {} iterations {:.3f} (gradient {:.1e})\n",
             first, optimizer.iterations(), last, slope);
  fmt::print("Amplitude {:.3f}, length {:.3f}, noise {:.3f} (truly {})\n",
             exp(kernel.log_amplitude).item<double>(), exp(kernel.log_length).item<double>(), noise,
             true_noise);

  // What the samples say of the curve between them.
  const NoGradScope no_grad;
  const Tensor grid = linspace(-2.9, 2.9, 200, dtype);
  const Tensor factor = linalg_cholesky(kernel.of_samples(x));
  const Tensor across = kernel(x, grid);
  const Tensor errors = mm(across.t(), cholesky_solve(y, factor)).squeeze(1) - curve(grid);
  const Tensor explained = sum(square(linalg_solve_triangular(factor, across, /*upper=*/false)), 0);
  const Tensor deviations = sqrt(exp(2 * kernel.log_amplitude) - explained);
  const auto error = sqrt(mean(square(errors))).item<double>();
  const auto worst = max(abs(errors) / deviations).item<double>();
  fmt::print("Root mean square error {:.4f}, and at most {:.1f} predicted deviations\n", error,
             worst);

  const bool has_fitted = slope < 1e-3 && std::abs(noise / true_noise - 1) < 0.2;
  return has_fitted && error < true_noise / 2 && worst < 4 ? 0 : 1;
}
