#pragma once

#include <strata/core/tensor.h>

#include <cstdint>

// The fused CPU kernels. Arguments may have any strides, and `out` is contiguous.
namespace strata::cpu {

enum class SoftmaxKind : uint8_t { plain, log };

void softmax(SoftmaxKind kind, const Tensor& self, int64_t dim, const Tensor& out);

/// The gradient of the input, from that of the output and the output itself.
void softmax_backward(SoftmaxKind kind, const Tensor& grad, const Tensor& output, int64_t dim,
                      const Tensor& out);

}  // namespace strata::cpu
