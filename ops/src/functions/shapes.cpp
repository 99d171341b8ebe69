// The C++ functions of views, and of operators that move elements.
#include <strata/kernels/joining.h>
#include <strata/kernels/rearranging.h>
#include <strata/kernels/view_copies.h>
#include <strata/kernels/views.h>

#include "functions/boxed_call.h"

namespace strata {

std::vector<Tensor> detail::hsplit_in_sections(const Tensor& self, int64_t sections) {
  return call_boxed<"aten::hsplit.int", std::vector<Tensor>>(self, sections);
}
std::vector<Tensor> detail::vsplit_in_sections(const Tensor& self, int64_t sections) {
  return call_boxed<"aten::vsplit.int", std::vector<Tensor>>(self, sections);
}
std::vector<Tensor> detail::dsplit_in_sections(const Tensor& self, int64_t sections) {
  return call_boxed<"aten::dsplit.int", std::vector<Tensor>>(self, sections);
}
Tensor hstack(const std::vector<Tensor>& tensors) { return call_boxed<"aten::hstack">(tensors); }
Tensor vstack(const std::vector<Tensor>& tensors) { return call_boxed<"aten::vstack">(tensors); }
Tensor dstack(const std::vector<Tensor>& tensors) { return call_boxed<"aten::dstack">(tensors); }
Tensor column_stack(const std::vector<Tensor>& tensors) {
  return call_boxed<"aten::column_stack">(tensors);
}
Tensor block_diag(const std::vector<Tensor>& tensors) {
  return call_boxed<"aten::block_diag">(tensors);
}
Tensor cartesian_prod(const std::vector<Tensor>& tensors) {
  return call_boxed<"aten::cartesian_prod">(tensors);
}
Tensor pad_sequence(const std::vector<Tensor>& sequences, bool batch_first, double padding_value,
                    std::string_view padding_side) {
  return call_boxed<"aten::pad_sequence">(sequences, batch_first, padding_value, padding_side);
}
Tensor tile(const Tensor& self, const Shape& dims) { return call_boxed<"aten::tile">(self, dims); }
std::vector<Tensor> hsplit(const Tensor& self, const Dims& indices) {
  return call_boxed<"aten::hsplit.array", std::vector<Tensor>>(self, indices);
}
std::vector<Tensor> vsplit(const Tensor& self, const Dims& indices) {
  return call_boxed<"aten::vsplit.array", std::vector<Tensor>>(self, indices);
}
std::vector<Tensor> dsplit(const Tensor& self, const Dims& indices) {
  return call_boxed<"aten::dsplit.array", std::vector<Tensor>>(self, indices);
}
Tensor reshape_as(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::reshape_as">(self, other);
}
Tensor ravel(const Tensor& self) { return call_boxed<"aten::ravel">(self); }
Tensor broadcast_to(const Tensor& self, const Shape& size) {
  return call_boxed<"aten::broadcast_to">(self, size);
}
std::vector<Tensor> broadcast_tensors(const std::vector<Tensor>& tensors) {
  return call_boxed<"aten::broadcast_tensors", std::vector<Tensor>>(tensors);
}
Tensor mT(const Tensor& self) { return call_boxed<"aten::mT">(self); }
Tensor numpy_T(const Tensor& self) { return call_boxed<"aten::numpy_T">(self); }
Tensor atleast_1d(const Tensor& self) { return call_boxed<"aten::atleast_1d">(self); }
std::vector<Tensor> atleast_1d(const std::vector<Tensor>& tensors) {
  return call_boxed<"aten::atleast_1d.Sequence", std::vector<Tensor>>(tensors);
}
Tensor atleast_2d(const Tensor& self) { return call_boxed<"aten::atleast_2d">(self); }
std::vector<Tensor> atleast_2d(const std::vector<Tensor>& tensors) {
  return call_boxed<"aten::atleast_2d.Sequence", std::vector<Tensor>>(tensors);
}
Tensor atleast_3d(const Tensor& self) { return call_boxed<"aten::atleast_3d">(self); }
std::vector<Tensor> atleast_3d(const std::vector<Tensor>& tensors) {
  return call_boxed<"aten::atleast_3d.Sequence", std::vector<Tensor>>(tensors);
}
Tensor squeeze_(const Tensor& self) { return call_boxed<"aten::squeeze_">(self); }
Tensor alias_copy(const Tensor& self) { return call_boxed<"aten::alias_copy">(self); }
Tensor detach_copy(const Tensor& self) { return call_boxed<"aten::detach_copy">(self); }
Tensor view_copy(const Tensor& self, const Shape& size) {
  return call_boxed<"aten::view_copy">(self, size);
}
Tensor expand_copy(const Tensor& self, const Shape& size, bool implicit) {
  return call_boxed<"aten::expand_copy">(self, size, implicit);
}
Tensor permute_copy(const Tensor& self, const Dims& dims) {
  return call_boxed<"aten::permute_copy">(self, dims);
}
Tensor transpose_copy(const Tensor& self, int64_t dim0, int64_t dim1) {
  return call_boxed<"aten::transpose_copy.int">(self, dim0, dim1);
}
Tensor t_copy(const Tensor& self) { return call_boxed<"aten::t_copy">(self); }
Tensor squeeze_copy(const Tensor& self) { return call_boxed<"aten::squeeze_copy">(self); }
Tensor squeeze_copy(const Tensor& self, int64_t dim) {
  return call_boxed<"aten::squeeze_copy.dim">(self, dim);
}
Tensor squeeze_copy(const Tensor& self, const Dims& dim) {
  return call_boxed<"aten::squeeze_copy.dims">(self, dim);
}
Tensor unsqueeze_copy(const Tensor& self, int64_t dim) {
  return call_boxed<"aten::unsqueeze_copy">(self, dim);
}
Tensor select_copy(const Tensor& self, int64_t dim, SymInt index) {
  return call_boxed<"aten::select_copy.int">(self, dim, index);
}
Tensor slice_copy(const Tensor& self, int64_t dim, std::optional<SymInt> start,
                  std::optional<SymInt> end, SymInt step) {
  return call_boxed<"aten::slice_copy.Tensor">(self, dim, start, end, step);
}
Tensor narrow_copy(const Tensor& self, int64_t dim, SymInt start, SymInt length) {
  return call_boxed<"aten::narrow_copy">(self, dim, start, length);
}
Tensor diagonal_copy(const Tensor& self, int64_t offset, int64_t dim1, int64_t dim2) {
  return call_boxed<"aten::diagonal_copy">(self, offset, dim1, dim2);
}
Tensor unfold_copy(const Tensor& self, int64_t dimension, int64_t size, int64_t step) {
  return call_boxed<"aten::unfold_copy">(self, dimension, size, step);
}
Tensor as_strided_copy(const Tensor& self, const Shape& size, const Shape& stride,
                       std::optional<SymInt> storage_offset) {
  return call_boxed<"aten::as_strided_copy">(self, size, stride, storage_offset);
}
std::vector<Tensor> split_copy(const Tensor& self, SymInt split_size, int64_t dim) {
  return call_boxed<"aten::split_copy.Tensor", std::vector<Tensor>>(self, split_size, dim);
}
std::vector<Tensor> split_with_sizes_copy(const Tensor& self, const Shape& split_sizes,
                                          int64_t dim) {
  return call_boxed<"aten::split_with_sizes_copy", std::vector<Tensor>>(self, split_sizes, dim);
}
std::vector<Tensor> unbind_copy(const Tensor& self, int64_t dim) {
  return call_boxed<"aten::unbind_copy.int", std::vector<Tensor>>(self, dim);
}
Tensor fliplr(const Tensor& self) { return call_boxed<"aten::fliplr">(self); }
Tensor flipud(const Tensor& self) { return call_boxed<"aten::flipud">(self); }
Tensor rot90(const Tensor& self, int64_t k, const Dims& dims) {
  return call_boxed<"aten::rot90">(self, k, dims);
}
Tensor channel_shuffle(const Tensor& self, SymInt groups) {
  return call_boxed<"aten::channel_shuffle">(self, groups);
}
Tensor diag(const Tensor& self, int64_t diagonal) {
  return call_boxed<"aten::diag">(self, diagonal);
}
Tensor diagflat(const Tensor& self, int64_t offset) {
  return call_boxed<"aten::diagflat">(self, offset);
}
Tensor fill_diagonal_(const Tensor& self, const Scalar& fill_value, bool wrap) {
  return call_boxed<"aten::fill_diagonal_">(self, fill_value, wrap);
}

}  // namespace strata
