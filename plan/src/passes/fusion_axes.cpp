// Whether a step fits the loop of a group, and how.
#include <algorithm>
#include <numeric>

#include "ir/geometry.h"
#include "passes/fusion_group.h"

namespace strata::planning {
namespace {

using detail::AxisSet;

constexpr size_t most_members = 512;
/// A tile holds all positions of the axes that are whole, and should fit the cache.
constexpr int64_t most_whole = 8192;
/// Unless they are the innermost, it holds a row of each too.
constexpr int64_t most_whole_rows = 128;

/// The dimensions that are not 1, innermost first.
Dims in_memory_order(const TensorSpec& spec) {
  Dims dims = stepping_dims(spec);
  for (int64_t d = spec.dim() - 1; d >= 0; --d) {
    if (spec.shape[d].word() != 1 && spec.strides[d].word() == 0) {
      dims.push_back(d);
    }
  }
  return dims;
}

bool are_apart(const TensorSpec& a, const TensorSpec& b) {
  return is_static(a) && is_static(b) &&
         (a.extent().word() <= b.offset.word() || b.extent().word() <= a.offset.word());
}

}  // namespace

const TensorSpec& FusionGroup::domain(const Step& step) {
  return (step.is<Reduce>() ? step.reads : step.writes)[0].spec;
}

FusionGroup::FusionGroup(const Program& program, const Uses& uses, const Step& first)
    : program_(program), uses_(uses) {
  const TensorSpec& spec = domain(first);
  Mapping mapping(spec.shape.size());
  for (int64_t d = 0; d < spec.dim(); ++d) {
    if (spec.shape[d].word() != 1) {
      mapping[d] = {std::ssize(sizes_)};
      sizes_.push_back(spec.shape[d]);
    }
  }
  for (const int64_t d : in_memory_order(spec)) {
    order_.push_back(mapping[d][0]);
  }
  add(first, mapping);
}

std::span<const size_t> FusionGroup::accesses_in(BufferId buffer) const {
  const auto found = by_root_.find(uses_.root(buffer));
  return found != by_root_.end() ? std::span(found->second) : std::span<const size_t>();
}

bool FusionGroup::collides(const Access& access, const View& view) {
  return access.buffer != view.buffer || !are_apart(access.spec, view.spec);
}

FusionGroup::Bond FusionGroup::bond_with(const Step& step) const {
  Bond bond = Bond::none;
  for (const std::vector<View>* const views : {&step.reads, &step.writes}) {
    for (const View& view : *views) {
      for (const size_t index : accesses_in(view.buffer)) {
        const Access& access = accesses_[index];
        if (!collides(access, view)) {
          continue;
        }
        if (views == &step.writes || access.stored != Node::absent) {
          return Bond::depends;
        }
        bond = stepping_dims(access.spec).size() == sizes_.size() ? Bond::shares_input : bond;
      }
    }
  }
  return bond;
}

bool FusionGroup::try_add(const Step& step) {
  const auto try_with = [&](const View* view, size_t access) {
    const std::optional<Mapping> mapping = map_step(step, view, access);
    const std::optional<AxisSet> whole = mapping ? admit(step, *mapping) : std::nullopt;
    if (whole) {
      whole_ = *whole;
      add(step, *mapping);
    }
    return whole.has_value();
  };
  if (members_ >= most_members) {
    return false;
  }
  for (const View& view : step.reads) {
    for (const size_t index : accesses_in(view.buffer)) {
      if (accesses_[index].buffer == view.buffer &&
          same(accesses_[index].spec.offset, view.spec.offset) && try_with(&view, index)) {
        return true;
      }
    }
  }
  return try_with(nullptr, 0);
}

std::optional<FusionGroup::Mapping> FusionGroup::map_step(const Step& step, const View* view,
                                                          size_t access) {
  const TensorSpec& spec = domain(step);
  Mapping mapping(spec.shape.size());
  if (view != nullptr && !lay_along(spec.shape, stepping_dims(view->spec),
                                    stepping_dims(accesses_[access].spec), mapping)) {
    return std::nullopt;
  }
  Dims dims = in_memory_order(spec);
  Dims axes = order_;
  drop_dims(dims, [&](int64_t d) { return !mapping[d].empty(); });
  for (const Dims& taken : mapping) {
    drop_dims(axes, [&](int64_t axis) { return std::ranges::count(taken, axis) > 0; });
  }
  return dims.empty() || lay_along(spec.shape, dims, axes, mapping) ? std::optional(mapping)
                                                                    : std::nullopt;
}

bool FusionGroup::lay_along(const Shape& shape, const Dims& dims, Dims axes, Mapping& mapping) {
  SymInt wanted = 1;
  SymInt offered = 1;
  std::ranges::for_each(dims, [&](int64_t d) { wanted *= shape[d]; });
  std::ranges::for_each(axes, [&](int64_t axis) { offered *= sizes_[axis]; });
  if (!same(wanted, offered)) {
    return false;
  }
  int64_t* axis = axes.begin();
  for (const int64_t d : dims) {
    for (SymInt rest = shape[d]; rest.word() != 1;) {
      const SymInt size = sizes_[*axis];
      const bool is_covered = same(rest, size) || hint(rest) > hint(size);
      const auto [larger, smaller] = is_covered ? std::pair(rest, size) : std::pair(size, rest);
      const SymInt quotient = same(rest, size) ? 1 : larger / smaller;
      if (!same(quotient * smaller, larger) ||
          (!is_covered && sizes_.size() + 1 >= detail::max_fused_axes)) {
        return false;
      }
      mapping[d].push_back(*axis);
      rest = is_covered ? quotient : 1;
      is_covered ? void(++axis) : void(*axis = split(*axis, smaller));
    }
  }
  return true;
}

int64_t FusionGroup::split(int64_t axis, SymInt inner) {
  const int64_t outer = std::ssize(sizes_);
  sizes_.push_back(sizes_[axis] / inner);
  sizes_[axis] = inner;
  order_.insert(std::ranges::find(order_, axis) + 1, outer);
  const auto widen = [&](AxisSet& axes) { axes |= ((axes >> axis) & 1U) << outer; };
  widen(whole_);
  std::ranges::for_each(reductions_, widen);
  for (Node& node : nodes_) {
    widen(node.axes);
    widen(node.reduced);
  }
  for (Access& access : accesses_) {
    access.spec.shape = sizes_;
    access.spec.strides.push_back(access.spec.strides[axis] * inner);
  }
  return outer;
}

TensorSpec FusionGroup::along_axes(const TensorSpec& spec, const Mapping& mapping) const {
  TensorSpec laid(sizes_, Shape(sizes_.size(), 0), spec.dtype, spec.offset);
  for (int64_t d = 0; d < spec.dim(); ++d) {
    SymInt stride = spec.shape[d].word() == 1 ? 0 : spec.strides[d];
    for (const int64_t axis : mapping[d]) {
      laid.strides[axis] = std::exchange(stride, stride * sizes_[axis]);
    }
  }
  return laid;
}

std::optional<AxisSet> FusionGroup::admit(const Step& step, const Mapping& mapping) const {
  AxisSet whole = whole_;
  for (const std::vector<View>* const views : {&step.reads, &step.writes}) {
    for (const View& view : *views) {
      const TensorSpec laid = along_axes(view.spec, mapping);
      for (const size_t index : accesses_in(view.buffer)) {
        const Access& access = accesses_[index];
        if (access.buffer == view.buffer && coincide(access.spec, laid)) {
          whole |= access.stored != Node::absent ? reductions_[access.stored] : 0;
        } else if ((views == &step.writes || access.stored != Node::absent) &&
                   collides(access, view)) {
          return std::nullopt;
        }
      }
    }
  }
  // Otherwise each tile along an axis that the step lacks would repeat it.
  AxisSet lacked = (AxisSet{1} << sizes_.size()) - 1;
  for (const Dims& axes : mapping) {
    std::ranges::for_each(axes, [&](int64_t axis) { lacked &= ~(AxisSet{1} << axis); });
  }
  return (lacked & ~whole) == 0 && (whole == whole_ || can_be_whole(whole)) ? std::optional(whole)
                                                                            : std::nullopt;
}

bool FusionGroup::can_be_whole(AxisSet axes) const {
  int64_t count = 1;
  bool is_innermost = true;
  bool has_passed_other = false;
  for (const int64_t axis : order_) {
    const bool is_whole = ((axes >> axis) & 1U) != 0;
    count *= is_whole ? hint(sizes_[axis]) : 1;
    is_innermost = is_innermost && !(is_whole && has_passed_other);
    has_passed_other = has_passed_other || !is_whole;
  }
  return count <=
         (is_innermost || hinted_count(sizes_) <= most_whole ? most_whole : most_whole_rows);
}

}  // namespace strata::planning
