#pragma once

#include <strata/core/tensor.h>
#include <strata/ops/reduction_rule.h>

namespace strata::cpu {

/// Carries out `rule` on `self`, which may have any strides, with its elements cast to `element`.
/// Each result is contiguous, and has one element for each position along the dimensions that are
/// not reduced. One that the rule does not give is undefined.
void reduce(const ReductionRule& rule, const Tensor& self, const ReducedDims& dims, DType element,
            const Tensor& values, const Tensor& indices);

}  // namespace strata::cpu
