#pragma once

#include <strata/core/tensor.h>
#include <strata/kernels/reductions_out.h>

#include <cstdint>
#include <optional>
#include <tuple>

#pragma GCC visibility push(default)

// A reduction removes the dimensions that it works over, or with `keepdim` leaves them at size 1.
// A NaN among the elements makes the result NaN. Results do not depend on the number of threads.
namespace strata {

/// Bools and integers sum to int64. With `dtype`, the elements are cast to it first.
///
///     sum(tensor({{1, 2}, {3, 4}}), 0)  // [4, 6]
[[nodiscard]] Tensor sum(const Tensor& self, std::optional<DType> dtype = std::nullopt);
[[nodiscard]] Tensor sum(const Tensor& self, const DimList& dim, bool keepdim = false,
                         std::optional<DType> dtype = std::nullopt);

/// Undoes a broadcast from `size` by summing. If there is nothing to sum, the result is `self` or a
/// view of it. Throws ShapeError unless `size` broadcasts to the shape of `self`.
[[nodiscard]] Tensor sum_to_size(const Tensor& self, const Shape& size);

/// The mean of no elements is NaN. Throws TypeError unless `dtype`, or else `self`, is floating.
[[nodiscard]] Tensor mean(const Tensor& self, std::optional<DType> dtype = std::nullopt);
[[nodiscard]] Tensor mean(const Tensor& self, const DimList& dim, bool keepdim = false,
                          std::optional<DType> dtype = std::nullopt);

/// The squared deviations from the mean, summed and divided by `max(count - correction, 0)`.
[[nodiscard]] Tensor var(const Tensor& self, const DimList& dim = {}, const Scalar& correction = 1,
                         bool keepdim = false);

/// The square root of `var`. Outside this namespace, call it as `strata::std`.
[[nodiscard]] Tensor std(const Tensor& self, const DimList& dim = {}, const Scalar& correction = 1,
                         bool keepdim = false);

/// `var` or `std`, and then the mean.
[[nodiscard]] std::tuple<Tensor, Tensor> var_mean(const Tensor& self, const DimList& dim = {},
                                                  const Scalar& correction = 1,
                                                  bool keepdim = false);
[[nodiscard]] std::tuple<Tensor, Tensor> std_mean(const Tensor& self, const DimList& dim = {},
                                                  const Scalar& correction = 1,
                                                  bool keepdim = false);

/// `log(sum(exp(self), dim))`, without overflow.
[[nodiscard]] Tensor logsumexp(const Tensor& self, const DimList& dim, bool keepdim = false);

// The extremes. Each throws ShapeError if a reduced dimension is empty.

/// Elements that tie share the gradient evenly.
[[nodiscard]] Tensor amax(const Tensor& self, const DimList& dim = {}, bool keepdim = false);
[[nodiscard]] Tensor amin(const Tensor& self, const DimList& dim = {}, bool keepdim = false);
[[nodiscard]] Tensor max(const Tensor& self);
[[nodiscard]] Tensor min(const Tensor& self);

/// The values and their int64 indices. Of elements that tie, the first is chosen, and it alone gets
/// the gradient.
[[nodiscard]] std::tuple<Tensor, Tensor> max(const Tensor& self, int64_t dim, bool keepdim = false);
[[nodiscard]] std::tuple<Tensor, Tensor> min(const Tensor& self, int64_t dim, bool keepdim = false);
// A bound is no dim. Use clamp.
void max(const Tensor& self, std::floating_point auto bound) = delete;
void min(const Tensor& self, std::floating_point auto bound) = delete;

/// The index of the first extreme or NaN. With no `dim`, it counts all elements in row-major order.
[[nodiscard]] Tensor argmax(const Tensor& self, std::optional<int64_t> dim = std::nullopt,
                            bool keepdim = false);
[[nodiscard]] Tensor argmin(const Tensor& self, std::optional<int64_t> dim = std::nullopt,
                            bool keepdim = false);

/// Whether every element, or any, is non-zero. The result is bool, but uint8 for uint8.
[[nodiscard]] Tensor all(const Tensor& self, const DimList& dim = {}, bool keepdim = false);
[[nodiscard]] Tensor any(const Tensor& self, const DimList& dim = {}, bool keepdim = false);

/// `amin` and `amax`, along `dim` or over all elements.
[[nodiscard]] std::tuple<Tensor, Tensor> aminmax(const Tensor& self,
                                                 std::optional<int64_t> dim = std::nullopt,
                                                 bool keepdim = false);

/// `sum` and `mean` of the elements that are not NaN.
[[nodiscard]] Tensor nansum(const Tensor& self, const DimList& dim = {}, bool keepdim = false,
                            std::optional<DType> dtype = std::nullopt);
[[nodiscard]] Tensor nanmean(const Tensor& self, const DimList& dim = {}, bool keepdim = false,
                             std::optional<DType> dtype = std::nullopt);

/// How many elements are not zero, as int64.
[[nodiscard]] Tensor count_nonzero(const Tensor& self, const DimList& dim = {});

}  // namespace strata

#pragma GCC visibility pop
