#include "record_region.h"

#include <strata/autograd/detail/region.h>
#include <strata/core/detail/element_parts.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/views.h>
#include <strata/ops/detail/part_pullbacks.h>

#include <optional>

#include "history.h"
#include "record.h"

namespace strata::autograd {
namespace {

using detail::Region;

Tensor zeros_beside(const Tensor& grad, const Shape& shape) {
  return expand(zeros({}, {grad.dtype(), grad.device()}), shape);
}

/// Moves the gradient of `part` out of `grad`. Nothing unless it is a small view of that.
std::optional<Gradients> cut_out(const Tensor& grad, const Tensor& part, const Needs& needs) {
  if (!part.shares_storage(grad) || !detail::is_small_part(part.numel(), grad.numel())) {
    return std::nullopt;
  }
  const Tensor of_part = needs[1] ? clone(part) : Tensor();
  part.zero_();
  return Gradients{grad, of_part};
}

class BoxReadPullback final : public detail::ViewPullback {
 public:
  BoxReadPullback(Region box, Shape whole) : box_(std::move(box)), whole_(std::move(whole)) {}

  [[nodiscard]] Gradients run(std::span<const Tensor> grads,
                              const Needs& /*needs*/) const override {
    return {box_.write(zeros_beside(grads[0], whole_), grads[0])};
  }

  [[nodiscard]] Tensor view_of(const Tensor& whole, const Shape& /*shape*/) const override {
    return box_.read(whole);
  }

 private:
  Region box_;
  Shape whole_;
};

class BoxWritePullback final : public detail::OverwritePullback {
 public:
  explicit BoxWritePullback(Region box) : box_(std::move(box)) {}

  [[nodiscard]] Gradients run(std::span<const Tensor> grads, const Needs& needs) const override {
    const Tensor& grad = grads[0];
    return {needs[0] ? box_.write(grad, zeros_beside(grad, box_.shape())) : Tensor(),
            needs[1] ? box_.read(grad) : Tensor()};
  }

  [[nodiscard]] Gradients run_in_place(const Tensor& grad, const Needs& needs) const override {
    std::optional<Gradients> cut = cut_out(grad, box_.read(grad), needs);
    return cut ? std::move(*cut) : run({&grad, 1}, needs);
  }

 private:
  Region box_;
};

/// A gradient has a layout of its own, so raw strides cannot be applied to it as a box can: the
/// operator's rule goes through the storage. Only one with the base's strides is updated in place.
template <class Base>
class StridedPullback : public Base {
 public:
  StridedPullback(std::unique_ptr<Pullback> by_rule, Region region, Shape strides)
      : by_rule_(std::move(by_rule)), region_(std::move(region)), strides_(std::move(strides)) {}

  [[nodiscard]] Gradients run(std::span<const Tensor> grads, const Needs& needs) const override {
    return by_rule_->run(grads, needs);
  }

 protected:
  [[nodiscard]] Tensor part_of(const Tensor& whole) const {
    return identical(whole.sym_strides(), strides_) ? region_.read(whole) : Tensor();
  }

 private:
  std::unique_ptr<Pullback> by_rule_;
  Region region_;
  Shape strides_;
};

struct StridedReadPullback final : StridedPullback<detail::ViewPullback> {
  using StridedPullback::StridedPullback;

  [[nodiscard]] Tensor view_of(const Tensor& whole, const Shape& /*shape*/) const override {
    return part_of(whole);
  }
};

struct StridedWritePullback final : StridedPullback<detail::OverwritePullback> {
  using StridedPullback::StridedPullback;

  [[nodiscard]] Gradients run_in_place(const Tensor& grad, const Needs& needs) const override {
    std::optional<Gradients> cut = cut_out(grad, part_of(grad), needs);
    return cut ? std::move(*cut) : run({&grad, 1}, needs);
  }
};

/// Whether each element of `view` is another of `base`.
bool is_plain_part(const Tensor& view, const Tensor& base) {
  const TensorSpec& inner = view.spec();
  const TensorSpec& outer = base.spec();
  return base.has_data() && inner.dtype == outer.dtype && outer.is_dense() &&
         !inner.may_self_overlap() && is_known(inner.offset >= outer.offset) &&
         is_known(inner.extent() <= outer.extent());
}

/// A node for `op(base, others..., geometry of view)`.
template <class InPlace, class... Others>
Edge record_by_strides(const Op& op, const Region& region, const Tensor& view, const Tensor& result,
                       const Tensor& base, const Others&... others) {
  const auto rule = [&](VjpContext& context, Arguments args) -> std::unique_ptr<Pullback> {
    const detail::TableGuard guard;
    std::unique_ptr<Pullback> by_rule = (*guard.load(op.record()).vjp)(context, args);
    if (!is_plain_part(view, base)) {
      return by_rule;
    }
    return std::make_unique<InPlace>(std::move(by_rule), region, base.sym_strides());
  };
  const TensorSpec& spec = view.spec();
  return Recording(op, detail::borrow_all(base, others..., spec.shape, spec.strides, spec.offset),
                   rule)
      .add_output(result);
}

/// The parts of a complex tensor, with no history yet.
Tensor parts_of(const Tensor& whole) { return whole.make_view(detail::as_real(whole.spec())); }

Tensor recorded_parts_of(const Tensor& whole) {
  static const Op op = get_op("aten::view_as_real");
  Tensor parts = parts_of(whole);
  set_edge(parts, Recording(op, detail::borrow_all(whole)).add_output(parts));
  return parts;
}

/// The history of `whole`, given that of its parts.
Edge record_from_parts(const Tensor& whole, const Tensor& parts, Edge of_parts) {
  static const Op op = get_op("aten::view_as_complex");
  set_edge(parts, std::move(of_parts));
  return Recording(op, detail::borrow_all(parts)).add_output(whole);
}

}  // namespace

// Where just one of two tensors is complex, the region is that of its parts.

Edge record_as_view(const Tensor& view, const Tensor& source) {
  if (detail::differ_in_parts(view.dtype(), source.dtype())) {
    if (is_complex(source.dtype())) {
      return record_as_view(view, recorded_parts_of(source));
    }
    const Tensor parts = parts_of(view);
    return record_from_parts(view, parts, record_as_view(parts, source));
  }
  const Region region(source.spec(), view.spec());
  if (!region.is_box()) {
    return record_by_strides<StridedReadPullback>(region.read_op(), region, view, view, source);
  }
  const auto rule = [&](VjpContext& /*context*/, Arguments /*args*/) {
    return std::make_unique<BoxReadPullback>(region, source.sym_sizes());
  };
  return Recording(region.read_op(), detail::borrow_all(source), rule).add_output(view);
}

Edge record_as_scatter(const Tensor& base, const Tensor& part) {
  if (detail::differ_in_parts(base.dtype(), part.dtype())) {
    if (is_complex(part.dtype())) {
      return record_as_scatter(base, recorded_parts_of(part));
    }
    const Tensor parts = recorded_parts_of(base);
    return record_from_parts(base, parts, record_as_scatter(parts, part));
  }
  const Region region(base.spec(), part.spec());
  if (!region.is_box()) {
    return record_by_strides<StridedWritePullback>(region.write_op(), region, part, base, base,
                                                   part);
  }
  const auto rule = [&](VjpContext& /*context*/, Arguments /*args*/) {
    return std::make_unique<BoxWritePullback>(region);
  };
  return Recording(region.write_op(), detail::borrow_all(base, part), rule).add_output(base);
}

}  // namespace strata::autograd
