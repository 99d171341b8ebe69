#include "ir/geometry.h"

#include <strata/core/detail/declared_range.h>

#include <algorithm>
#include <numeric>

namespace strata::planning {
namespace {

/// Dimensions that are adjacent in both of two layouts.
struct SharedAxis {
  SymInt size;
  SymInt from;
  SymInt to;
  /// The last position along it that a view has.
  SymInt reach = 0;
};

SmallVector<SharedAxis, 6> shared_axes(const TensorSpec& from, const TensorSpec& to) {
  SmallVector<SharedAxis, 6> axes;
  for (const int64_t d : stepping_dims(from)) {
    if (!axes.empty() && same(to.strides[d], axes.back().to * axes.back().size)) {
      axes.back().size *= from.shape[d];
    } else {
      axes.push_back({from.shape[d], from.strides[d], to.strides[d]});
    }
  }
  return axes;
}

}  // namespace

int64_t hinted_count(const Shape& shape) {
  int64_t count = 1;
  for (const SymInt size : shape) {
    count *= hint(size);
  }
  return count;
}

bool same(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](SymInt x, SymInt y) { return same(x, y); });
}

bool is_static(const TensorSpec& spec) {
  return std::ranges::none_of(spec.shape, &SymInt::is_symbolic) &&
         std::ranges::none_of(spec.strides, &SymInt::is_symbolic) && !spec.offset.is_symbolic();
}

bool is_empty(const TensorSpec& spec) {
  return std::ranges::count(spec.shape, 0, &SymInt::word) > 0;
}

bool depends_on_data(const Scalar& number) {
  return number.is_symbolic() && std::ranges::any_of(symbols_of(number), [](const Scalar& symbol) {
           return !symbol.is_integer() || !detail::declared_example(symbol.to_sym_int());
         });
}

bool depends_on_data(const TensorSpec& spec) {
  const auto depends = [](SymInt number) { return depends_on_data(Scalar(number)); };
  return std::ranges::any_of(spec.shape, depends) || std::ranges::any_of(spec.strides, depends) ||
         depends(spec.offset);
}

bool lie_alike(const TensorSpec& a, const TensorSpec& b) {
  if (!same(a.shape, b.shape)) {
    return false;
  }
  for (int64_t d = 0; d < a.dim(); ++d) {
    if (a.shape[d].word() != 1 && !same(a.strides[d], b.strides[d])) {
      return false;
    }
  }
  return true;
}

bool coincide(const TensorSpec& a, const TensorSpec& b) {
  return a.dtype == b.dtype && same(a.offset, b.offset) && lie_alike(a, b);
}

Dims stepping_dims(const TensorSpec& spec) {
  SmallVector<std::pair<int64_t, int64_t>, 6> strides;
  for (int64_t d = 0; d < spec.dim(); ++d) {
    if (spec.shape[d].word() != 1 && spec.strides[d].word() != 0) {
      strides.emplace_back(hint(spec.strides[d]), d);
    }
  }
  std::ranges::sort(strides);
  Dims dims;
  for (const auto& [stride, d] : strides) {
    dims.push_back(d);
  }
  return dims;
}

bool is_packed(const TensorSpec& spec) {
  SymInt count = 1;
  for (const int64_t d : stepping_dims(spec)) {
    if (!same(spec.strides[d], count)) {
      return false;
    }
    count *= spec.shape[d];
  }
  return same(count, spec.numel());
}

bool is_row_major(const TensorSpec& spec) { return lie_alike(spec, {spec.shape, spec.dtype}); }

bool covers(const TensorSpec& view, const TensorSpec& whole) {
  return view.offset.word() == 0 && same(view.numel(), whole.numel()) && is_packed(view) &&
         is_packed(whole);
}

TensorSpec ordered_like(const Shape& shape, DType dtype, const TensorSpec& model) {
  Dims order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  const Dims moving = stepping_dims(model);
  const int64_t* next = moving.end();
  for (int64_t& d : order) {
    d = std::ranges::count(moving, d) > 0 ? *--next : d;
  }
  return {shape, dense_strides(shape, order), dtype};
}

TensorSpec channels_last(const Shape& shape, DType dtype) {
  Dims order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return {shape, dense_strides(shape, order), dtype};
}

