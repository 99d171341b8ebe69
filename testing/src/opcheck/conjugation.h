#pragma once

#include <functional>
#include <string>

#include "problem.h"

// Names the usual mistakes of a complex derivative that differences have refuted. Each gives a line
// to append to the message, or nothing for a problem of real numbers.
namespace strata::opchecking {

/// `probe` throws Mismatch unless it is given the right gradient of `input` for these `weights`.
[[nodiscard]] std::string diagnose_complex_gradient(
    const Problem& problem, size_t input, const Tensors& weights,
    const std::function<void(const Tensor&)>& probe);

[[nodiscard]] std::string diagnose_complex_tangent(const Problem& problem, size_t input,
                                                   const Tensor& tangent);

}  // namespace strata::opchecking
