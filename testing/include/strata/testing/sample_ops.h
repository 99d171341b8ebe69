#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <tuple>
#include <vector>

#pragma GCC visibility push(default)

// Eleven custom operators, in the namespace "sample", to test modes with and to learn from. Their
// kernels are plain C++, they use the public API alone, and each has an entry in the op database.
// None writes, and all results are new and contiguous.
namespace strata::sample {

/// Defines them, unless that has been done. The functions below and the op database see to it.
void define_ops();

/// x³ and 3x².
[[nodiscard]] std::tuple<Tensor, Tensor> cube(const Tensor& x);

/// The broadcast product.
[[nodiscard]] Tensor mul(const Tensor& x, const Tensor& y);
[[nodiscard]] Tensor mul_scalar(const Tensor& x, double scalar);

/// The values in rising order, the stable permutation that sorts them, and its inverse.
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> sort(const Tensor& x, int64_t dim);

/// `x` gathered by `ind` along `dim`. `ind_inv` is never read, so `ind` need not be a permutation.
[[nodiscard]] Tensor take(const Tensor& x, const Tensor& ind, const Tensor& ind_inv, int64_t dim);

/// A row of coordinates for each non-zero element.
[[nodiscard]] Tensor nonzero(const Tensor& x);

/// Non-maximum suppression: the indices of the boxes that are kept, best first. A box is
/// (x1, y1, x2, y2) in inclusive pixels, and is dropped if its intersection over union with a kept
/// one is above the threshold. Of equal scores, the later box is the better.
[[nodiscard]] Tensor nms(const Tensor& boxes, const Tensor& scores, const Scalar& iou_threshold);

/// A reshaped copy. One size may be -1.
[[nodiscard]] Tensor view_copy(const Tensor& x, const Dims& shape);

[[nodiscard]] Tensor cat(const std::vector<Tensor>& xs, int64_t dim);

/// Copies of the pieces between the positions `splits`, which may not fall.
[[nodiscard]] std::vector<Tensor> split_copy(const Tensor& x, const Dims& splits, int64_t dim);

/// The same, and the number of cuts.
[[nodiscard]] std::tuple<std::vector<Tensor>, int64_t> split_copy_with_int(const Tensor& x,
                                                                           const Dims& splits,
                                                                           int64_t dim);

}  // namespace strata::sample

#pragma GCC visibility pop
