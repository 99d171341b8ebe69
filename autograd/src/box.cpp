#include <strata/autograd/detail/box.h>
#include <strata/core/shape_env.h>

#include <algorithm>

namespace strata::detail {
namespace {

constexpr int64_t no_dim = -1;

/// What a view takes of one dimension of its base.
struct Axis {
  SymInt start;
  int64_t step = 1;
  /// The view's dimension that runs along it, if any.
  int64_t view_dim = no_dim;
};

using Axes = SmallVector<Axis, 6>;

bool is_one(SymInt size) { return is_known(size == 1); }

/// The dimensions that are longer than 1, from the outermost in. Nothing unless each steps past all
/// those inside it, which gives every element one index.
std::optional<Dims> nested_dims(const TensorSpec& base) {
  Dims left;
  for (int64_t d = 0; d < base.dim(); ++d) {
    if (!is_one(base.shape[d])) {
      left.push_back(d);
    }
  }
  Dims nested;
  for (SymInt reach = 1; !left.empty();) {
    int64_t* inner = nullptr;
    for (int64_t& d : left) {
      if (is_known(base.strides[d] >= reach) &&
          (inner == nullptr || is_known(base.strides[d] == reach) ||
           is_known(base.strides[d] <= base.strides[*inner]))) {
        inner = &d;
      }
    }
    if (inner == nullptr) {
      return std::nullopt;
    }
    reach = base.strides[*inner] * sym_max(base.shape[*inner], 1);
    nested.insert(nested.begin(), *inner);
    left.erase(inner);
  }
  return nested;
}

/// The index along a dimension of an element at `distance`. A symbolic quotient may not simplify,
/// as an empty slice further in can start one past its end. The example's index then stands in,
/// counted from either end, if it leaves at most one stride to the dimensions further in.
SymInt index_at(SymInt distance, SymInt stride, SymInt size) {
  const SymInt quotient = distance / stride;
  const std::optional<Scalar> example =
      quotient.is_symbolic() ? example_of(quotient) : std::nullopt;
  const std::optional<Scalar> example_size = example ? example_of(size) : std::nullopt;
  if (example_size) {
    const SymInt from_start = example->to_sym_int();
    for (const SymInt index : {from_start, size - (example_size->to_sym_int() - from_start)}) {
      if (const SymInt rest = distance - (index * stride);
          is_known(rest >= 0) && is_known(rest <= stride)) {
        return index;
      }
    }
  }
  return quotient;
}

/// Splits the distance between the two first elements into an index for each dimension.
bool find_starts(const TensorSpec& base, const Dims& nested, SymInt distance, Axes& axes) {
  for (const int64_t d : nested) {
    if (!is_known(distance == 0) && is_known(base.strides[d] > 0)) {
      axes[d].start = index_at(distance, base.strides[d], base.shape[d]);
      distance -= axes[d].start * base.strides[d];
    }
  }
  return is_known(distance == 0);
}

/// `stride` as a whole number of `unit`s, or 0.
int64_t multiple_of(SymInt stride, SymInt unit) {
  if (is_known(stride == unit)) {
    return 1;
  }
  const int64_t count = is_known(unit > 0) ? (stride / unit).known().value_or(0) : 0;
  return count > 0 && is_known(stride == count * unit) ? count : 0;
}

/// Gives each dimension of `view` that is longer than 1 the outermost axis that it steps along.
bool match_long_dims(const TensorSpec& base, const Dims& nested, const TensorSpec& view,
                     Axes& axes) {
  for (int64_t v = 0; v < view.dim(); ++v) {
    if (is_one(view.shape[v])) {
      continue;
    }
    const auto* const found = std::ranges::find_if(
        nested, [&](int64_t d) { return multiple_of(view.strides[v], base.strides[d]) > 0; });
    if (found == nested.end() || axes[*found].view_dim != no_dim) {
      return false;
    }
    axes[*found].view_dim = v;
    axes[*found].step = multiple_of(view.strides[v], base.strides[*found]);
  }
  return true;
}

/// A dimension of size 1 could be any free axis, or none. It takes one that is in order and looks
/// like it, so that `slice(x, 0, 1, 2)` does not turn into a `select` and an `unsqueeze`. Gives the
/// dimensions that find none.
Dims match_short_dims(const TensorSpec& base, const TensorSpec& view, Axes& axes) {
  Dims unmatched;
  int64_t next = 0;
  for (int64_t v = 0; v < view.dim(); ++v) {
    if (!is_one(view.shape[v])) {
      next = std::ranges::find(axes, v, &Axis::view_dim) - axes.begin() + 1;
      continue;
    }
    int64_t chosen = no_dim;
    for (int64_t d = next; d < base.dim() && axes[d].view_dim == no_dim; ++d) {
      if (chosen == no_dim &&
          (is_one(base.shape[d]) || is_known(base.strides[d] == view.strides[v]))) {
        chosen = d;
      }
    }
    if (chosen == no_dim) {
      unmatched.push_back(v);
    } else {
      axes[chosen].view_dim = v;
      next = chosen + 1;
    }
  }
  return unmatched;
}

/// Whether `slice` takes `bound` as it is, rather than count it from the end or clamp it.
bool is_plain_bound(SymInt bound, SymInt size) {
  return is_known(sym_min(bound, 0) == 0) && is_known(sym_min(sym_max(bound, 0), size) == bound);
}

/// The range of `length` elements along `axis`, if that lies within `size`.
std::optional<Box::Step> slice_step(int64_t dim, const Axis& axis, SymInt length, SymInt size) {
  const auto has_length = [&](SymInt end) {
    return is_known(((sym_max(end - axis.start, 0) - 1) / axis.step) + 1 == length);
  };
  if (!is_plain_bound(axis.start, size)) {
    return std::nullopt;
  }
  Box::Step step{.dim = dim, .start = axis.start, .end = {}, .step = axis.step};
  if (has_length(size)) {
    return step;
  }
  step.end = axis.start + ((length - 1) * axis.step) + 1;
  return is_plain_bound(*step.end, size) && has_length(*step.end) ? std::optional(step)
                                                                  : std::nullopt;
}

/// A box in which each long dimension of `view` is one of `base`.
std::optional<Box> box_by_dims(const TensorSpec& base, const Dims& nested, const TensorSpec& view) {
  Axes axes(base.shape.size());
  if (!find_starts(base, nested, view.offset - base.offset, axes) ||
      !match_long_dims(base, nested, view, axes)) {
    return std::nullopt;
  }
  Box box;
  box.new_dims = match_short_dims(base, view, axes);
  Dims kept;
  for (int64_t d = 0; d < base.dim(); ++d) {
    const Axis& axis = axes[d];
    const auto dim = std::ssize(kept);
    if (axis.view_dim == no_dim) {
      if (!is_known(axis.start >= 0) || !is_known(axis.start < base.shape[d])) {
        return std::nullopt;
      }
      box.steps.push_back({.dim = dim, .is_select = true, .start = axis.start, .end = {}});
      continue;
    }
    kept.push_back(axis.view_dim);
    const SymInt length = view.shape[axis.view_dim];
    if (axis.step == 1 && is_known(axis.start == 0) && is_known(length == base.shape[d])) {
      continue;
    }
    const std::optional<Box::Step> step = slice_step(dim, axis, length, base.shape[d]);
    if (!step) {
      return std::nullopt;
    }
    box.steps.push_back(*step);
  }
  if (!std::ranges::is_sorted(kept)) {
    for (int64_t d = 0; d < std::ssize(kept); ++d) {
      box.order.push_back(d);
    }
    std::ranges::sort(box.order, {}, [&](int64_t d) { return kept[d]; });
  }
  return box;
}

/// For plain sizes only, since `reshape` may record guards on symbolic ones.
bool is_fixed_and_contiguous(const TensorSpec& spec) {
  return std::ranges::none_of(spec.shape, &SymInt::is_symbolic) &&
         std::ranges::none_of(spec.strides, &SymInt::is_symbolic) && spec.is_contiguous();
}

/// A box for a contiguous `view` in another shape: a run along one dimension, or the whole base.
std::optional<Box> box_by_reshape(const TensorSpec& base, const Dims& nested,
                                  const TensorSpec& view) {
  if (!is_fixed_and_contiguous(view)) {
    return std::nullopt;
  }
  const bool is_whole = is_fixed_and_contiguous(base) && is_known(view.offset == base.offset) &&
                        is_known(view.numel() == base.numel());
  const TensorSpec before =
      is_whole ? base : TensorSpec({view.numel()}, {1}, view.dtype, view.offset);
  std::optional<Box> box = box_by_dims(base, nested, before);
  if (box) {
    box->reshaped_from = before.shape;
  }
  return box;
}

}  // namespace

std::optional<Box> find_box(const TensorSpec& base, const TensorSpec& view) {
  if (base.dtype != view.dtype || base.is_number || is_known(base.numel() == 0) ||
      is_known(view.numel() == 0)) {
    return std::nullopt;
  }
  const std::optional<Dims> nested = nested_dims(base);
  if (!nested) {
    return std::nullopt;
  }
  std::optional<Box> box = box_by_dims(base, *nested, view);
  return box ? box : box_by_reshape(base, *nested, view);
}

}  // namespace strata::detail
