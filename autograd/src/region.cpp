#include <strata/autograd/detail/region.h>
#include <strata/core/detail/element_parts.h>
#include <strata/kernels/complex.h>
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

/// A view of a vector's memory in another dtype.
Tensor view_vector_as(const Tensor& vector, DType dtype) {
  const int64_t ratio = element_size(dtype) / element_size(vector.dtype());
  // Functionalization's copy of a storage may start in the middle of a wider element.
  const Tensor aligned =
      ratio <= 1 || expect(vector.sym_storage_offset() % ratio == 0) ? vector : clone(vector);
  if (!differ_in_parts(vector.dtype(), dtype)) {
    return view(aligned, dtype);
  }
  return is_complex(dtype) ? view_as_complex(view(aligned, {vector.sym_numel() / 2, 2}))
                           : view(view_as_real(aligned), {2 * vector.sym_numel()});
}

}  // namespace

struct Region::Run {
  Region in_base;
  /// Where the view lies, once the run has its dtype.
  Region of_view;
};

Region::Run Region::run() const {
  const TensorSpec run = covering_vector(view_, base_dtype_);
  return {by_strides({{}, {}, base_dtype_, base_offset_}, run),
          by_strides(covering_vector(run, view_.dtype), view_)};
}

SymInt Region::offset_in(const Tensor& whole) const {
  const SymInt shift = whole.sym_storage_offset() - base_offset_;
  // An empty view may lie anywhere, so a shift could take it below zero.
  return shift.word() != 0 && is_known(view_.numel() == 0) ? 0 : view_.offset + shift;
}

Tensor Region::read(const Tensor& whole) const {
  if (changes_dtype()) {
    const auto [in_base, of_view] = run();
    return of_view.read(view_vector_as(in_base.read(whole), view_.dtype));
  }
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
  if (changes_dtype()) {
    const auto [in_base, of_view] = run();
    return of_view.read_copy(reinterpret(in_base.read_copy(whole), view_.dtype));
  }
  static const Op strided_copy = get_op("strata::strided_copy");
  return strided_copy.call({whole, view_.shape, view_.strides, offset_in(whole)})[0].as<Tensor>();
}

Tensor Region::write(const Tensor& whole, const Tensor& part) const {
  if (changes_dtype()) {
    static const Op with_elements = get_op("strata::with_elements");
    const auto [in_base, of_view] = run();
    const Tensor before = in_base.read_copy(whole);
    const Tensor after =
        reinterpret(of_view.write(reinterpret(before, view_.dtype), part), base_dtype_);
    // Autograd does not follow a write to the bits of a number.
    return in_base.write(whole, differ_in_parts(base_dtype_, view_.dtype)
                                    ? after
                                    : with_elements.call({before, after})[0].as<Tensor>());
  }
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
