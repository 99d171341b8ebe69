#include "functionalize/detachment.h"

#include <strata/autograd/grad_mode.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/views.h>

namespace strata {

Detachment::Detachment(detail::Ref<AliasGroup> group, const TensorSpec& view, Anchor anchor,
                       bool removes_views)
    : group_(std::move(group)),
      root_{view, {}},
      anchor_(std::move(anchor)),
      removes_views_(removes_views) {}

Tensor Detachment::read_detached(const TensorSpec& view, const Anchor& anchor) const {
  const Tensor elements = group_->read(view, anchor);
  const NoGradScope no_grad;
  return removes_views_ ? clone(elements) : detach(elements);
}

void Detachment::catch_up() {
  if (std::exchange(synced_generation_, group_->generation()) != group_->generation()) {
    own_->write(root_.spec, root_, read_detached(root_.spec, anchor_), false);
  }
}

Tensor Detachment::read(const TensorSpec& view, const Anchor& anchor) {
  if (!own_) {
    return read_detached(view, anchor);
  }
  catch_up();
  return own_->read(view, root_);
}

void Detachment::write(const TensorSpec& view, const Anchor& anchor, const Tensor& elements,
                       bool recorded) {
  if (!own_ && recorded && elements.requires_grad()) {
    own_ = detail::make_ref<AliasGroup>(
        at_true_offset(read_detached(root_.spec, anchor_), root_.spec), false, removes_views_);
    own_->prepare_write(root_, false);
    synced_generation_ = group_->generation();
  }
  if (own_) {
    catch_up();
    own_->write(view, root_, elements, recorded);
  }
  group_->write(view, anchor, elements, false);
  synced_generation_ = group_->generation();
}

void Detachment::write_back() {
  if (own_) {
    const GradScope recorded(true);
    copy_(view_as_geometry(anchor_.origin, root_.spec), read(root_.spec, anchor_));
  }
}

}  // namespace strata
