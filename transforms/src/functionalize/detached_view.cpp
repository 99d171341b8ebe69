#include "functionalize/detached_view.h"

#include <strata/autograd/grad_mode.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/views.h>

namespace strata {

DetachedView::DetachedView(detail::Ref<AliasGroup> group, const TensorSpec& view, ViewBase base,
                           bool removes_views)
    : group_(std::move(group)),
      root_{view, {}},
      base_(std::move(base)),
      removes_views_(removes_views) {}

Tensor DetachedView::read_detached(const TensorSpec& view, const ViewBase& base) const {
  const Tensor elements = group_->read(view, base);
  const NoGradScope no_grad;
  return removes_views_ ? clone(elements) : detach(elements);
}

void DetachedView::catch_up() {
  if (std::exchange(synced_generation_, group_->generation()) != group_->generation()) {
    own_->write(root_.spec, root_, read_detached(root_.spec, base_), false);
  }
}

Tensor DetachedView::read(const TensorSpec& view, const ViewBase& base) {
  if (!own_) {
    return read_detached(view, base);
  }
  catch_up();
  return own_->read(view, root_);
}

void DetachedView::write(const TensorSpec& view, const ViewBase& base, const Tensor& elements,
                         bool recorded) {
  if (!own_ && recorded && detail::tracks_grad(elements)) {
    own_ = detail::make_ref<AliasGroup>(
        at_true_offset(read_detached(root_.spec, base_), root_.spec), false, removes_views_);
    own_->prepare_write(root_, false);
    synced_generation_ = group_->generation();
  }
  if (own_) {
    catch_up();
    own_->write(view, root_, elements, recorded);
  }
  group_->write(view, base, elements, false);
  synced_generation_ = group_->generation();
}

void DetachedView::write_back() {
  if (own_) {
    const GradScope recorded(true);
    copy_(view_as_geometry(base_.origin, root_.spec), read(root_.spec, base_));
  }
}

}  // namespace strata
