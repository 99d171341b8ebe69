#pragma once

#include <strata/core/tensor.h>

#include <concepts>
#include <cstdint>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

// Joining copies its operands, and splitting gives views. A negative `dim` counts from the end.
namespace strata {

// A number of sections is taken by a template, so that `{2}` is always a list of one index.
namespace detail {
[[nodiscard]] std::vector<Tensor> split_in_sections(const Tensor& self, SymInt sections,
                                                    int64_t dim);
[[nodiscard]] std::vector<Tensor> hsplit_in_sections(const Tensor& self, int64_t sections);
[[nodiscard]] std::vector<Tensor> vsplit_in_sections(const Tensor& self, int64_t sections);
[[nodiscard]] std::vector<Tensor> dsplit_in_sections(const Tensor& self, int64_t sections);
}  // namespace detail

/// Joins tensors along a dimension that they have, promoting their dtypes.
[[nodiscard]] Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);

/// Joins tensors of one shape along a new dimension.
[[nodiscard]] Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);

/// `cat` along dimension 1, or 0 for vectors.
[[nodiscard]] Tensor hstack(const std::vector<Tensor>& tensors);
/// `cat` along dimension 0, where a vector counts as a row.
[[nodiscard]] Tensor vstack(const std::vector<Tensor>& tensors);
/// `cat` along dimension 2, after `atleast_3d`.
[[nodiscard]] Tensor dstack(const std::vector<Tensor>& tensors);
/// `cat` along dimension 1, where a vector counts as a column.
[[nodiscard]] Tensor column_stack(const std::vector<Tensor>& tensors);

/// A matrix with these matrices along its diagonal, and zeros elsewhere.
[[nodiscard]] Tensor block_diag(const std::vector<Tensor>& tensors);

/// A row for each way to take one element from each of these vectors.
[[nodiscard]] Tensor cartesian_prod(const std::vector<Tensor>& tensors);

/// Stacks tensors of shape [length, ...] whose lengths differ, padded on the "right" or the "left"
/// to the longest: [longest, batch, ...], or with `batch_first` [batch, longest, ...].
[[nodiscard]] Tensor pad_sequence(const std::vector<Tensor>& sequences, bool batch_first = false,
                                  double padding_value = 0,
                                  std::string_view padding_side = "right");

/// `repeat`, but fewer counts than dimensions apply to the last ones.
[[nodiscard]] Tensor tile(const Tensor& self, const Shape& dims);

/// Pieces of `split_size`, of which the last may be shorter.
[[nodiscard]] std::vector<Tensor> split(const Tensor& self, SymInt split_size, int64_t dim = 0);
/// Pieces of these sizes.
[[nodiscard]] std::vector<Tensor> split(const Tensor& self, std::initializer_list<SymInt> sizes,
                                        int64_t dim = 0);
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

/// `tensor_split` along the dimension that `hstack`, `vstack` or `dstack` joins. The number of
/// sections must divide its size.
[[nodiscard]] std::vector<Tensor> hsplit(const Tensor& self, std::integral auto sections) {
  return detail::hsplit_in_sections(self, sections);
}
[[nodiscard]] std::vector<Tensor> hsplit(const Tensor& self, const Dims& indices);
[[nodiscard]] std::vector<Tensor> vsplit(const Tensor& self, std::integral auto sections) {
  return detail::vsplit_in_sections(self, sections);
}
[[nodiscard]] std::vector<Tensor> vsplit(const Tensor& self, const Dims& indices);
[[nodiscard]] std::vector<Tensor> dsplit(const Tensor& self, std::integral auto sections) {
  return detail::dsplit_in_sections(self, sections);
}
[[nodiscard]] std::vector<Tensor> dsplit(const Tensor& self, const Dims& indices);

}  // namespace strata

#pragma GCC visibility pop
