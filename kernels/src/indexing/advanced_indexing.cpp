#include "indexing/advanced_indexing.h"

#include <strata/core/detail/unexpanded.h>
#include <strata/kernels/parallel.h>
#include <strata/kernels/pointwise.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <utility>

#include "indexing/nonzero.h"
#include "support/elementwise.h"
#include "support/geometry.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

// The operands of a loop over a selection. `self` moves along the dimensions that are kept, and
// the table of offsets along those of the indices. The first has no memory: it keeps the axes in
// order.
enum Stream : uint8_t { row_major, of_self, of_table, of_other };

/// Turns integer positions along `dim` into distances in bytes. `resolve` is given those that are
/// negative or too large, and returns the position to use or throws.
template <class Resolve>
Tensor offsets_along(const Tensor& self, int64_t dim, const Tensor& index, const Resolve& resolve) {
  const Tensor positions = staged_contiguous<int64_t>(index);
  Tensor offsets = Tensor::allocate({index.sym_sizes(), DType::int64});
  const auto convert = [&](int64_t begin, int64_t end) {
    const int64_t size = self.size(dim);
    const int64_t stride = self.stride(dim) * element_size(self.dtype());
    const int64_t* const from = positions.borrowed_data<int64_t>();
    auto* const to = offsets.borrowed_data<int64_t>();
    for (int64_t i = begin; i < end; ++i) {
      to[i] = (from[i] >= 0 && from[i] < size ? from[i] : resolve(from[i])) * stride;
    }
  };
  parallel_for(positions.numel(), elementwise_grain, convert);
  return offsets;
}

[[noreturn]] void refuse_position(std::string_view name, int64_t position, const Tensor& self,
                                  int64_t dim) {
  throw IndexError("argument '{}' holds {}, but dim {} of shape {} has size {}", name, position,
                   dim, self.sym_sizes(), self.size(dim));
}

Tensor position_offsets(const Tensor& self, const Tensor& index, Selection::Index where,
                        bool is_checked) {
  return offsets_along(self, where.dim, index, [&, size = self.size(where.dim)](int64_t position) {
    const bool counts_from_end = position < 0 && position >= -size;
    if (!counts_from_end && is_checked) {
      refuse_position(fmt::format("indices[{}]", where.entry), position, self, where.dim);
    }
    return counts_from_end ? position + size : 0;
  });
}

Tensor mask_offsets(const Tensor& self, const Tensor& mask, int64_t first_dim) {
  Dims strides;
  for (int64_t d = 0; d < mask.dim(); ++d) {
    strides.push_back(self.stride(first_dim + d) * element_size(self.dtype()));
  }
  return nonzero_offsets(mask, strides);
}

Tensor all_offsets(const Tensor& self, const std::vector<Tensor>& indices,
                   const Selection& selection) {
  SmallVector<Tensor, 4> parts;
  Shape broadcast;
  for (const auto [entry, dim] : selection.indices) {
    const Tensor& index = indices[entry];
    parts.push_back(is_mask(index.dtype()) ? mask_offsets(self, index, dim) : index);
    broadcast = broadcast_positions(broadcast, parts.back().sym_sizes(), entry);
  }
  if (numel(broadcast) == 0) {
    return Tensor::allocate({broadcast, DType::int64});
  }
  // As in ATen, positions that select no element are not checked, unless none could be right.
  const bool selects_elements = numel(selection.kept_sizes).guard() != 0;
  Tensor total;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Selection::Index where = selection.indices[i];
    const Tensor part = is_mask(indices[where.entry].dtype())
                            ? parts[i]
                            : position_offsets(self, parts[i], where,
                                               selects_elements || self.size(where.dim) == 0);
    total = total.defined() ? total + part : part;
  }
  return total;
}

// What a loop does with a selected element and its counterpart, and with adjacent runs of both.

struct Read {
  template <class T>
  static void one(const T* selected, T* other) {
    std::memcpy(other, selected, sizeof(T));
  }
  template <class T>
  static void run(const T* selected, T* other, int64_t count) {
    std::memcpy(other, selected, static_cast<size_t>(count) * sizeof(T));
  }
};

struct Write {
  template <class T>
  static void one(T* selected, const T* other) {
    Read::one(other, selected);
  }
  template <class T>
  static void run(T* selected, const T* other, int64_t count) {
    Read::run(other, selected, count);
  }
};

template <Combine How>
struct Join {
  template <class T>
  static void one(T* selected, const T* other) {
    if constexpr (How == Combine::add) {
      *selected = static_cast<T>(*selected + *other);
    } else if constexpr (How == Combine::multiply) {
      *selected *= *other;
    } else {
      const bool wins = How == Combine::max ? *other > *selected : *other < *selected;
      *selected = wins || std::isnan(*other) ? *other : *selected;
    }
  }
  template <class T>
  static void run(T* selected, const T* other, int64_t count) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      one(selected + i, other + i);
    }
  }
};

