#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <optional>
#include <vector>

#pragma GCC visibility push(default)

// Each gives a copy of what the view of its name, in <strata/kernels/views.h>, would show.
namespace strata {

[[nodiscard]] Tensor alias_copy(const Tensor& self);
[[nodiscard]] Tensor detach_copy(const Tensor& self);
[[nodiscard]] Tensor view_copy(const Tensor& self, const Shape& size);
[[nodiscard]] Tensor expand_copy(const Tensor& self, const Shape& size, bool implicit = false);
[[nodiscard]] Tensor permute_copy(const Tensor& self, const Dims& dims);
[[nodiscard]] Tensor transpose_copy(const Tensor& self, int64_t dim0, int64_t dim1);
[[nodiscard]] Tensor t_copy(const Tensor& self);
[[nodiscard]] Tensor squeeze_copy(const Tensor& self);
[[nodiscard]] Tensor squeeze_copy(const Tensor& self, int64_t dim);
[[nodiscard]] Tensor squeeze_copy(const Tensor& self, const Dims& dim);
[[nodiscard]] Tensor unsqueeze_copy(const Tensor& self, int64_t dim);
[[nodiscard]] Tensor select_copy(const Tensor& self, int64_t dim, SymInt index);
[[nodiscard]] Tensor slice_copy(const Tensor& self, int64_t dim, std::optional<SymInt> start,
                                std::optional<SymInt> end = std::nullopt, SymInt step = 1);
[[nodiscard]] Tensor narrow_copy(const Tensor& self, int64_t dim, SymInt start, SymInt length);
[[nodiscard]] Tensor diagonal_copy(const Tensor& self, int64_t offset = 0, int64_t dim1 = 0,
                                   int64_t dim2 = 1);
[[nodiscard]] Tensor unfold_copy(const Tensor& self, int64_t dimension, int64_t size, int64_t step);
[[nodiscard]] Tensor as_strided_copy(const Tensor& self, const Shape& size, const Shape& stride,
                                     std::optional<SymInt> storage_offset = std::nullopt);
[[nodiscard]] std::vector<Tensor> split_copy(const Tensor& self, SymInt split_size,
                                             int64_t dim = 0);
[[nodiscard]] std::vector<Tensor> split_with_sizes_copy(const Tensor& self,
                                                        const Shape& split_sizes, int64_t dim = 0);
[[nodiscard]] std::vector<Tensor> unbind_copy(const Tensor& self, int64_t dim = 0);

}  // namespace strata

#pragma GCC visibility pop
