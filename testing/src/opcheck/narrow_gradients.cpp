#include <fmt/ranges.h>
#include <strata/core/unravel.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <cmath>

#include "magnitudes.h"
#include "problem.h"

// Differences vouch for the gradient in the widest dtype, and that for the gradient in a narrow
// one.
namespace strata::opchecking {
namespace {

Tensor in_double(const Tensor& tensor) { return to_double(on_host(tensor).shallow_copy()); }

/// How far each gradient moves when the inputs and weights are off by a fraction `rounding`.
/// Rounding inside the operator does about as much, where it cancels or lies near a kink. Nothing
/// if that much changes the sizes of the results, or leaves the domain.
std::optional<Tensors> sensitivities(const Problem& wide, const Tensors& weights,
                                     const Tensors& expected, double rounding) {
  Tensors most = tree_map([](const Tensor& x) { return zeros_like(x, DType::float64); }, expected);
  const Tensors noise = signed_random_like(joined(wide.inputs, weights), 7);
  for (const double amount : {rounding, -rounding}) {
    const Tensors inputs = wide.fresh_inputs();
    auto next = noise.begin();
    for (const Tensor& input : inputs) {
      input.mul_(1 + (*next++ * amount));
    }
    const Tensors shaken =
        tree_map([&](const Tensor& w) { return w * (1 + (*next++ * amount)); }, weights);
    try {
      const Tensors found = gradients_at(wide, inputs, shaken);
      for (size_t i = 0; i < most.size(); ++i) {
        most[i] = maximum(most[i], abs(in_double(found[i]) - expected[i]));
      }
    } catch (const std::exception&) {
      return std::nullopt;
    }
  }
  return most;
}

/// Whether errors, each in units of what rounding explains, are too large on the whole. A few may
/// be of any size, where a rounding has crossed a kink.
bool exceeds_rounding(const Tensor& errors) {
  const auto count = static_cast<double>(errors.numel());
  return mean(clamp_max(errors, 16)).item<double>() > 1 + (5 / std::sqrt(count));
}

}  // namespace

void compare_with_wider_gradients(const Problem& narrow, const Problem& wide) {
  const Tensors results = narrow.f(narrow.fresh_inputs());
  const Tensors wide_results = wide.f(wide.fresh_inputs());
  const auto is_comparable = [](const Tensor& y, const Tensor& wide_y) {
    return y.sizes() == wide_y.sizes() &&
           all(isfinite(on_host(y)) == isfinite(on_host(wide_y))).item<bool>();
  };
  if (!std::ranges::equal(results, wide_results, is_comparable)) {
    return;
  }
  const Tensors weights = signed_random_like(results, 1);
  const Tensors wide_weights = tree_map(
      [](const Tensor& w, const Tensor& y) { return w.to(y.dtype()); }, weights, wide_results);
  const Tensors found = gradients_at(narrow, narrow.fresh_inputs(), weights);
  const Tensors expected =
      tree_map(in_double, gradients_at(wide, wide.fresh_inputs(), wide_weights));

  // A float32 kernel may approximate, or sum in one long chain, so it is held no closer than
  // float16.
  const double rounding = std::max(epsilon_of(narrow.precision), epsilon_of(DType::float16)) / 2;
  const std::optional<Tensors> moves = sensitivities(wide, wide_weights, expected, rounding);
  if (!moves) {
    return;
  }
  const Tensor all_results = as_one_vector(wide_results, DType::float64);
  const double result_size = std::min(typical_magnitude(all_results, 1), 1.0);
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i].numel() == 0) {
      continue;
    }
    // A rule may cancel against a rounded result, as 1 - y * y does.
    const double share =
        static_cast<double>(all_results.numel()) / static_cast<double>(found[i].numel());
    const double cancelled = epsilon_of(narrow.precision) * result_size * std::min(share, 1.0);
    const double underflow = narrow.precision == DType::float16 ? 0x1p-24 : 0x1p-126;
    const Tensor unit = (*moves)[i] +
                        (rounding * (abs(expected[i]) + typical_magnitude(expected[i], 0))) +
                        (cancelled + underflow);
    const Tensor actual = in_double(found[i]);
    const Tensor is_judged = isfinite(unit + in_double(expected[i].to(found[i].dtype())));
    const Tensor errors =
        where(is_judged, where(isfinite(actual), abs(actual - expected[i]) / unit, INFINITY), 0);
    if (exceeds_rounding(errors) ||
        (errors.dim() > 0 && exceeds_rounding(select(errors, -1, -1)))) {
      const auto worst = argmax(errors).item<int64_t>();
      throw Mismatch("in {}, the gradient by '{}' at {} is {}, but in {} it is {}",
                     with_precision(actual.dtype(), narrow.precision), narrow.names[i],
                     unravel(worst, errors.sizes()), element_text(reshape(actual, {-1})[worst]),
                     with_precision(actual.dtype(), wide.precision),
                     element_text(reshape(expected[i], {-1})[worst]));
    }
  }
}

}  // namespace strata::opchecking
