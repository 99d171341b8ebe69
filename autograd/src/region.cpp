#include <strata/autograd/detail/region.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/views.h>

#include <span>

namespace strata::detail {
namespace {

Tensor take_step(const Tensor& whole, const Box::Step& step) {
  return step.is_select ? select(whole, step.dim, step.start)
                        : slice(whole, step.dim, step.start, step.end, step.step);
}

/// Each step but the last is read, has the later ones written into it, and is written back.
Tensor scatter_steps(const Tensor& whole, std::span<const Box::Step> steps, const Tensor& part) {
  const Box::Step& step = steps.front();
  const Tensor inner =
      steps.size() == 1 ? part : scatter_steps(take_step(whole, step), steps.subspan(1), part);
  return step.is_select ? select_scatter(whole, inner, step.dim, step.start)
                        : slice_scatter(whole, inner, step.dim, step.start, step.end, step.step);
}

/// From the view's shape back to the one that the steps leave.
Tensor undo_rearrangement(Tensor part, const Box& box) {
  if (box.reshaped_from) {
    part = reshape(part, *box.reshaped_from);
  }
  if (!box.new_dims.empty()) {
    part = squeeze(part, box.new_dims);
  }
  if (!box.order.empty()) {
    Dims inverse(box.order.size());
    for (int64_t d = 0; d < std::ssize(inverse); ++d) {
      inverse[box.order[d]] = d;
    }
    part = permute(part, inverse);
  }
  return part;
}

}  // namespace

SymInt Region::offset_in(const Tensor& whole) const {
  const SymInt shift = whole.sym_storage_offset() - base_offset_;
  // An empty view may lie anywhere, so a shift could take it below zero.
  return shift.word() != 0 && is_known(view_.numel() == 0) ? 0 : view_.offset + shift;
}

Tensor Region::read(const Tensor& whole) const {
  if (!box_) {
    return as_strided(whole, view_.shape, view_.strides, offset_in(whole));
  }
  Tensor part = whole;
  for (const Box::Step& step : box_->steps) {
    part = take_step(part, step);
  }
  if (!box_->order.empty()) {
    part = permute(part, box_->order);
  }
  for (const int64_t dim : box_->new_dims) {
    part = unsqueeze(part, dim);
  }
  if (box_->reshaped_from) {
    part = reshape(part, view_.shape);
  }
  return part.is_same(whole) ? alias(whole) : part;
}

Tensor Region::read_copy(const Tensor& whole) const {
  static const Op strided_copy = get_op("strata::strided_copy");
  return strided_copy.call({whole, view_.shape, view_.strides, offset_in(whole)})[0].as<Tensor>();
}

Tensor Region::write(const Tensor& whole, const Tensor& part) const {
  if (!box_) {
    return as_strided_scatter(whole, part, view_.shape, view_.strides, offset_in(whole));
  }
  const Tensor elements = undo_rearrangement(part, *box_);
  return box_->steps.empty() ? copy(whole, elements) : scatter_steps(whole, box_->steps, elements);
}

Op Region::read_op() const {
  static const Op by_strides = get_op("aten::as_strided");
  static const Op by_alias = get_op("aten::alias");
  static const Op by_select = get_op("aten::select.int");
  static const Op by_slice = get_op("aten::slice.Tensor");
  if (!box_ || box_->steps.empty()) {
    return box_ ? by_alias : by_strides;
  }
  return box_->steps.back().is_select ? by_select : by_slice;
}

Op Region::write_op() const {
  static const Op by_strides = get_op("aten::as_strided_scatter");
  static const Op by_copy = get_op("aten::copy");
  static const Op by_select = get_op("aten::select_scatter");
  static const Op by_slice = get_op("aten::slice_scatter");
  if (!box_ || box_->steps.empty()) {
    return box_ ? by_copy : by_strides;
  }
  return box_->steps[0].is_select ? by_select : by_slice;
}

}  // namespace strata::detail
