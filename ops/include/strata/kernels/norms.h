#pragma once

#include <strata/core/tensor.h>
#include <strata/kernels/reductions.h>

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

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

/// `linalg_vector_norm`, under PyTorch's older name. Two dimensions count as one long vector.
[[nodiscard]] Tensor norm(const Tensor& self, const Scalar& p = 2, const DimList& dim = {},
                          bool keepdim = false, std::optional<DType> dtype = std::nullopt);
Tensor norm_out(const Tensor& out, const Tensor& self, const Scalar& p = 2, const DimList& dim = {},
                bool keepdim = false, std::optional<DType> dtype = std::nullopt);

/// The norm of order 2.
[[nodiscard]] Tensor frobenius_norm(const Tensor& self, const DimList& dim, bool keepdim = false);
Tensor frobenius_norm_out(const Tensor& out, const Tensor& self, const DimList& dim,
                          bool keepdim = false);

/// The order of a norm: a number, a name such as "fro", or neither for the default.
struct NormOrder {
  NormOrder() = default;
  // NOLINTBEGIN(google-explicit-constructor): a call writes the number or the name.
  NormOrder(const std::convertible_to<Scalar> auto& order) : number(order) {}
  NormOrder(const std::convertible_to<std::string_view> auto& order) : name(order) {}
  // NOLINTEND(google-explicit-constructor)

  std::optional<Scalar> number;
  std::optional<std::string> name;
};

/// The norm of the matrices in the two dimensions `dim`. `ord` is "fro", the default, or "nuc", or
/// 1, 2 or infinity with either sign. "nuc" and 2 need singular values, and take no half type.
[[nodiscard]] Tensor linalg_matrix_norm(const Tensor& self, const NormOrder& ord = {},
                                        const Dims& dim = {-2, -1}, bool keepdim = false,
                                        std::optional<DType> dtype = std::nullopt);
Tensor linalg_matrix_norm_out(const Tensor& out, const Tensor& self, const NormOrder& ord = {},
                              const Dims& dim = {-2, -1}, bool keepdim = false,
                              std::optional<DType> dtype = std::nullopt);

/// A vector norm over one dimension, or a matrix norm over two. With neither `ord` nor `dim`, it is
/// the norm of order 2 of all elements.
[[nodiscard]] Tensor linalg_norm(const Tensor& self, const NormOrder& ord = {},
                                 const DimList& dim = {}, bool keepdim = false,
                                 std::optional<DType> dtype = std::nullopt);
Tensor linalg_norm_out(const Tensor& out, const Tensor& self, const NormOrder& ord = {},
                       const DimList& dim = {}, bool keepdim = false,
                       std::optional<DType> dtype = std::nullopt);

/// Scales down each slice along `dim` whose norm of order `p` is above `maxnorm`.
[[nodiscard]] Tensor renorm(const Tensor& self, const Scalar& p, int64_t dim,
                            const Scalar& maxnorm);
Tensor renorm_(const Tensor& self, const Scalar& p, int64_t dim, const Scalar& maxnorm);

/// `v`, with each slice along `dim` scaled to the length in `g`.
[[nodiscard]] Tensor weight_norm(const Tensor& v, const Tensor& g, int64_t dim = 0);

/// `norm(self - other, p)`
[[nodiscard]] Tensor dist(const Tensor& self, const Tensor& other, const Scalar& p = 2);

/// The norm of order `p` of `x1 - x2 + eps`, along the last dimension.
[[nodiscard]] Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, double p = 2,
                                       double eps = 1e-6, bool keepdim = false);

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
