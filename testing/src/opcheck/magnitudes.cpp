#include "magnitudes.h"

#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <cmath>

namespace strata::opchecking {

double epsilon_of(DType dtype) { return std::ldexp(1.0, 1 - dtype_traits(dtype).digits); }

double typical_magnitude(const Tensor& tensor, double otherwise) {
  const Tensor flat = reshape(on_host(tensor).shallow_copy(), {tensor.numel()});
  std::vector<double> sizes;
  // A few hundred are enough, unless nearly all are zero.
  for (const int64_t step : {(flat.numel() / 256) | 1, int64_t{1}}) {
    const Tensor some = slice(flat, 0, 0, flat.numel(), step);
    for (const std::complex<double> value : some.to_vector<std::complex<double>>()) {
      if (const double size = std::abs(value); size != 0 && std::isfinite(size)) {
        sizes.push_back(size);
      }
    }
    if (!sizes.empty()) {
      const auto middle = sizes.begin() + (std::ssize(sizes) / 2);
      std::ranges::nth_element(sizes, middle);
      return *middle;
    }
  }
  return otherwise;
}

Tolerance tolerance_with_sums(const Trial& trial, const Tensor& result) {
  const Tolerance plain = trial.tolerance_for(result.dtype());
  if (trial.options.tolerance || trial.recorded != nullptr || !is_inexact(result.dtype()) ||
      result.numel() == 0) {
    return plain;
  }
  // A sum runs along a dimension, or over all that a result has fewer elements than an argument.
  Tensors arguments = tensors_of(trial.args);
  std::erase_if(arguments, std::not_fn(is_differentiable));
  int64_t length = 0;
  for (const Tensor& argument : arguments) {
    length = std::max(length, argument.numel() / result.numel());
    for (const int64_t size : argument.sizes()) {
      length = std::max(length, size);
    }
  }
  constexpr int64_t short_sum = 32;
  if (length <= short_sum) {
    return plain;
  }

  // Roundings add up as a random walk, with a drift once the terms are small beside the total.
  const auto terms = static_cast<double>(length);
  const bool is_half = element_size(result.dtype()) < 4;
  const double error = epsilon_of(is_half ? DType::float32 : result.dtype()) *
                       ((4 * std::sqrt(terms)) + (terms / 64));
  // They go by the partial sums, which may be far larger than a total that happens to cancel. Other
  // elements of the result show how large, and where there are few the arguments must.
  double partial = typical_magnitude(result, 0);
  if (result.numel() < 8) {
    const Tensor& largest = *std::ranges::max_element(arguments, {}, &Tensor::numel);
    partial = std::clamp(std::sqrt(terms) * typical_magnitude(largest, 0), partial, 30 * partial);
  }
  // Half types sum in float32, and a total may then round the other way.
  const double last_place = is_half ? epsilon_of(result.dtype()) : 0;
  return {plain.relative + error, plain.absolute + ((error + last_place) * partial)};
}

}  // namespace strata::opchecking
