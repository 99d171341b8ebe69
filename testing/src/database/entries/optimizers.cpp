// The fused updates beneath the optimisers.
#include "../makers.h"

namespace strata::entries {
namespace {

Samples sgd(Sampler& make) {
  const auto step = [&](const Shape& shape, bool has_buffer, double decay, bool nesterov) {
    const Value buffer = has_buffer ? Value(values(make, shape)) : Value();
    return Sample{values(make, shape), values(make, shape), buffer, 0.1, 0.9, 0.2, decay, nesterov,
                  !has_buffer};
  };
  return {step({2, 3}, true, 0.1, false), step({17}, true, 0, true), step({}, false, 0.1, false)};
}

Samples adam(Sampler& make) {
  const auto step = [&](const Shape& shape, bool amsgrad, bool decoupled) {
    const auto some = [&] { return values(make, shape, positive); };
    const Value peaks = amsgrad ? Value(some()) : Value();
    return Sample{some(), some(), some(), some(), peaks,     3,      0.1,
                  0.9,    0.99,   1e-8,   0.1,    decoupled, amsgrad};
  };
  return {step({2, 3}, true, false), step({17}, false, true), step({}, false, false)};
}

Samples rmsprop(Sampler& make) {
  const auto step = [&](const Shape& shape, bool has_momentum, bool centered) {
    const auto some = [&] { return values(make, shape, positive); };
    const Value velocities = has_momentum ? Value(some()) : Value();
    // Less than the root of the squares, as a mean is.
    const Value means = centered ? Value(make(shape, 0.1, 0.2)) : Value();
    const Tensor squares = make(shape, 1, 2);
    return Sample{some(), some(), squares, velocities, means, 0.1, 0.9, 1e-8, 0.1, 0.5, centered};
  };
  return {step({2, 3}, true, true), step({17}, false, true), step({5}, true, false),
          step({}, false, false)};
}

}  // namespace

Entries optimizers() {
  const Support no_derivatives{.gradient = false, .second_gradient = false, .forward_mode = false};
  return {
      {"strata::adam_step_", adam, floating_dtypes, no_derivatives},
      {"strata::rmsprop_step_", rmsprop, floating_dtypes, no_derivatives},
      {"strata::sgd_step_", sgd, floating_dtypes, no_derivatives},
  };
}

}  // namespace strata::entries
