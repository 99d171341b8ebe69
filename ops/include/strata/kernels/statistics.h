#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// The covariance matrix of the rows of `self`, whose columns are observations. One variable gives
/// a tensor of rank 0. The sums are divided by the number of observations less `correction`.
/// `fweights` says how often each was seen, and `aweights` how much it counts.
[[nodiscard]] Tensor cov(const Tensor& self, int64_t correction = 1, const Tensor& fweights = {},
                         const Tensor& aweights = {});

/// The matrix of correlation coefficients of the rows of `self`.
[[nodiscard]] Tensor corrcoef(const Tensor& self);

/// The commonest element along `dim`, and the index of its last occurrence. Of several it takes the
/// least. No NaN equals another.
///
///     mode(tensor({3, 1, 3, 1, 2}))  // 1, at index 3
[[nodiscard]] std::tuple<Tensor, Tensor> mode(const Tensor& self, int64_t dim = -1,
                                              bool keepdim = false);
std::tuple<Tensor, Tensor> mode_out(const Tensor& values, const Tensor& indices, const Tensor& self,
                                    int64_t dim = -1, bool keepdim = false);

/// The distinct slices along `dim` in lexical order, the place among those of each slice of `self`,
/// and how often each occurs. As in PyTorch, the flags change nothing.
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> unique_dim(const Tensor& self, int64_t dim,
                                                            bool sorted = true,
                                                            bool return_inverse = false,
                                                            bool return_counts = false);

/// The same, but it sorts nothing, and so merges only neighbours.
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> unique_dim_consecutive(const Tensor& self,
                                                                        int64_t dim,
                                                                        bool return_inverse = false,
                                                                        bool return_counts = false);

/// A row for each way to choose `r` elements of the vector `self`.
///
///     combinations(tensor({1, 2, 3}))  // [[1, 2], [1, 3], [2, 3]]
[[nodiscard]] Tensor combinations(const Tensor& self, int64_t r = 2, bool with_replacement = false);

struct HistogramOptions {
  /// The least and the greatest value of each coordinate in turn. By default, those of the data.
  /// It has no effect on given edges.
  std::optional<std::vector<double>> range = std::nullopt;
  /// What each point counts for. By default, 1.
  Tensor weight = {};
  /// Whether to scale the result so that its integral is 1.
  bool density = false;
};

/// How many elements fall in each bin, and the edges of the bins. `bins` is their number, or their
/// edges in rising order. A bin holds its left edge, and the last one its right edge too. Throws
/// TypeError unless `self` is float32 or float64.
///
///     histogram(tensor({0.0, 1.0, 4.0}), 2)  // [2, 1], between [0, 2, 4]
[[nodiscard]] std::tuple<Tensor, Tensor> histogram(const Tensor& self, int64_t bins = 100,
                                                   const HistogramOptions& options = {});
[[nodiscard]] std::tuple<Tensor, Tensor> histogram(const Tensor& self, const Tensor& bins,
                                                   const HistogramOptions& options = {});

/// The same for points whose coordinates lie along the last dimension of `self`. `bins` has a
/// number for all coordinates, or a number or edges for each.
[[nodiscard]] std::tuple<Tensor, std::vector<Tensor>> histogramdd(
    const Tensor& self, int64_t bins, const HistogramOptions& options = {});
[[nodiscard]] std::tuple<Tensor, std::vector<Tensor>> histogramdd(
    const Tensor& self, const Dims& bins, const HistogramOptions& options = {});
[[nodiscard]] std::tuple<Tensor, std::vector<Tensor>> histogramdd(
    const Tensor& self, const std::vector<Tensor>& bins, const HistogramOptions& options = {});

/// `lengths` or `offsets` has the sizes of the data before `axis`, and then lists the segments.
struct SegmentOptions {
  Tensor lengths = {};
  /// Where each segment starts, and where the last one ends.
  Tensor offsets = {};
  int64_t axis = 0;
  /// Whether the lengths may leave out slices at the end. They can never reach beyond it.
  bool unsafe = false;
  /// One more element for each segment, which a mean does not count.
  std::optional<Scalar> initial = std::nullopt;
};

/// The "sum", "mean", "prod", "max" or "min" of each run of slices of floating `data`.
///
///     segment_reduce(tensor({1.0, 2.0, 4.0}), "sum", {.lengths = tensor({2, 0, 1})})  // [3, 0, 4]
[[nodiscard]] Tensor segment_reduce(const Tensor& data, std::string_view reduce,
                                    const SegmentOptions& options);

}  // namespace strata

#pragma GCC visibility pop
