#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)

namespace strata {

/// `exp(self) / sum(exp(self), dim, true)`, without overflow. With `dtype`, `self` is cast to it
/// first. Throws TypeError unless the elements are then floating.
[[nodiscard]] Tensor softmax(const Tensor& self, int64_t dim,
                             std::optional<DType> dtype = std::nullopt);

/// `log(softmax(self, dim))`, and accurate where the softmax itself would round to 0.
[[nodiscard]] Tensor log_softmax(const Tensor& self, int64_t dim,
                                 std::optional<DType> dtype = std::nullopt);

}  // namespace strata

#pragma GCC visibility pop
