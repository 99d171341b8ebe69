#include "record_region.h"

#include <strata/autograd/detail/region.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/views.h>

#include "record.h"

namespace strata::autograd {
namespace {

using detail::Region;

Tensor zeros_beside(const Tensor& grad, const Shape& shape) {
  return expand(zeros({}, {grad.dtype(), grad.device()}), shape);
}

class BoxReadPullback final : public Pullback {
 public:
  BoxReadPullback(Region box, Shape whole) : box_(std::move(box)), whole_(std::move(whole)) {}

  [[nodiscard]] Gradients run(std::span<const Tensor> grads,
                              const Needs& /*needs*/) const override {
    return {box_.write(zeros_beside(grads[0], whole_), grads[0])};
  }

 private:
  Region box_;
  Shape whole_;
};

class BoxWritePullback final : public Pullback {
 public:
  explicit BoxWritePullback(Region box) : box_(std::move(box)) {}

  [[nodiscard]] Gradients run(std::span<const Tensor> grads, const Needs& needs) const override {
    const Tensor& grad = grads[0];
    return {needs[0] ? box_.write(grad, zeros_beside(grad, box_.shape())) : Tensor(),
            needs[1] ? box_.read(grad) : Tensor()};
  }

 private:
  Region box_;
};

/// A node for `op(leading..., geometry of view)`. A gradient has a layout of its own, so raw
/// strides cannot be applied to it as a box can: the operator's rule goes through the storage.
template <class... Leading>
Edge record_by_strides(const Op& op, const Tensor& view, const Tensor& result,
                       const Leading&... leading) {
  const TensorSpec& spec = view.spec();
  Recording recording(op, detail::borrow_all(leading..., spec.shape, spec.strides, spec.offset));
  return recording.add_output(result);
}

}  // namespace

Edge record_as_view(const Tensor& view, const Tensor& source) {
  const Region region(source.spec(), view.spec());
  if (!region.is_box()) {
    return record_by_strides(region.read_op(), view, view, source);
  }
  const auto rule = [&](VjpContext& /*context*/, Arguments /*args*/) {
    return std::make_unique<BoxReadPullback>(region, source.sym_sizes());
  };
  return Recording(region.read_op(), detail::borrow_all(source), rule).add_output(view);
}

Edge record_as_scatter(const Tensor& base, const Tensor& part) {
  const Region region(base.spec(), part.spec());
  if (!region.is_box()) {
    return record_by_strides(region.write_op(), part, base, base, part);
  }
  const auto rule = [&](VjpContext& /*context*/, Arguments /*args*/) {
    return std::make_unique<BoxWritePullback>(region);
  };
  return Recording(region.write_op(), detail::borrow_all(base, part), rule).add_output(base);
}

}  // namespace strata::autograd
