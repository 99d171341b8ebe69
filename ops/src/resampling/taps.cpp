#include "resampling/taps.h"

#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

namespace strata {

std::vector<Tap> linear_taps(const Tensor& position) {
  const Tensor before = floor(detach(position));
  const Tensor fraction = position - before;
  return {{before, 1 - fraction}, {before + 1, fraction}};
}

// As products, these do not cancel near their roots.

Tensor keys_within_one(const Tensor& x, double a) { return (x - 1) * (((a + 2) * x - 1) * x - 1); }

Tensor keys_within_two(const Tensor& x, double a) { return a * (x - 1) * square(x - 2); }

std::vector<Tap> cubic_taps(const Tensor& position) {
  constexpr double a = -0.75;
  const Tensor before = floor(detach(position));
  const Tensor fraction = position - before;
  return {{before - 1, keys_within_two(fraction + 1, a)},
          {before, keys_within_one(fraction, a)},
          {before + 1, keys_within_one(1 - fraction, a)},
          {before + 2, keys_within_two(2 - fraction, a)}};
}

}  // namespace strata
