#pragma once

#include "functionalize/alias_group.h"

namespace strata {

/// A detached view with the views taken of it. They share their elements with the rest of their
/// group, but not their history: that is empty until a write gives them one of their own.
class DetachedView {
 public:
  /// `base` is that of the detached view within `group`.
  DetachedView(detail::Ref<AliasGroup> group, const TensorSpec& view, ViewBase base,
               bool removes_views);

  [[nodiscard]] bool has_history() const { return static_cast<bool>(own_); }

  /// Whether a view by raw geometry stays among these elements.
  [[nodiscard]] bool holds(const TensorSpec& view) const {
    return root_.spec.is_dense() && lies_within(view, root_.spec);
  }

  [[nodiscard]] Tensor read(const TensorSpec& view, const ViewBase& base);
  void write(const TensorSpec& view, const ViewBase& base, const Tensor& elements, bool recorded);

  // For a detached tensor that came from outside.
  [[nodiscard]] bool is_rooted_in(const Tensor& outside) const {
    return base_.origin.is_same(outside) && identical(root_.spec, outside.spec());
  }
  /// Gives it the history that it has gained. The group has already given it its elements.
  void write_back();

 private:
  [[nodiscard]] Tensor read_detached(const TensorSpec& view, const ViewBase& base) const;
  void catch_up();

  detail::Ref<AliasGroup> group_;
  ViewBase root_;
  ViewBase base_;
  bool removes_views_;
  /// The same elements with their own history, as of the group's `synced_generation_`.
  detail::Ref<AliasGroup> own_;
  uint64_t synced_generation_ = 0;
};

}  // namespace strata
