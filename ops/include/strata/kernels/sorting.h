#pragma once

#include <strata/core/tensor.h>
#include <strata/kernels/reductions_out.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>

#pragma GCC visibility push(default)

// These share one order, in which NaN is above every number and the two zeros are equal. Equal
// elements always keep their order, whatever a schema's `stable` or `sorted` says.
namespace strata {

/// The elements in order along `dim`, and the int64 positions that they came from.
///
///     sort(tensor({5, 3, 4}))  // [3, 4, 5] and [1, 2, 0]
[[nodiscard]] std::tuple<Tensor, Tensor> sort(const Tensor& self, int64_t dim = -1,
                                              bool descending = false);

/// The positions alone.
[[nodiscard]] Tensor argsort(const Tensor& self, int64_t dim = -1, bool descending = false);

// Every sort is stable, and a leading `true` is no dim.
void sort(const Tensor& self, std::same_as<bool> auto stable, auto... rest) = delete;
void argsort(const Tensor& self, std::same_as<bool> auto stable, auto... rest) = delete;

/// The values alone, along dimension 0.
[[nodiscard]] Tensor msort(const Tensor& self);

/// The first `k` of what `sort` gives, by default from the largest down. Throws ValueError unless
/// there are that many.
[[nodiscard]] std::tuple<Tensor, Tensor> topk(const Tensor& self, SymInt k, int64_t dim = -1,
                                              bool largest = true);

struct SearchOptions {
  /// Whether the result is int32 rather than int64.
  bool out_int32 = false;
  /// Whether a value goes after the elements that equal it, rather than before.
  bool right = false;
  /// For a sequence that is not in order, its `argsort`.
  Tensor sorter = {};
};

/// Where each element of `self` would go in the rising `sorted_sequence`. That is a vector, or has
/// a row for each row of `self`. The two are compared in the dtype that they promote to.
///
///     searchsorted(tensor({1, 3, 5}), tensor({3, 6}))  // [1, 3]
[[nodiscard]] Tensor searchsorted(const Tensor& sorted_sequence, const Tensor& self,
                                  const SearchOptions& options = {});
[[nodiscard]] Tensor searchsorted(const Tensor& sorted_sequence, const Scalar& self,
                                  const SearchOptions& options = {});

/// Element number `k` along `dim` of what `sort` gives, counted from 1, and its position.
[[nodiscard]] std::tuple<Tensor, Tensor> kthvalue(const Tensor& self, SymInt k, int64_t dim = -1,
                                                  bool keepdim = false);

/// The middle element along `dim`, or the lower of the two, and its position. Any NaN makes it NaN.
[[nodiscard]] std::tuple<Tensor, Tensor> median(const Tensor& self, int64_t dim,
                                                bool keepdim = false);
[[nodiscard]] Tensor median(const Tensor& self);

/// `median` of the elements that are not NaN.
[[nodiscard]] Tensor nanmedian(const Tensor& self);
[[nodiscard]] std::tuple<Tensor, Tensor> nanmedian(const Tensor& self, int64_t dim,
                                                   bool keepdim = false);

/// The value at the fraction `q`, from 0 to 1, of the way through the sorted elements, along `dim`
/// or of them all. A vector `q` adds a first dimension. Between two elements, `interpolation` is
/// "linear", "lower", "higher", "midpoint" or "nearest". Any NaN makes it NaN.
///
///     quantile(tensor({1.0, 2.0, 4.0}), 0.75)  // 3
[[nodiscard]] Tensor quantile(const Tensor& self, const Tensor& q,
                              std::optional<int64_t> dim = std::nullopt, bool keepdim = false,
                              std::string_view interpolation = "linear");
[[nodiscard]] Tensor quantile(const Tensor& self, double q,
                              std::optional<int64_t> dim = std::nullopt, bool keepdim = false,
                              std::string_view interpolation = "linear");

/// `quantile` of the elements that are not NaN.
[[nodiscard]] Tensor nanquantile(const Tensor& self, const Tensor& q,
                                 std::optional<int64_t> dim = std::nullopt, bool keepdim = false,
                                 std::string_view interpolation = "linear");
[[nodiscard]] Tensor nanquantile(const Tensor& self, double q,
                                 std::optional<int64_t> dim = std::nullopt, bool keepdim = false,
                                 std::string_view interpolation = "linear");

// `keepdim` comes before the interpolation.
void quantile(const Tensor& self, const auto& q, std::optional<int64_t> dim,
              const char* how) = delete;
void nanquantile(const Tensor& self, const auto& q, std::optional<int64_t> dim,
                 const char* how) = delete;

/// Whether each element of `elements` equals one of `test_elements`, or with `invert` none.
[[nodiscard]] Tensor isin(const Tensor& elements, const Tensor& test_elements);
[[nodiscard]] Tensor isin(const Tensor& elements, const Tensor& test_elements, bool assume_unique,
                          bool invert = false);
[[nodiscard]] Tensor isin(const Tensor& elements, const Scalar& test_element,
                          bool assume_unique = false, bool invert = false);
[[nodiscard]] Tensor isin(const Scalar& element, const Tensor& test_elements,
                          bool assume_unique = false, bool invert = false);

/// How often each number from 0 on occurs in the integer vector `self`, or the sum of the `weights`
/// at those places. The size of the result depends on data, and is at least `minlength`.
[[nodiscard]] Tensor bincount(const Tensor& self, const Tensor& weights = {}, SymInt minlength = 0);

/// `searchsorted` in the vector `boundaries`, with the arguments the other way round.
[[nodiscard]] Tensor bucketize(const Tensor& self, const Tensor& boundaries, bool out_int32 = false,
                               bool right = false);
[[nodiscard]] Tensor bucketize(const Scalar& self, const Tensor& boundaries, bool out_int32 = false,
                               bool right = false);

/// How many elements fall into each of `bins` equal parts of [min, max]. Equal bounds stand for the
/// extremes of `self`.
[[nodiscard]] Tensor histc(const Tensor& self, int64_t bins = 100, const Scalar& min = 0,
                           const Scalar& max = 0);

/// One element, or one slice along `dim`, of each run of equal ones; then, if they are asked for,
/// the run that each belongs to and the length of each run. The sizes depend on data.
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> unique_consecutive(
    const Tensor& self, bool return_inverse = false, bool return_counts = false,
    std::optional<int64_t> dim = std::nullopt);

}  // namespace strata

#pragma GCC visibility pop
