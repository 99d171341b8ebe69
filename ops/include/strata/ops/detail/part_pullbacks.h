#pragma once

#include <strata/dispatch/vjp_rule.h>

// Pullbacks of calls that read or replace a part of their first argument. `run` makes a gradient of
// the whole, so a loop over the rows of a matrix would cost the whole for each row. A backward walk
// that owns that gradient updates it in place instead, to the same values.
namespace strata::detail {

/// Of a view that shows no element twice, and saves no tensor.
class ViewPullback : public Pullback {
 public:
  /// The same view, of `shape`, of another tensor. If the strides of that allow none, it is a copy
  /// or undefined.
  [[nodiscard]] virtual Tensor view_of(const Tensor& whole, const Shape& shape) const = 0;
};

/// Of a read by a tensor of positions.
class GatherPullback : public Pullback {
 public:
  /// Adds what `run` would give to `total`. These calls cannot be differentiated.
  virtual void add_to(const Tensor& total, const Tensor& grad) const = 0;
};

/// Of a write, whose first argument gets the result's gradient with the part set to zero.
class OverwritePullback : public Pullback {
 public:
  /// As `run` where the first gradient is needed, which may then be `grad` itself.
  [[nodiscard]] virtual Gradients run_in_place(const Tensor& grad, const Needs& needs) const = 0;
};

/// Whether a few calls on `part` elements cost less than a pass over `whole`.
[[nodiscard]] constexpr bool is_small_part(int64_t part, int64_t whole) {
  return whole >= 4096 && part <= whole / 8;
}

}  // namespace strata::detail
