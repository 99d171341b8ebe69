#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <optional>

// The CPU kernels that run along one dimension, which is counted from the front. Arguments may have
// any strides, and are first cast to the dtype of the contiguous `out`.
namespace strata::cpu {

void cumsum(const Tensor& self, int64_t dim, const Tensor& out);
void cumprod(const Tensor& self, int64_t dim, const Tensor& out);

/// Without `dim`, of all the elements.
void prod(const Tensor& self, std::optional<int64_t> dim, const Tensor& out);

/// `out[i] = terms[i] + factors[i] * out[i - 1]`, for floats. In `reverse` it is the transpose:
/// `out[i] = terms[i] + factors[i + 1] * out[i + 1]`. Undefined `factors` are ones.
void recurrence(const Tensor& terms, const Tensor& factors, int64_t dim, bool reverse,
                const Tensor& out);

}  // namespace strata::cpu
