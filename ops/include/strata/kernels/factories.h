#pragma once

#include <strata/core/nested_list.h>
#include <strata/core/tensor.h>
#include <strata/kernels/from_memory.h>

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)

namespace strata {

/// A tensor of these numbers. Without a dtype it is float64 for a `std::vector<double>`, else
/// float32 if any is a float, else int64 if any is an integer, else bool. Throws ShapeError if the
/// lists are ragged.
///
///     tensor({{1.0, 2.0}, {3.0, 4.0}})    tensor(7)    tensor(std::vector<float>{1, 2})
[[nodiscard]] Tensor tensor(const NestedList& values, const TensorOptions& options = {});

/// Tells the active modes that `self` was just made from host data, so that a trace copies it
/// afresh on each run. Without modes it returns `self`.
[[nodiscard]] Tensor lift_fresh(const Tensor& self);

/// The elements are uninitialised.
[[nodiscard]] Tensor empty(const Shape& size, const TensorOptions& options = {},
                           std::optional<MemoryFormat> memory_format = std::nullopt);
[[nodiscard]] Tensor empty_strided(const Shape& size, const Shape& stride,
                                   const TensorOptions& options = {});
/// Dense, with its dimensions in memory in the order `physical_layout`, outermost first.
[[nodiscard]] Tensor empty_permuted(const Shape& size, const Dims& physical_layout,
                                    const TensorOptions& options = {});
[[nodiscard]] Tensor zeros(const Shape& size, const TensorOptions& options = {});
[[nodiscard]] Tensor ones(const Shape& size, const TensorOptions& options = {});

/// Without a dtype, it is that of `fill_value`. Throws ValueError if the dtype cannot hold the
/// value.
[[nodiscard]] Tensor full(const Shape& size, const Scalar& fill_value,
                          const TensorOptions& options = {});

/// Of rank 0, and float32 unless told otherwise.
[[nodiscard]] Tensor scalar_tensor(const Scalar& s, const TensorOptions& options = {});

/// `start`, `start + step`, ... short of `end`: int64 if all three are integers, else float32.
[[nodiscard]] Tensor arange(const Scalar& end, const TensorOptions& options = {});
[[nodiscard]] Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step = 1,
                            const TensorOptions& options = {});

/// `steps` numbers from `start` to `end`, both included, evenly spaced; float32 by default.
[[nodiscard]] Tensor linspace(const Scalar& start, const Scalar& end, int64_t steps,
                              const TensorOptions& options = {});
/// An end may be a 0-dim tensor.
[[nodiscard]] Tensor linspace(const Tensor& start, const Tensor& end, int64_t steps,
                              const TensorOptions& options = {});
[[nodiscard]] Tensor linspace(const Tensor& start, const Scalar& end, int64_t steps,
                              const TensorOptions& options = {});
[[nodiscard]] Tensor linspace(const Scalar& start, const Tensor& end, int64_t steps,
                              const TensorOptions& options = {});

/// `base` to the power of each number of that `linspace`.
[[nodiscard]] Tensor logspace(const Tensor& start, const Tensor& end, int64_t steps,
                              double base = 10, const TensorOptions& options = {});
[[nodiscard]] Tensor logspace(const Tensor& start, const Scalar& end, int64_t steps,
                              double base = 10, const TensorOptions& options = {});
[[nodiscard]] Tensor logspace(const Scalar& start, const Tensor& end, int64_t steps,
                              double base = 10, const TensorOptions& options = {});
[[nodiscard]] Tensor logspace(const Scalar& start, const Scalar& end, int64_t steps,
                              double base = 10, const TensorOptions& options = {});

/// Ones on the diagonal of an `n` by `m` matrix, which by default is square, and zeros elsewhere.
[[nodiscard]] Tensor eye(SymInt n, const TensorOptions& options = {});
[[nodiscard]] Tensor eye(SymInt n, SymInt m, const TensorOptions& options = {});

/// The rows and the columns of the elements that `tril` or `triu` keeps of a `row` by `col` matrix:
/// [2, count], and int64 by default.
[[nodiscard]] Tensor tril_indices(int64_t row, int64_t col, int64_t offset = 0,
                                  const TensorOptions& options = {});
[[nodiscard]] Tensor triu_indices(int64_t row, int64_t col, int64_t offset = 0,
                                  const TensorOptions& options = {});

// Windows for spectral analysis. A `periodic` one is the symmetric one of one more element, without
// its last.
[[nodiscard]] Tensor bartlett_window(int64_t window_length, const TensorOptions& options);
[[nodiscard]] Tensor blackman_window(int64_t window_length, const TensorOptions& options);
[[nodiscard]] Tensor hann_window(int64_t window_length, const TensorOptions& options);
[[nodiscard]] Tensor hamming_window(int64_t window_length, const TensorOptions& options);
[[nodiscard]] Tensor bartlett_window(int64_t window_length, bool periodic = true,
                                     const TensorOptions& options = {});
[[nodiscard]] Tensor blackman_window(int64_t window_length, bool periodic = true,
                                     const TensorOptions& options = {});
[[nodiscard]] Tensor hann_window(int64_t window_length, bool periodic = true,
                                 const TensorOptions& options = {});
[[nodiscard]] Tensor hamming_window(int64_t window_length, bool periodic = true,
                                    double alpha = 0.54, double beta = 0.46,
                                    const TensorOptions& options = {});

// With the shape of `self` and, unless told otherwise, its dtype, device and order of dimensions.
[[nodiscard]] Tensor empty_like(const Tensor& self, const TensorOptions& options = {},
                                std::optional<MemoryFormat> memory_format = std::nullopt);
[[nodiscard]] Tensor zeros_like(const Tensor& self, const TensorOptions& options = {},
                                std::optional<MemoryFormat> memory_format = std::nullopt);
[[nodiscard]] Tensor ones_like(const Tensor& self, const TensorOptions& options = {},
                               std::optional<MemoryFormat> memory_format = std::nullopt);
[[nodiscard]] Tensor full_like(const Tensor& self, const Scalar& fill_value,
                               const TensorOptions& options = {},
                               std::optional<MemoryFormat> memory_format = std::nullopt);

// With another shape and, unless told otherwise, the dtype and device of `self`.
[[nodiscard]] Tensor new_empty(const Tensor& self, const Shape& size,
                               const TensorOptions& options = {});
[[nodiscard]] Tensor new_empty_strided(const Tensor& self, const Shape& size, const Shape& stride,
                                       const TensorOptions& options = {});
[[nodiscard]] Tensor new_zeros(const Tensor& self, const Shape& size,
                               const TensorOptions& options = {});
[[nodiscard]] Tensor new_ones(const Tensor& self, const Shape& size,
                              const TensorOptions& options = {});
[[nodiscard]] Tensor new_full(const Tensor& self, const Shape& size, const Scalar& fill_value,
                              const TensorOptions& options = {});

}  // namespace strata

#pragma GCC visibility pop
