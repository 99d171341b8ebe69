#pragma once

#include <strata/core/tensor.h>
#include <strata/kernels/reductions_out.h>

#include <cstdint>
#include <optional>
#include <tuple>

#pragma GCC visibility push(default)

// Running totals, and products. Bools and integers give int64, and wrap on overflow. With `dtype`,
// the elements are cast to it first. Floats of any width accumulate in float64, and results do not
// depend on the number of threads. Derivatives of products hold for any number of zeros.
namespace strata {

///     cumsum(tensor({1.0, 2.0, 3.0}), 0)  // [1, 3, 6]
[[nodiscard]] Tensor cumsum(const Tensor& self, int64_t dim,
                            std::optional<DType> dtype = std::nullopt);
[[nodiscard]] Tensor cumprod(const Tensor& self, int64_t dim,
                             std::optional<DType> dtype = std::nullopt);

// These keep the dtype of `self`.
Tensor cumsum_(const Tensor& self, int64_t dim);
Tensor cumprod_(const Tensor& self, int64_t dim);

/// The product of all elements, or of those along `dim`. That of none is 1.
[[nodiscard]] Tensor prod(const Tensor& self, std::optional<DType> dtype = std::nullopt);
[[nodiscard]] Tensor prod(const Tensor& self, int64_t dim, bool keepdim = false,
                          std::optional<DType> dtype = std::nullopt);

/// The greatest or the least element so far along `dim`, and its int64 position: of equal ones the
/// last. They keep the dtype of `self`, and are NaN from the first NaN on.
[[nodiscard]] std::tuple<Tensor, Tensor> cummax(const Tensor& self, int64_t dim);
[[nodiscard]] std::tuple<Tensor, Tensor> cummin(const Tensor& self, int64_t dim);

/// `log(cumsum(exp(self), dim))` of a floating tensor, without overflow.
[[nodiscard]] Tensor logcumsumexp(const Tensor& self, int64_t dim);

}  // namespace strata

#pragma GCC visibility pop