TensorSpec expanded(const TensorSpec& spec, const Shape& shape) {
  TensorSpec all(shape, Shape(shape.size(), 0), spec.dtype, spec.offset);
  const size_t missing = shape.size() - spec.shape.size();
  for (size_t d = 0; d < spec.shape.size(); ++d) {
    all.strides[missing + d] = spec.shape[d].word() == 1 ? 0 : spec.strides[d];
  }
  return all;
}

TensorSpec transposed(TensorSpec spec, size_t a, size_t b) {
  std::swap(spec.shape[a], spec.shape[b]);
  std::swap(spec.strides[a], spec.strides[b]);
  return spec;
}

std::optional<SymInt> row_stride(const TensorSpec& spec) {
  if (spec.shape[1].word() != 1 && spec.strides[1].word() != 1) {
    return std::nullopt;
  }
  std::optional<SymInt> stride;
  SymInt rows = 1;
  for (int64_t d = spec.dim() - 1; d >= 0; --d) {
    if (d == 1 || spec.shape[d].word() == 1) {
      continue;
    }
    stride = stride.value_or(spec.strides[d]);
    if (!same(spec.strides[d], *stride * rows)) {
      return std::nullopt;
    }
    rows *= spec.shape[d];
  }
  return stride.value_or(0);
}

Framing::Framing(const TensorSpec& whole, const Shape& shape, const Shape& before) : inside(whole) {
  for (size_t d = 0; d < shape.size(); ++d) {
    const SymInt end = before[d] + shape[d];
    for (const auto& [start, size] :
         {std::pair(SymInt(0), before[d]), std::pair(end, whole.shape[d] - end)}) {
      TensorSpec margin = inside;
      margin.shape[d] = size;
      margin.offset += start * whole.strides[d];
      if (!is_empty(margin)) {
        margins.push_back(std::move(margin));
      }
    }
    inside.shape[d] = shape[d];
    inside.offset += before[d] * whole.strides[d];
  }
}

std::optional<TensorSpec> restride(const TensorSpec& view, const TensorSpec& from,
                                   const TensorSpec& to) {
  TensorSpec moved = view;
  SymInt rest = view.offset - from.offset;
  if (lie_alike(from, to) || is_empty(view)) {
    moved.offset = to.offset + (is_empty(view) ? 0 : rest);
    return moved;
  }
  if (!is_packed(from)) {
    return std::nullopt;
  }
  SmallVector<SharedAxis, 6> axes = shared_axes(from, to);
  moved.offset = to.offset;
  for (size_t a = axes.size(); a-- > 0 && rest.word() != 0;) {
    axes[a].reach = rest / axes[a].from;
    rest -= axes[a].reach * axes[a].from;
    moved.offset += axes[a].reach * axes[a].to;
  }
  for (const int64_t d : stepping_dims(view)) {
    const auto is_beyond = [stride = hint(view.strides[d])](const SharedAxis& axis) {
      return hint(axis.from) > stride;
    };
    SharedAxis* const beyond = std::ranges::find_if(axes, is_beyond);
    if (beyond == axes.begin()) {
      return std::nullopt;
    }
    SharedAxis& axis = beyond[-1];
    const SymInt step = view.strides[d] / axis.from;
    if (!same(step * axis.from, view.strides[d])) {
      return std::nullopt;
    }
    axis.reach += step * (view.shape[d] - 1);
    moved.strides[d] = step * axis.to;
  }
  const bool stays_within = std::ranges::all_of(
      axes, [](const SharedAxis& axis) { return is_known(axis.reach < axis.size); });
  return stays_within ? std::optional(moved) : std::nullopt;
}

Tensor stand_in(TensorSpec spec) { return {std::move(spec), Storage::placeholder(INT64_MAX)}; }

Tensor hinted_stand_in(const TensorSpec& spec) {
  TensorSpec plain = spec;
  for (Shape* const numbers : {&plain.shape, &plain.strides}) {
    std::ranges::transform(*numbers, numbers->begin(), hint);
  }
  plain.offset = 0;
  return stand_in(std::move(plain));
}

}  // namespace strata::planning
