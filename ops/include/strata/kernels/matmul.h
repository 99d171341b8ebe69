#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

// Matrix products. The operands share one dtype, which may be any but bool, and may have any
// strides. Sizes that do not fit throw ShapeError, and dtypes that differ TypeError.
namespace strata {

/// [n, k] times [k, m] gives [n, m].
[[nodiscard]] Tensor mm(const Tensor& self, const Tensor& mat2);

/// `beta * self + alpha * mm(mat1, mat2)`, where `self` broadcasts to the product. If `beta` is 0,
/// the elements of `self` are not read, so a NaN there does not spread.
[[nodiscard]] Tensor addmm(const Tensor& self, const Tensor& mat1, const Tensor& mat2,
                           const Scalar& beta = 1, const Scalar& alpha = 1);
Tensor addmm_(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta = 1,
              const Scalar& alpha = 1);

/// [b, n, k] times [b, k, m] gives [b, n, m]. Nothing broadcasts.
[[nodiscard]] Tensor bmm(const Tensor& self, const Tensor& mat2);

/// `addmm` for each matrix of a batch: `beta * self + alpha * bmm(batch1, batch2)`.
[[nodiscard]] Tensor baddbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2,
                             const Scalar& beta = 1, const Scalar& alpha = 1);
Tensor baddbmm_(const Tensor& self, const Tensor& batch1, const Tensor& batch2,
                const Scalar& beta = 1, const Scalar& alpha = 1);

/// `beta * self + alpha * sum(bmm(batch1, batch2), 0)`
[[nodiscard]] Tensor addbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2,
                            const Scalar& beta = 1, const Scalar& alpha = 1);
Tensor addbmm_(const Tensor& self, const Tensor& batch1, const Tensor& batch2,
               const Scalar& beta = 1, const Scalar& alpha = 1);

/// The product over the last two dimensions; those before them broadcast. A vector counts as a row
/// on the left and as a column on the right, and the result lacks that dimension.
[[nodiscard]] Tensor matmul(const Tensor& self, const Tensor& other);

/// `matmul(input, weight.t()) + bias`: [..., in] and [out, in] give [..., out].
[[nodiscard]] Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});

/// For each of the `out` matrices in `weight`, [out, n, m], the form `input1 * matrix * input2`,
/// plus `bias`: [..., n] and [..., m] give [..., out].
[[nodiscard]] Tensor bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight,
                              const Tensor& bias = {});

/// [n, k] times [k] gives [n].
[[nodiscard]] Tensor mv(const Tensor& self, const Tensor& vec);

/// `beta * self + alpha * mv(mat, vec)`
[[nodiscard]] Tensor addmv(const Tensor& self, const Tensor& mat, const Tensor& vec,
                           const Scalar& beta = 1, const Scalar& alpha = 1);
Tensor addmv_(const Tensor& self, const Tensor& mat, const Tensor& vec, const Scalar& beta = 1,
              const Scalar& alpha = 1);

/// [k] times [k] gives a tensor of rank 0.
[[nodiscard]] Tensor dot(const Tensor& self, const Tensor& tensor);

/// `dot` along the last dimension of each. The result has the other dimensions of `self`, and then
/// those of `other`.
[[nodiscard]] Tensor inner(const Tensor& self, const Tensor& other);

/// `sum(x * y, dim)`, where the two broadcast.
[[nodiscard]] Tensor linalg_vecdot(const Tensor& x, const Tensor& y, int64_t dim = -1);

/// [n] and [m] give [n, m]. Unlike the other products, it promotes dtypes as `mul` does.
[[nodiscard]] Tensor outer(const Tensor& self, const Tensor& vec2);

/// `beta * self + alpha * outer(vec1, vec2)`
[[nodiscard]] Tensor addr(const Tensor& self, const Tensor& vec1, const Tensor& vec2,
                          const Scalar& beta = 1, const Scalar& alpha = 1);
Tensor addr_(const Tensor& self, const Tensor& vec1, const Tensor& vec2, const Scalar& beta = 1,
             const Scalar& alpha = 1);

/// Multiplies `tensors`, whose dimensions `equation` labels with letters, and sums over the labels
/// that do not follow `->`. Without an arrow, the result has the labels that occur once, in ASCII
/// order. A label repeated within an operand takes its diagonal, `...` stands for any further
/// dimensions, and sizes of 1 broadcast. Operands are multiplied from left to right.
/// The result may be a view of a sole operand. Throws ValueError for a malformed equation.
///
///     einsum("bij,bjk->bik", {a, b})  // bmm(a, b)
///     einsum("ii", {square})          // The trace.
[[nodiscard]] Tensor einsum(const std::string& equation, const std::vector<Tensor>& tensors);

/// Multiplies, and sums over each pair of dimensions in `dims_self` and `dims_other`. The result
/// has the other dimensions of `self`, and then those of `other`.
[[nodiscard]] Tensor tensordot(const Tensor& self, const Tensor& other, const Dims& dims_self,
                               const Dims& dims_other);

/// The Kronecker product: a copy of `other` for each element of `self`, times that element. It
/// takes any ranks, and promotes dtypes as `mul` does.
[[nodiscard]] Tensor kron(const Tensor& self, const Tensor& other);

/// The product of two or more matrices, of which the first and the last may be vectors.
[[nodiscard]] Tensor linalg_multi_dot(const std::vector<Tensor>& tensors);

/// The cross product of the vectors along `dim`, whose size is 3. `cross` by default takes the
/// first such dimension.
[[nodiscard]] Tensor linalg_cross(const Tensor& self, const Tensor& other, int64_t dim = -1);
[[nodiscard]] Tensor cross(const Tensor& self, const Tensor& other,
                           std::optional<int64_t> dim = std::nullopt);

/// The sum of a matrix's diagonal. The `trace` that takes a function is in <strata/modes/trace.h>.
[[nodiscard]] Tensor trace(const Tensor& self);

}  // namespace strata

#pragma GCC visibility pop
