#include "support/tiling.h"

#include <utility>

namespace strata::cpu {
namespace {

/// The length of a tile that needs no buffers.
constexpr int64_t unbuffered_elements = 8192;
/// Rows shorter than this are handled several at a time.
constexpr int64_t short_row = 128;
/// The side of a tile where an input is transposed: whole cache lines both ways.
constexpr int64_t square_side = 32;

/// The bytes from one element to the next along the dimension that is `from_end` before the last.
int64_t byte_stride(const TensorSpec* spec, size_t from_end) {
  if (spec == nullptr || from_end >= spec->shape.size()) {
    return 0;
  }
  const size_t d = spec->shape.size() - 1 - from_end;
  return spec->shape[d].word() == 1 ? 0 : spec->strides[d].word() * element_size(spec->dtype);
}

bool is_packed(const Tile& tile, Extent extent, DType dtype) {
  const int64_t size = element_size(dtype);
  return (extent.columns == 1 || tile.column_stride == size) &&
         (extent.rows == 1 || tile.row_stride == extent.columns * size);
}

}  // namespace

[[gnu::flatten]] Tiling::Tiling(std::span<const TensorSpec* const> operands)
    : operands_(operands.size()) {
  const TensorSpec* const out = operands[0];
  const bool is_empty =
      std::ranges::any_of(out->shape, [](SymInt size) { return size.word() == 0; });
  // The dimensions that the output steps along, by rising stride.
  SmallVector<size_t, 6> order;
  for (size_t from_end = 0; from_end != out->shape.size() && !is_empty; ++from_end) {
    if (const int64_t own = byte_stride(out, from_end); own != 0) {
      const size_t* place = order.end();
      while (place != order.begin() && own < byte_stride(out, place[-1])) {
        --place;
      }
      order.insert(place, from_end);
    }
  }
  for (const size_t from_end : order) {
    add_axis(operands, from_end);
  }
  while (sizes_.size() < 2) {
    sizes_.push_back(1);
    for (size_t i = 0; i != operands_; ++i) {
      strides_.push_back(0);
    }
  }

  const bool is_transposed = bring_transposed_axis_in();
  const int64_t least_rows = is_transposed ? std::min(sizes_[1], square_side) : 1;
  extent_.columns = std::min(sizes_[0], buffer_elements / least_rows);
  if (is_transposed || sizes_[0] < short_row) {
    extent_.rows = std::min(sizes_[1], buffer_elements / extent_.columns);
  }
  if (!is_empty) {
    count_tiles();
  }
}

/// Merges it into the last one if every operand crosses the two in equal steps.
void Tiling::add_axis(std::span<const TensorSpec* const> operands, size_t from_end) {
  const Shape& shape = operands[0]->shape;
  const int64_t size = shape[shape.size() - 1 - from_end].word();
  const size_t axis = sizes_.size();
  bool continues = axis != 0;
  for (size_t i = 0; i != operands_; ++i) {
    strides_.push_back(byte_stride(operands[i], from_end));
    continues = continues && strides_.back() == stride(axis - 1, i) * sizes_.back();
  }
  if (continues) {
    sizes_.back() *= size;
    strides_.resize(axis * operands_);
  } else {
    sizes_.push_back(size);
  }
}

/// If an input's elements lie closest along an outer axis, makes that the axis of the rows.
bool Tiling::bring_transposed_axis_in() {
  for (size_t i = 1; i != operands_; ++i) {
    size_t closest = 0;
    for (size_t axis = 1; axis != sizes_.size(); ++axis) {
      if (stride(axis, i) != 0 && stride(axis, i) < stride(closest, i)) {
        closest = axis;
      }
    }
    if (closest != 0) {
      std::swap(sizes_[1], sizes_[closest]);
      for (size_t each = 0; each != operands_; ++each) {
        std::swap(strides_[operands_ + each], strides_[(closest * operands_) + each]);
      }
      return true;
    }
  }
  return false;
}

int64_t Tiling::tiles_along(size_t axis) const {
  return sizes_[axis] == step(axis) ? 1 : (sizes_[axis] + step(axis) - 1) / step(axis);
}

void Tiling::count_tiles() {
  count_ = 1;
  for (size_t axis = 0; axis != sizes_.size(); ++axis) {
    count_ *= tiles_along(axis);
  }
}

void Tiling::lengthen_tiles() {
  if (count_ > 1 && extent_.rows == 1) {
    const bool stays_on_one_thread = sizes_[1] == 1 && sizes_[0] < 2 * elementwise_grain;
    extent_.columns = stays_on_one_thread ? sizes_[0] : std::min(sizes_[0], unbuffered_elements);
    count_tiles();
  }
}

bool Tiling::is_run(size_t operand, DType dtype) const {
  // Where rows are cut, those of the last tiles are shorter than their stride.
  return is_packed(tile(operand, nullptr), extent_, dtype) &&
         (extent_.rows == 1 || extent_.columns == sizes_[0]);
}

Tiling::Position Tiling::position(std::byte* const* origins, int64_t tile) const {
  Position at{Dims(sizes_.size(), 0), Addresses(origins, origins + operands_)};
  at.corners.push_back(nullptr);
  for (size_t axis = 0; tile != 0; ++axis) {
    const int64_t tiles = tiles_along(axis);
    shift(at, axis, tile % tiles * step(axis));
    tile /= tiles;
  }
  return at;
}

void Tiling::advance(Position& at) const {
  size_t axis = 0;
  for (; at.indices[axis] + step(axis) >= sizes_[axis]; ++axis) {
    if (at.indices[axis] != 0) {
      shift(at, axis, -at.indices[axis]);
    }
  }
  shift(at, axis, step(axis));
}

void convert_tile(const Tile& to, DType to_dtype, const Tile& from, DType from_dtype, DType via,
                  Extent extent, std::byte* staging) {
  if (to_dtype == from_dtype && via == to_dtype) {
    copy_tile(to, from, extent, element_size(via));
    return;
  }
  const int64_t count = extent.rows * extent.columns;
  std::byte* const first = staging;
  std::byte* const second = staging + (staging_bytes / 2);
  const std::byte* source = from.data;
  if (!is_packed(from, extent, from_dtype)) {
    copy_tile(packed_tile(first, extent, from_dtype), from, extent, element_size(from_dtype));
    source = first;
  }
  if (via != from_dtype && via != to_dtype) {
    convert(second, via, source, from_dtype, count);
    source = second;
    from_dtype = via;
  }
  if (is_packed(to, extent, to_dtype)) {
    convert(to.data, to_dtype, source, from_dtype, count);
    return;
  }
  std::byte* const spare = source == first ? second : first;
  convert(spare, to_dtype, source, from_dtype, count);
  copy_tile(to, packed_tile(spare, extent, to_dtype), extent, element_size(to_dtype));
}

}  // namespace strata::cpu
