#include "ops/taps.h"

#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

namespace strata {

std::vector<Tap> linear_taps(const Tensor& position) {
  const Tensor before = floor(detach(position));
  const Tensor fraction = position - before;
  return {{before, 1 - fraction}, {before + 1, fraction}};
}

std::vector<Tap> cubic_taps(const Tensor& position) {
  constexpr double a = -0.75;
  const auto within_one = [](const Tensor& x) { return ((a + 2) * x - (a + 3)) * x * x + 1; };
  const auto within_two = [](const Tensor& x) { return ((a * x - 5 * a) * x + 8 * a) * x - 4 * a; };
  const Tensor before = floor(detach(position));
  const Tensor fraction = position - before;
  return {{before - 1, within_two(fraction + 1)},
          {before, within_one(fraction)},
          {before + 1, within_one(1 - fraction)},
          {before + 2, within_two(2 - fraction)}};
}

}  // namespace strata
