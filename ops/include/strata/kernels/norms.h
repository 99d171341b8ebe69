#pragma once

#include <strata/core/tensor.h>
#include <strata/kernels/reductions.h>

#include <optional>

#pragma GCC visibility push(default)

// Lengths of vectors, and distances between them. The norm of order p is `sum(|x|^p)^(1/p)`. That
// of order 0 counts the elements that are not zero, and those of infinite order are the largest and
// the smallest `|x|`. Elements must be floating. Where a norm is 0, so is its gradient. A norm
// overflows or underflows only if it is out of range itself, whatever its powers do.
namespace strata {

/// The norm of order `ord` over `dim`. With `dtype`, which may not be narrower than that of `self`,
/// the elements are cast to it first. A negative or infinite order needs at least one element.
[[nodiscard]] Tensor linalg_vector_norm(const Tensor& self, const Scalar& ord = 2,
                                        const DimList& dim = {}, bool keepdim = false,
                                        std::optional<DType> dtype = std::nullopt);

/// The distance from each row of `x1` to each row of `x2`, in the norm of order `p >= 0`:
/// [..., n, k] and [..., m, k] give [..., n, m], where the leading dimensions broadcast. It is
/// always taken from the differences, so it stays accurate for rows that are close together.
[[nodiscard]] Tensor cdist(const Tensor& x1, const Tensor& x2, double p = 2);

/// The distances between the rows of one matrix: the part of `cdist(self, self, p)` above the
/// diagonal, row by row, as a vector.
[[nodiscard]] Tensor pdist(const Tensor& self, double p = 2);

/// The cosine of the angle between the vectors of `x1` and `x2` along `dim`, once they are
/// broadcast. A length counts as at least `eps`.
[[nodiscard]] Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, int64_t dim = 1,
                                       double eps = 1e-8);

}  // namespace strata

#pragma GCC visibility pop
