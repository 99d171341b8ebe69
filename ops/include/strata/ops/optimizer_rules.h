#pragma once

#include <strata/core/tensor_spec.h>

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)

// The shape rules of `strata::sgd_step_`, `strata::adam_step_` and `strata::rmsprop_step_`, which
// their kernels call first.
namespace strata {

void check_sgd(const TensorSpec& self, const TensorSpec& grad,
               const std::optional<TensorSpec>& momentum_buffer);

void check_adam(const TensorSpec& self, const TensorSpec& grad, const TensorSpec& exp_avg,
                const TensorSpec& exp_avg_sq, const std::optional<TensorSpec>& max_exp_avg_sq,
                int64_t step);

void check_rmsprop(const TensorSpec& self, const TensorSpec& grad, const TensorSpec& square_avg,
                   const std::optional<TensorSpec>& momentum_buffer,
                   const std::optional<TensorSpec>& grad_avg);

}  // namespace strata

#pragma GCC visibility pop
