#pragma once

#include <strata/core/tensor.h>

#include <concepts>
#include <cstdint>
#include <optional>
#include <vector>

#pragma GCC visibility push(default)

// Views share their argument's storage, so a write through one shows in all. A negative `dim` or
// index counts from the end.
namespace strata {

namespace detail {
[[nodiscard]] std::vector<Tensor> split_in_sections(const Tensor& self, SymInt sections,
                                                    int64_t dim);
}

/// The same elements in another shape, in which one size may be -1. Throws ShapeError if the
/// strides do not allow it, where `reshape` would copy.
[[nodiscard]] Tensor view(const Tensor& self, const Shape& size);
[[nodiscard]] Tensor view_as(const Tensor& self, const Tensor& other);

// A view where the strides allow one, otherwise a copy.
[[nodiscard]] Tensor reshape(const Tensor& self, const Shape& shape);
[[nodiscard]] Tensor flatten(const Tensor& self, int64_t start_dim = 0, int64_t end_dim = -1);

/// A view with one dimension split into `sizes`, of which one may be -1.
[[nodiscard]] Tensor unflatten(const Tensor& self, int64_t dim, const Shape& sizes);

/// Repeats dimensions of size 1, and adds leading ones, without copying. -1 keeps a size.
[[nodiscard]] Tensor expand(const Tensor& self, const Shape& size);
[[nodiscard]] Tensor expand_as(const Tensor& self, const Tensor& other);

/// A copy that holds `self` `repeats[d]` times along each dimension. More counts than dimensions
/// add leading ones.
[[nodiscard]] Tensor repeat(const Tensor& self, const Shape& repeats);

[[nodiscard]] Tensor permute(const Tensor& self, const Dims& dims);
[[nodiscard]] Tensor transpose(const Tensor& self, int64_t dim0, int64_t dim1);
/// Transposes a matrix, and leaves ranks 0 and 1 as they are.
[[nodiscard]] Tensor t(const Tensor& self);
[[nodiscard]] Tensor movedim(const Tensor& self, int64_t source, int64_t destination);
[[nodiscard]] Tensor movedim(const Tensor& self, const Dims& source, const Dims& destination);

/// Drops the dimensions of size 1: all of them, or those among the ones named.
[[nodiscard]] Tensor squeeze(const Tensor& self);
[[nodiscard]] Tensor squeeze(const Tensor& self, int64_t dim);
[[nodiscard]] Tensor squeeze(const Tensor& self, const Dims& dim);
[[nodiscard]] Tensor unsqueeze(const Tensor& self, int64_t dim);

/// Throws IndexError if `index` is out of range.
[[nodiscard]] Tensor select(const Tensor& self, int64_t dim, SymInt index);
/// Python's `[start:end:step]`: bounds that are out of range are clamped.
[[nodiscard]] Tensor slice(const Tensor& self, int64_t dim, std::optional<SymInt> start,
                           std::optional<SymInt> end = std::nullopt, SymInt step = 1);
/// Like `slice`, but throws IndexError where that would clamp.
[[nodiscard]] Tensor narrow(const Tensor& self, int64_t dim, SymInt start, SymInt length);

/// Pieces of `split_size`, of which the last may be shorter.
[[nodiscard]] std::vector<Tensor> split(const Tensor& self, SymInt split_size, int64_t dim = 0);
[[nodiscard]] std::vector<Tensor> split_with_sizes(const Tensor& self, const Shape& split_sizes,
                                                   int64_t dim = 0);
[[nodiscard]] std::vector<Tensor> unbind(const Tensor& self, int64_t dim = 0);

/// At most `chunks` pieces of one size, of which the last may be shorter.
[[nodiscard]] std::vector<Tensor> chunk(const Tensor& self, int64_t chunks, int64_t dim = 0);

/// Exactly `sections` pieces, whose sizes differ by one at most; or those between `indices`.
[[nodiscard]] std::vector<Tensor> tensor_split(const Tensor& self, std::integral auto sections,
                                               int64_t dim = 0) {
  return detail::split_in_sections(self, sections, dim);
}
[[nodiscard]] std::vector<Tensor> tensor_split(const Tensor& self, const Shape& indices,
                                               int64_t dim = 0);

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
