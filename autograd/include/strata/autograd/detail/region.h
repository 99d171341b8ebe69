#pragma once

#include <strata/autograd/detail/box.h>
#include <strata/dispatch/op.h>

#include <optional>

namespace strata::detail {

/// Where a view lies in its base, as pure calls that read it and replace it. The tape and
/// functionalization both follow a write to a view with one, so no view needs a rule for its
/// inverse.
///
///     view               read                 write
///     x[1]               select(x, 0, 1)      select_scatter(x, part, 0, 1)
///     x.slice(1, 0, 2)   slice(x, 1, 0, 2)    slice_scatter(x, part, 1, 0, 2)
///     x.diagonal()       as_strided(x, ...)   as_strided_scatter(x, part, ...)
///
/// `whole` below stands for the base. For a box it needs only the base's shape. For raw strides it
/// needs the base's strides too, at any offset.
///
/// A view of another dtype, such as `real(z)`, is reached in two steps: to the run of the base's
/// memory that holds it, and from that run in its own dtype.
class Region {
 public:
  /// A box if it can be one. Both specs are of one storage. Records no guard.
  Region(const TensorSpec& base, const TensorSpec& view)
      : Region(base, view, find_box(base, view)) {}

  [[nodiscard]] static Region by_strides(const TensorSpec& base, const TensorSpec& view) {
    return {base, view, std::nullopt};
  }

  [[nodiscard]] bool is_box() const { return box_.has_value(); }
  [[nodiscard]] const Shape& shape() const { return view_.shape; }

  /// A new view of `whole`.
  [[nodiscard]] Tensor read(const Tensor& whole) const;
  /// The same elements in new memory, by raw strides and with no call of a view operator.
  [[nodiscard]] Tensor read_copy(const Tensor& whole) const;

  /// A new tensor: `whole` with `part` in the region.
  [[nodiscard]] Tensor write(const Tensor& whole, const Tensor& part) const;
  /// Whether `write` calls view operators on the way.
  [[nodiscard]] bool writes_through_views() const {
    return box_ && (box_->steps.size() > 1 || box_->is_rearranged());
  }

  // The operators by which a read and a write are known in histories and errors.
  [[nodiscard]] Op read_op() const;
  [[nodiscard]] Op write_op() const;

 private:
  Region(const TensorSpec& base, TensorSpec view, std::optional<Box> box)
      : view_(std::move(view)),
        base_offset_(base.offset),
        base_dtype_(base.dtype),
        box_(std::move(box)) {}

  struct Run;

  [[nodiscard]] bool changes_dtype() const { return view_.dtype != base_dtype_; }
  [[nodiscard]] Run run() const;
  [[nodiscard]] SymInt offset_in(const Tensor& whole) const;

  TensorSpec view_;
  SymInt base_offset_;
  DType base_dtype_;
  std::optional<Box> box_;
};

}  // namespace strata::detail