/// Where each operand stands.
struct Cursor {
  [[nodiscard]] Cursor moved(const Offsets& by, int64_t times = 1) const {
    return {self + (by[of_self] * times), table + (by[of_table] * times),
            other + (by[of_other] * times)};
  }
  [[nodiscard]] std::byte* selected() const {
    return self + *reinterpret_cast<const int64_t*>(table);
  }

  std::byte* self;
  const std::byte* table;
  std::byte* other;
};

/// Walks the two innermost axes. They are copies, so that no store can be thought to change them.
template <class Action, class T>
void walk_plane(Cursor row, Axis inner, Axis outer) {
  constexpr auto size = static_cast<int64_t>(sizeof(T));
  const bool has_runs = inner.size >= 8 && inner.strides[of_table] == 0 &&
                        inner.strides[of_self] == size && inner.strides[of_other] == size;
  for (int64_t r = 0; r < outer.size; ++r, row = row.moved(outer.strides)) {
    if (has_runs) {
      Action::run(reinterpret_cast<T*>(row.selected()), reinterpret_cast<T*>(row.other),
                  inner.size);
      continue;
    }
    Cursor at = row;
    for (int64_t i = 0; i < inner.size; ++i, at = at.moved(inner.strides)) {
      Action::one(reinterpret_cast<T*>(at.selected()), reinterpret_cast<T*>(at.other));
    }
  }
}

using PlaneFunction = void (*)(Cursor, Axis, Axis);

/// The loop that takes elements of `dtype` for unsigned integers, whose sums wrap.
template <class Action>
PlaneFunction plane_by_size(DType dtype) {
  switch (element_size(dtype)) {
    case 1: return walk_plane<Action, uint8_t>;
    case 2: return walk_plane<Action, uint16_t>;
    case 4: return walk_plane<Action, uint32_t>;
    default: return walk_plane<Action, uint64_t>;
  }
}

template <class Action>
PlaneFunction copying_plane(DType dtype) {
  return dtype == DType::complex128 ? walk_plane<Action, std::complex<double>>
                                    : plane_by_size<Action>(dtype);
}

template <Combine How>
PlaneFunction joining_plane(DType dtype) {
  using Action = Join<How>;
  if (is_storage_dtype(dtype)) {
    detail::throw_not_real(dtype);
  }
  if (is_complex(dtype)) {
    if constexpr (How == Combine::add || How == Combine::multiply) {
      return dtype == DType::complex64 ? walk_plane<Action, std::complex<float>>
                                       : walk_plane<Action, std::complex<double>>;
    }
    detail::throw_not_real(dtype);
  }
  if (is_floating(dtype)) {
    return dtype == DType::float32 ? walk_plane<Action, float> : walk_plane<Action, double>;
  }
  if constexpr (How == Combine::add) {
    return dtype == DType::boolean ? walk_plane<Action, bool> : plane_by_size<Action>(dtype);
  } else {
    return walk_plane<Action, std::conditional_t<How == Combine::multiply, uint64_t, int64_t>>;
  }
}

PlaneFunction joining_plane(Combine how, DType dtype) {
  switch (how) {
    case Combine::add: return joining_plane<Combine::add>(dtype);
    case Combine::multiply: return joining_plane<Combine::multiply>(dtype);
    case Combine::max: return joining_plane<Combine::max>(dtype);
    case Combine::min: break;
  }
  return joining_plane<Combine::min>(dtype);
}

/// The axes that threads may share out without two of them writing to one address.
enum class Split : uint8_t { any_axis, kept_axes, none };

Split split_for_writing(const Tensor& self, bool is_unique) {
  if (self.spec().may_self_overlap()) {
    return Split::none;
  }
  return is_unique ? Split::any_axis : Split::kept_axes;
}

/// The outermost axis that is long enough to share evenly, or else the longest.
std::optional<size_t> axis_to_split(const Axes& axes, Split split) {
  constexpr int64_t long_enough = 64;
  std::optional<size_t> best;
  for (size_t a = 0; a < axes.size() && split != Split::none; ++a) {
    if ((split == Split::any_axis || axes[a].strides[of_self] != 0) &&
        axes[a].size >= std::min(long_enough, best ? axes[*best].size : 2)) {
      best = a;
    }
  }
  return best;
}

void walk(const Axes& axes, Cursor start, PlaneFunction plane) {
  const std::span<const Axis> outer = std::span<const Axis>(axes).subspan(2);
  Odometer odometer(outer, 0);
  for (int64_t left = count_positions(outer); left > 0; --left, odometer.advance()) {
    plane(start.moved(odometer.offsets()), axes[0], axes[1]);
  }
}

}  // namespace

