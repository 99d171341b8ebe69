#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

// Copies whose elements have moved, or are compared with their neighbours.
namespace strata {

/// With the order of the elements reversed along `dims`.
[[nodiscard]] Tensor flip(const Tensor& self, const Dims& dims);
/// `flip` along dimension 1, or 0.
[[nodiscard]] Tensor fliplr(const Tensor& self);
[[nodiscard]] Tensor flipud(const Tensor& self);

/// Turned by `k` quarters in the plane of `dims`, from the first toward the second.
[[nodiscard]] Tensor rot90(const Tensor& self, int64_t k = 1, const Dims& dims = {0, 1});

/// With the elements moved `shifts` places up along `dims`; those that leave come in at the start.
/// Without `dims` it moves them in row-major order.
[[nodiscard]] Tensor roll(const Tensor& self, const Shape& shifts, const Dims& dims = {});

/// The lower or upper triangle of the last two dimensions, and zeros elsewhere. A positive
/// `diagonal` moves its edge upward.
[[nodiscard]] Tensor tril(const Tensor& self, SymInt diagonal = 0);
[[nodiscard]] Tensor triu(const Tensor& self, SymInt diagonal = 0);
Tensor tril_(const Tensor& self, SymInt diagonal = 0);
Tensor triu_(const Tensor& self, SymInt diagonal = 0);

/// The differences of neighbours along `dim`, taken `n` times, once `prepend` and `append` have
/// been joined on. For bools it is whether they differ.
[[nodiscard]] Tensor diff(const Tensor& self, int64_t n = 1, int64_t dim = -1,
                          const Tensor& prepend = {}, const Tensor& append = {});

/// Spreads each run of `f * f` channels over a square of pixels, for a factor f: [..., C * f * f,
/// H, W] gives [..., C, H * f, W * f].
[[nodiscard]] Tensor pixel_shuffle(const Tensor& self, int64_t upscale_factor);
/// Its inverse.
[[nodiscard]] Tensor pixel_unshuffle(const Tensor& self, int64_t downscale_factor);

/// Interleaves `groups` equal runs of the channels of [batch, channels, ...].
[[nodiscard]] Tensor channel_shuffle(const Tensor& self, SymInt groups);

/// Square matrices of zeros, in the dimensions `dim1` and `dim2` of the result, whose `diagonal`
/// with the same arguments is `self`.
[[nodiscard]] Tensor diag_embed(const Tensor& self, int64_t offset = 0, int64_t dim1 = -2,
                                int64_t dim2 = -1);

/// For a vector, the square matrix that has it on that `diagonal`. For a matrix, a copy of that
/// diagonal.
[[nodiscard]] Tensor diag(const Tensor& self, int64_t diagonal = 0);
/// `diag` of the flattened elements.
[[nodiscard]] Tensor diagflat(const Tensor& self, int64_t offset = 0);

/// Sets the main diagonal of a matrix, or of a tensor whose sizes are all equal. With `wrap`, that
/// of a tall matrix starts again after a gap of one row.
Tensor fill_diagonal_(const Tensor& self, const Scalar& fill_value, bool wrap = false);

/// Views of the vectors `tensors`, each along a dimension of its own, expanded to the shape of the
/// grid that they span. `indexing` is "ij", or "xy" to swap the first two dimensions.
[[nodiscard]] std::vector<Tensor> meshgrid(const std::vector<Tensor>& tensors,
                                           const std::string& indexing = "ij");

}  // namespace strata

#pragma GCC visibility pop
