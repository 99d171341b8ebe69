#pragma once

#include <strata/core/tensor.h>
#include <strata/kernels/joining.h>

#include <cstdint>
#include <optional>
#include <vector>

#pragma GCC visibility push(default)

// Views share their argument's storage, so a write through one shows in all. A negative `dim` or
// index counts from the end.
namespace strata {

/// The same elements in another shape, in which one size may be -1. Throws ShapeError if the
/// strides do not allow it, where `reshape` would copy.
[[nodiscard]] Tensor view(const Tensor& self, const Shape& size);

/// The same bytes as elements of `dtype`, with no gradient. If those have another size, the last
/// dimension changes in proportion, and must be contiguous. A template, so that `view(x, {})` keeps
/// naming a shape.
[[nodiscard]] Tensor view(const Tensor& self, std::same_as<DType> auto dtype) {
  return self.view(dtype);
}
[[nodiscard]] Tensor view_copy(const Tensor& self, std::same_as<DType> auto dtype) {
  return self.view(dtype).clone(MemoryFormat::contiguous);
}
[[nodiscard]] Tensor view_as(const Tensor& self, const Tensor& other);

// A view where the strides allow one, otherwise a copy.
[[nodiscard]] Tensor reshape(const Tensor& self, const Shape& shape);
[[nodiscard]] Tensor reshape_as(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor flatten(const Tensor& self, int64_t start_dim = 0, int64_t end_dim = -1);

/// A contiguous vector of the elements, which is a view if `self` is contiguous.
[[nodiscard]] Tensor ravel(const Tensor& self);

/// A view with one dimension split into `sizes`, of which one may be -1.
[[nodiscard]] Tensor unflatten(const Tensor& self, int64_t dim, const Shape& sizes);

/// Repeats dimensions of size 1, and adds leading ones, without copying. -1 keeps a size.
[[nodiscard]] Tensor expand(const Tensor& self, const Shape& size);
[[nodiscard]] Tensor expand_as(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor broadcast_to(const Tensor& self, const Shape& size);
/// Expands each to the shape that they broadcast to.
[[nodiscard]] std::vector<Tensor> broadcast_tensors(const std::vector<Tensor>& tensors);

/// A copy that holds `self` `repeats[d]` times along each dimension. More counts than dimensions
/// add leading ones.
[[nodiscard]] Tensor repeat(const Tensor& self, const Shape& repeats);

[[nodiscard]] Tensor permute(const Tensor& self, const Dims& dims);
[[nodiscard]] Tensor transpose(const Tensor& self, int64_t dim0, int64_t dim1);
/// Transposes a matrix, and leaves ranks 0 and 1 as they are.
[[nodiscard]] Tensor t(const Tensor& self);
/// Transposes the last two dimensions.
[[nodiscard]] Tensor mT(const Tensor& self);  // NOLINT(readability-identifier-naming)
/// Reverses the order of all dimensions.
[[nodiscard]] Tensor numpy_T(const Tensor& self);  // NOLINT(readability-identifier-naming)
[[nodiscard]] Tensor movedim(const Tensor& self, int64_t source, int64_t destination);
[[nodiscard]] Tensor movedim(const Tensor& self, const Dims& source, const Dims& destination);

/// Drops the dimensions of size 1: all of them, or those among the ones named.
[[nodiscard]] Tensor squeeze(const Tensor& self);
[[nodiscard]] Tensor squeeze(const Tensor& self, int64_t dim);
[[nodiscard]] Tensor squeeze(const Tensor& self, const Dims& dim);
[[nodiscard]] Tensor unsqueeze(const Tensor& self, int64_t dim);

/// Adds dimensions of size 1 up to that rank. A vector [n] becomes [1, n] or [1, n, 1], and a
/// matrix [n, m, 1].
[[nodiscard]] Tensor atleast_1d(const Tensor& self);
[[nodiscard]] std::vector<Tensor> atleast_1d(const std::vector<Tensor>& tensors);
[[nodiscard]] Tensor atleast_2d(const Tensor& self);
[[nodiscard]] std::vector<Tensor> atleast_2d(const std::vector<Tensor>& tensors);
[[nodiscard]] Tensor atleast_3d(const Tensor& self);
[[nodiscard]] std::vector<Tensor> atleast_3d(const std::vector<Tensor>& tensors);

/// Throws IndexError if `index` is out of range.
[[nodiscard]] Tensor select(const Tensor& self, int64_t dim, SymInt index);
/// Python's `[start:end:step]`: bounds that are out of range are clamped.
[[nodiscard]] Tensor slice(const Tensor& self, int64_t dim, std::optional<SymInt> start,
                           std::optional<SymInt> end = std::nullopt, SymInt step = 1);
/// Like `slice`, but throws IndexError where that would clamp.
[[nodiscard]] Tensor narrow(const Tensor& self, int64_t dim, SymInt start, SymInt length);

/// The diagonal of two dimensions, which it replaces with a last one. A positive `offset` picks one
/// above the main diagonal.
[[nodiscard]] Tensor diagonal(const Tensor& self, int64_t offset = 0, int64_t dim1 = 0,
                              int64_t dim2 = 1);

/// Windows of `size` elements, `step` apart. `dimension` counts them, and a new last one goes along
/// each.
[[nodiscard]] Tensor unfold(const Tensor& self, int64_t dimension, int64_t size, int64_t step);

/// Any geometry over the storage of `self`. The offset counts from the start of the storage, and
/// defaults to that of `self`. Throws ShapeError if it would reach outside the storage.
[[nodiscard]] Tensor as_strided(const Tensor& self, const Shape& size, const Shape& stride,
                                std::optional<SymInt> storage_offset = std::nullopt);

[[nodiscard]] Tensor alias(const Tensor& self);
/// A view through which no gradient flows.
[[nodiscard]] Tensor detach(const Tensor& self);

// A copy of `self` in which the matching view holds `src`.
[[nodiscard]] Tensor select_scatter(const Tensor& self, const Tensor& src, int64_t dim,
                                    SymInt index);
[[nodiscard]] Tensor slice_scatter(const Tensor& self, const Tensor& src, int64_t dim,
                                   std::optional<SymInt> start,
                                   std::optional<SymInt> end = std::nullopt, SymInt step = 1);
[[nodiscard]] Tensor diagonal_scatter(const Tensor& self, const Tensor& src, int64_t offset = 0,
                                      int64_t dim1 = 0, int64_t dim2 = 1);
[[nodiscard]] Tensor as_strided_scatter(const Tensor& self, const Tensor& src, const Shape& size,
                                        const Shape& stride,
                                        std::optional<SymInt> storage_offset = std::nullopt);

// These change the geometry of `self` itself, and return it.
Tensor transpose_(const Tensor& self, int64_t dim0, int64_t dim1);
Tensor t_(const Tensor& self);
Tensor squeeze_(const Tensor& self);
Tensor squeeze_(const Tensor& self, int64_t dim);
Tensor unsqueeze_(const Tensor& self, int64_t dim);
Tensor as_strided_(const Tensor& self, const Shape& size, const Shape& stride,
                   std::optional<SymInt> storage_offset = std::nullopt);
/// Takes `self` itself off the tape. Throws AutogradError for a view that requires grad.
Tensor detach_(const Tensor& self);

/// Grows the storage if need be. Elements beyond the old ones are uninitialised.
Tensor resize_(const Tensor& self, const Shape& size);

}  // namespace strata

#pragma GCC visibility pop