Tensor copy_if_aliased(const Tensor& self, const Tensor& values) {
  const auto end_of = [](const Tensor& x) {
    return x.storage().borrowed_data() + (x.spec().extent().guard() * element_size(x.dtype()));
  };
  const std::less<> before;
  const bool overlaps = before(self.borrowed_raw_data(), end_of(values)) &&
                        before(values.borrowed_raw_data(), end_of(self));
  return overlaps ? clone(values) : values;
}

struct SelectedElements::Nest {
  void run(PlaneFunction plane, Split split) const {
    const int64_t total = count_positions(axes);
    if (total == 0) {
      return;
    }
    const std::optional<size_t> shared = axis_to_split(axes, split);
    if (!shared) {
      walk(axes, start, plane);
      return;
    }
    const Axis& axis = axes[*shared];
    // Threads that share the innermost axis should not also share cache lines.
    const int64_t grain =
        std::max<int64_t>(elementwise_grain / (total / axis.size), *shared == 0 ? 64 : 1);
    parallel_for(axis.size, grain, [&](int64_t begin, int64_t end) {
      Axes part = axes;
      part[*shared].size = end - begin;
      walk(part, start.moved(axis.strides, begin), plane);
    });
  }

  /// At least two.
  Axes axes;
  Cursor start;
};

SelectedElements::SelectedElements(const Tensor& self, const std::vector<Tensor>& indices,
                                   const Selection& selection)
    : self_(self),
      offsets_(all_offsets(self, indices, selection)),
      shape_(selection.shape(offsets_.sym_sizes())),
      is_unique_(selection.indices.size() == 1 && selection.is_counted) {
  for (int64_t dim = 0; dim < std::ssize(shape_); ++dim) {
    const int64_t d = dim - selection.place;
    const bool is_indexed = d >= 0 && d < offsets_.dim();
    offset_strides_.push_back(is_indexed ? offsets_.stride(d) : 0);
    self_strides_.push_back(
        is_indexed ? 0 : self.stride(selection.kept[d < 0 ? dim : dim - offsets_.dim()]));
  }
}

SelectedElements::SelectedElements(const Tensor& self, int64_t dim, const Tensor& index,
                                   std::string_view name)
    : self_(self), shape_(index.sym_sizes()), self_strides_(self.strides()) {
  // An index that was expanded is looked at once, and then moves whole runs.
  const Tensor distinct =
      index.numel() == 0 ? index : index.make_view(detail::unexpanded(index.spec()));
  offsets_ = offsets_along(self, dim, distinct, [&](int64_t position) -> int64_t {
    refuse_position(name, position, self, dim);
  });
  self_strides_[dim] = 0;
  for (int64_t d = 0; d < index.dim(); ++d) {
    offset_strides_.push_back(offsets_.size(d) == 1 ? 0 : offsets_.stride(d));
  }
}

SelectedElements::Nest SelectedElements::nest_with(const Tensor& other) const {
  const int64_t rank = std::ssize(shape_);
  const int64_t bytes = element_size(self_.dtype());
  Axes axes;
  int64_t inner_count = 1;
  for (int64_t dim = rank - 1; dim >= 0; --dim) {
    Axis& axis = axes.emplace_back();
    axis.size = shape_[dim].guard();
    axis.strides[row_major] = std::exchange(inner_count, inner_count * axis.size);
    axis.strides[of_self] = self_strides_[dim] * bytes;
    axis.strides[of_table] = offset_strides_[dim] * element_size(DType::int64);
    if (const int64_t d = dim - (rank - other.dim()); d >= 0 && other.size(d) != 1) {
      axis.strides[of_other] = other.stride(d) * bytes;
    }
  }
  simplify(axes, row_major);
  axes.resize(std::max<size_t>(axes.size(), 2));
  return {axes,
          {self_.borrowed_raw_data(), offsets_.borrowed_raw_data(), other.borrowed_raw_data()}};
}

Tensor SelectedElements::read() const {
  Tensor out = Tensor::allocate({shape_, self_.dtype()});
  nest_with(out).run(copying_plane<Read>(out.dtype()), Split::any_axis);
  return out;
}

void SelectedElements::write(const Tensor& values) const {
  const Tensor source = copy_if_aliased(self_, values);
  nest_with(source).run(copying_plane<Write>(self_.dtype()), split_for_writing(self_, is_unique_));
}

void SelectedElements::combine(Combine how, const Tensor& values) const {
  const Tensor source = copy_if_aliased(self_, values);
  nest_with(source).run(joining_plane(how, self_.dtype()), split_for_writing(self_, is_unique_));
}

}  // namespace strata::cpu
