#include <strata/ops/selection.h>

#include <algorithm>

namespace strata {
namespace {

int64_t dims_spanned(const std::optional<TensorSpec>& index) {
  return index && is_mask(index->dtype) ? index->dim() : 1;
}

void check_list(const TensorSpec& self, IndexSpecSpan list) {
  int64_t spanned = 0;
  for (size_t i = 0; i < list.size(); ++i) {
    const std::optional<TensorSpec>& index = list[i];
    if (index && !is_mask(index->dtype) && index->dtype != DType::int64 &&
        index->dtype != DType::int32) {
      throw TypeError("argument 'indices[{}]' is {}, but must be int64, int32, bool or uint8", i,
                      index->dtype);
    }
    spanned += dims_spanned(index);
  }
  if (spanned > self.dim()) {
    throw IndexError("argument 'indices' spans {} dimensions, but 'self' has shape {}", spanned,
                     self.shape);
  }
  if (std::ranges::none_of(list, [](const auto& index) { return index.has_value(); })) {
    throw ValueError("argument 'indices' holds no tensor, but needs at least one");
  }
}

void check_mask(const TensorSpec& self, const TensorSpec& mask, Selection::Index index) {
  const auto* const first = self.shape.begin() + index.dim;
  if (const Shape spanned(first, first + mask.dim()); !expect_equal(mask.shape, spanned)) {
    throw IndexError(
        "argument 'indices[{}]' is a mask of shape {}, but from dim {} of shape {} it must have "
        "shape {}",
        index.entry, mask.shape, index.dim, self.shape, spanned);
  }
}

/// No position lies in a dimension of size 0, which can be told without reading any.
void check_not_empty(const TensorSpec& self, IndexSpecSpan list, const Selection& selection) {
  for (const auto [entry, dim] : selection.indices) {
    if (dims_spanned(list[entry]) > 0 && is_known(self.shape[dim] == 0) && !selection.is_counted &&
        guard_or_false(numel(selection.positions) != 0)) {
      throw IndexError("argument 'indices[{}]' selects from dim {} of shape {}, which is empty",
                       entry, dim, self.shape);
    }
  }
}

}  // namespace

SmallVector<std::optional<TensorSpec>, 4> specs_of(const std::vector<Tensor>& indices) {
  SmallVector<std::optional<TensorSpec>, 4> specs(indices.size());
  for (size_t i = 0; i < indices.size(); ++i) {
    if (indices[i].defined()) {
      specs[i] = indices[i].spec();
    }
  }
  return specs;
}

Shape broadcast_positions(const Shape& before, const Shape& shape, size_t entry) {
  if (before.empty() || identical(before, shape)) {
    return shape;
  }
  return broadcast_shapes(before, shape, fmt::format("indices[:{}]", entry),
                          fmt::format("indices[{}]", entry));
}

Selection::Selection(const TensorSpec& self, IndexSpecSpan list) {
  check_list(self, list);
  std::optional<SymInt> largest_mask;
  int64_t dim = 0;
  const auto keep = [&] {
    kept.push_back(dim);
    kept_sizes.push_back(self.shape[dim++]);
  };
  for (size_t entry = 0; entry < list.size(); ++entry) {
    const std::optional<TensorSpec>& index = list[entry];
    if (!index) {
      keep();
      continue;
    }
    const bool follows_gap = !indices.empty() && !list[entry - 1];
    if (indices.empty() || follows_gap) {
      place = follows_gap ? 0 : dim;
    }
    indices.push_back({entry, dim});
    if (is_mask(index->dtype)) {
      check_mask(self, *index, indices.back());
      largest_mask = sym_max(largest_mask.value_or(0), index->numel());
    }
    positions =
        broadcast_positions(positions, is_mask(index->dtype) ? Shape{1} : index->shape, entry);
    dim += dims_spanned(index);
  }
  while (dim < self.dim()) {
    keep();
  }
  // A mask's count must broadcast with the integer positions, so they settle the size unless it is
  // 1. Whether the count fits is left to the kernel, which spares a trace any symbol for it.
  is_counted = largest_mask && !guard_or_false(positions.back() != 1);
  if (is_counted && is_known(positions.back() == 1)) {
    max_count = largest_mask->known();
  }
  check_not_empty(self, list, *this);
}

Shape Selection::shape(const Shape& broadcast) const {
  Shape sizes(kept_sizes.begin(), kept_sizes.begin() + place);
  for (const SymInt size : broadcast) {
    sizes.push_back(size);
  }
  for (int64_t i = place; i < std::ssize(kept_sizes); ++i) {
    sizes.push_back(kept_sizes[i]);
  }
  return sizes;
}

Shape Selection::shape_with_count(SymInt count) const {
  Shape sizes = shape(positions);
  sizes[counted_dim()] = count;
  return sizes;
}

}  // namespace strata
