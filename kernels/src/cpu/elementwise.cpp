#include "cpu/elementwise.h"

#include <strata/core/detail/stack.h>

#include <algorithm>
#include <cstring>
#include <functional>

#include "cpu/sweep.h"
#include "cpu/transfer.h"

namespace strata::cpu {
namespace {

/// How many elements are gathered or converted at a time, so that all operands' stay in L1.
constexpr int64_t buffer_elements = 1024;
/// The same where nothing is, so that a tile is only the unit in which threads share work.
constexpr int64_t unbuffered_elements = 8192;
/// Rows shorter than this are handled several at a time.
constexpr int64_t short_row = 128;
/// The side of a tile where an input is transposed: whole cache lines both ways.
constexpr int64_t square_side = 32;

struct alignas(64) Buffer {
  std::array<std::byte, buffer_elements * sizeof(double)> bytes;
};

/// Where an operand's elements start, and the dtype that they pass through on their way.
struct Operand {
  std::byte* data = nullptr;
  DType dtype = default_dtype;
  DType via = default_dtype;
};

/// Cuts a nest into rectangles over two of its axes. Operand 0 is the one written.
class Tiling {
 public:
  /// `dtype` is what the elements are worked on in.
  Tiling(Axes axes, std::span<const Operand> operands, DType dtype)
      : operands_(operands), grid_(std::move(axes)) {
    simplify(grid_);
    if (grid_.size() == 1) {
      grid_.emplace_back();
    }
    const bool is_transposed = bring_transposed_axis_in();
    columns_ = grid_[0];
    rows_ = grid_[1];
    if (is_transposed || columns_.size < short_row) {
      const int64_t tall = is_transposed ? std::min(rows_.size, square_side) : 1;
      full_.columns = std::min(columns_.size, buffer_elements / tall);
      full_.rows = std::min(rows_.size, buffer_elements / full_.columns);
    } else {
      const int64_t limit = needs_buffers(dtype) ? buffer_elements : unbuffered_elements;
      full_ = {1, std::min(columns_.size, limit)};
    }
    coarsen(grid_[0], full_.columns);
    coarsen(grid_[1], full_.rows);
  }

  /// Makes a `Worker` from `args` for each range of tiles, and calls it with each of them.
  template <class Worker, class... Args>
  void run(const Args&... args) const {
    const std::span<const Axis> grid(grid_.begin(), grid_.end());
    const int64_t tiles = count_positions(grid);
    const int64_t grain = tiles == 1 ? 1 : elementwise_grain / (full_.rows * full_.columns);
    sweep(tiles, grain, [&](int64_t begin, int64_t end) {
      Worker worker(args...);
      Odometer position(grid, begin);
      std::array<Tile, max_operands> corners{};
      for (int64_t tile = begin; tile != end; ++tile, position.advance()) {
        for (size_t i = 0; i != operands_.size(); ++i) {
          corners[i] = {operands_[i].data + position.offsets()[i], rows_.strides[i],
                        columns_.strides[i]};
        }
        worker(corners,
               {std::min(full_.rows, rows_.size - (position.index(1) * full_.rows)),
                std::min(full_.columns, columns_.size - (position.index(0) * full_.columns))});
      }
    });
  }

 private:
  static void coarsen(Axis& axis, int64_t step) {
    axis.size = axis.size == step ? 1 : (axis.size + step - 1) / step;
    for (int64_t& stride : axis.strides) {
      stride *= step;
    }
  }

  /// If an input's elements lie closest along an outer axis, makes that the axis of the rows.
  bool bring_transposed_axis_in() {
    for (size_t i = 1; i != operands_.size(); ++i) {
      size_t closest = 0;
      for (size_t a = 1; a != grid_.size(); ++a) {
        if (grid_[a].strides[i] != 0 && grid_[a].strides[i] < grid_[closest].strides[i]) {
          closest = a;
        }
      }
      if (closest != 0) {
        std::swap(grid_[1], grid_[closest]);
        return true;
      }
    }
    return false;
  }

  [[nodiscard]] bool needs_buffers(DType dtype) const {
    for (size_t i = 0; i != operands_.size(); ++i) {
      const Operand& operand = operands_[i];
      const bool repeats = i != 0 && columns_.strides[i] == 0;
      const bool is_ready = operand.dtype == dtype && operand.via == dtype &&
                            columns_.strides[i] == element_size(dtype);
      if (!repeats && !is_ready) {
        return true;
      }
    }
    return false;
  }

  std::span<const Operand> operands_;
  /// The nest that visits the tiles' corners.
  Axes grid_;
  Axis columns_;
  Axis rows_;
  Extent full_{};
};

bool is_run(const Tile& tile, Extent extent, DType dtype) {
  const int64_t size = element_size(dtype);
  return (extent.columns == 1 || tile.column_stride == size) &&
         (extent.rows == 1 || tile.row_stride == extent.columns * size);
}

bool is_repeat(const Tile& tile, Extent extent) {
  return tile.column_stride == 0 && (extent.rows == 1 || tile.row_stride == 0);
}

Tile packed(std::byte* data, Extent extent, DType dtype) {
  return {data, extent.columns * element_size(dtype), element_size(dtype)};
}

/// Copies tiles while converting them, by way of buffers where it must.
class Mover {
 public:
  void move(const Tile& to, DType to_dtype, const Tile& from, DType from_dtype, DType via,
            Extent extent) {
    const int64_t count = extent.rows * extent.columns;
    if (to_dtype == from_dtype && via == to_dtype) {
      copy_tile(to, from, extent, element_size(via));
      return;
    }
    const std::byte* source = from.data;
    if (!is_run(from, extent, from_dtype)) {
      copy_tile(packed(first(), extent, from_dtype), from, extent, element_size(from_dtype));
      source = first();
    }
    if (via != from_dtype && via != to_dtype) {
      convert(second(), via, source, from_dtype, count);
      source = second();
      from_dtype = via;
    }
    if (is_run(to, extent, to_dtype)) {
      convert(to.data, to_dtype, source, from_dtype, count);
      return;
    }
    std::byte* const spare = source == first() ? second() : first();
    convert(spare, to_dtype, source, from_dtype, count);
    copy_tile(to, packed(spare, extent, to_dtype), extent, element_size(to_dtype));
  }

 private:
  std::byte* first() { return (*buffers_)[0].bytes.data(); }
  std::byte* second() { return (*buffers_)[1].bytes.data(); }

  detail::Scratch<std::array<Buffer, 2>> buffers_;
};

using Corners = std::array<Tile, max_operands>;

class CopyWorker {
 public:
  CopyWorker(DType to, DType from) : to_(to), from_(from) {}

  void operator()(const Corners& tiles, Extent extent) {
    if (to_ == from_ || !is_repeat(tiles[1], extent)) {
      mover_.move(tiles[0], to_, tiles[1], from_, to_, extent);
      return;
    }
    alignas(double) std::array<std::byte, sizeof(double)> element{};
    convert(element.data(), to_, tiles[1].data, from_, 1);
    copy_tile(tiles[0], {element.data(), 0, 0}, extent, element_size(to_));
  }

 private:
  DType to_;
  DType from_;
  Mover mover_;
};

class MapWorker {
 public:
  MapWorker(std::span<const Operand> operands, const Block& call, BlockFunction function)
      : operands_(operands),
        block_(call),
        function_(function),
        type_(accumulation_dtype(call.dtype)) {}

  void operator()(const Corners& tiles, Extent extent) {
    block_.count = extent.rows * extent.columns;
    block_.repeated = 0;
    for (size_t i = 1; i != operands_.size(); ++i) {
      const bool repeats = is_repeat(tiles[i], extent);
      block_.repeated |= static_cast<uint32_t>(repeats) << (i - 1);
      block_.in[i - 1] = fetch(i, tiles[i], repeats ? Extent{1, 1} : extent);
    }
    const bool writes_directly = is_ready(0, tiles[0], extent);
    std::byte* const results = writes_directly ? tiles[0].data : (*buffers_)[0].bytes.data();
    block_.out = results;
    function_(block_);
    if (!writes_directly) {
      mover_.move(tiles[0], operands_[0].dtype, packed(results, extent, type_), type_,
                  operands_[0].via, extent);
    }
  }

 private:
  /// What a buffer holds.
  struct Contents {
    const std::byte* corner = nullptr;
    Extent extent{};
  };

  [[nodiscard]] bool is_ready(size_t i, const Tile& tile, Extent extent) const {
    return operands_[i].dtype == type_ && operands_[i].via == type_ && is_run(tile, extent, type_);
  }

  const std::byte* fetch(size_t i, const Tile& tile, Extent extent) {
    if (tile.data == nullptr || is_ready(i, tile, extent)) {
      return tile.data;
    }
    std::byte* const buffer = (*buffers_)[i].bytes.data();
    // A broadcast operand shows the same tile over and over.
    Contents& held = contents_[i];
    if (held.corner != tile.data || held.extent.columns != extent.columns ||
        held.extent.rows < extent.rows) {
      mover_.move(packed(buffer, extent, type_), type_, tile, operands_[i].dtype, operands_[i].via,
                  extent);
      held = {tile.data, extent};
    }
    return buffer;
  }

  std::span<const Operand> operands_;
  Block block_;
  BlockFunction function_;
  DType type_;
  std::array<Contents, max_operands> contents_{};
  detail::Scratch<std::array<Buffer, max_operands>> buffers_;
  Mover mover_;
};

Axes axes_of(const Tensor& out, const Tensor* source = nullptr) {
  const std::array tensors = {&out, source};
  return broadcast_axes(tensors);
}

const std::byte* end_of(const Tensor& tensor) {
  const TensorSpec& spec = tensor.spec();
  int64_t reach = 1;
  for (size_t d = 0; d != spec.shape.size(); ++d) {
    reach += (spec.shape[d].word() - 1) * spec.strides[d].word();
  }
  return tensor.borrowed_raw_data() + (reach * element_size(spec.dtype));
}

/// Whether each element of `out` lies exactly where the matching one of `input` does.
bool coincide(const Tensor& out, const Tensor& input) {
  return out.borrowed_raw_data() == input.borrowed_raw_data() &&
         element_size(out.dtype()) == element_size(input.dtype()) &&
         std::ranges::all_of(axes_of(out, &input),
                             [](const Axis& axis) { return axis.strides[0] == axis.strides[1]; });
}

// By address rather than by storage, since two storages may wrap the same memory.
bool overlap(const Tensor& a, const Tensor& b) {
  return std::less()(a.borrowed_raw_data(), end_of(b)) &&
         std::less()(b.borrowed_raw_data(), end_of(a));
}

/// Whether there is nothing to gain from tiles or threads.
bool is_small_run(const Tensor& tensor) {
  return tensor.is_contiguous() && tensor.numel() < 2 * elementwise_grain;
}

void copy_apart(const Tensor& out, const Tensor& source) {
  const std::array operands = {Operand{out.borrowed_raw_data(), out.dtype(), out.dtype()},
                               Operand{source.borrowed_raw_data(), source.dtype(), out.dtype()}};
  Tiling(axes_of(out, &source), operands, out.dtype()).run<CopyWorker>(out.dtype(), source.dtype());
}

Tensor snapshot(const Tensor& tensor) {
  Tensor copy = Tensor::allocate(tensor.spec().like(tensor.dtype()));
  copy_apart(copy, tensor);
  return copy;
}

/// A number as an element of the widest dtype of its kind.
class StoredNumber {
 public:
  Operand store(const Scalar& number, DType via) {
    if (number.is_floating()) {
      real_ = number.to<double>();
      return {reinterpret_cast<std::byte*>(&real_), DType::float64, via};
    }
    integer_ = number.to<int64_t>();
    return {reinterpret_cast<std::byte*>(&integer_), DType::int64, via};
  }

 private:
  double real_ = 0;
  int64_t integer_ = 0;
};

}  // namespace

void map_elements(const Tensor& out, std::span<const Input> inputs, DType dtype,
                  BlockFunction function, std::string_view option) {
  if (out.numel() == 0) {
    return;
  }
  std::array<const Tensor*, max_operands> tensors{&out};
  std::array<Operand, max_operands> operands{};
  std::array<Tensor, max_inputs> snapshots;
  std::array<StoredNumber, max_inputs> numbers;
  // Only a predicate puts other results than bools into a bool tensor, and 0 and 1 need no
  // rounding.
  operands[0] = {out.borrowed_raw_data(), out.dtype(),
                 out.dtype() == DType::boolean ? out.dtype() : dtype};
  for (size_t i = 0; i != inputs.size(); ++i) {
    const DType via = inputs[i].is_exact ? accumulation_dtype(dtype) : dtype;
    if (const Tensor* tensor = inputs[i].tensor) {
      if (overlap(out, *tensor) && !coincide(out, *tensor)) {
        snapshots[i] = snapshot(*tensor);
        tensor = &snapshots[i];
      }
      tensors[i + 1] = tensor;
      operands[i + 1] = {tensor->borrowed_raw_data(), tensor->dtype(), via};
    } else if (inputs[i].number != nullptr) {
      operands[i + 1] = numbers[i].store(*inputs[i].number, via);
    }
  }
  const std::span<const Operand> used(operands.data(), inputs.size() + 1);
  Tiling(broadcast_axes(tensors), used, accumulation_dtype(dtype))
      .run<MapWorker>(used, Block{.dtype = dtype, .option = option}, function);
}

void copy_elements(const Tensor& out, const Tensor& source) {
  if (out.numel() == 0) {
    return;
  }
  if (is_small_run(out) && source.is_contiguous() && source.dtype() == out.dtype() &&
      source.numel() == out.numel()) {
    std::memmove(out.borrowed_raw_data(), source.borrowed_raw_data(),
                 static_cast<size_t>(out.numel() * element_size(out.dtype())));
  } else if (!overlap(out, source)) {
    copy_apart(out, source);
  } else if (out.dtype() != source.dtype() || !coincide(out, source)) {
    copy_apart(out, snapshot(source));
  }
}

void fill_elements(const Tensor& out, const Scalar& value) {
  if (out.numel() == 0) {
    return;
  }
  alignas(double) std::array<std::byte, sizeof(double)> element{};
  visit_dtype(out.dtype(), [&]<class T>(std::type_identity<T>) {
    const auto converted = value.to<T>();
    std::memcpy(element.data(), &converted, sizeof(T));
  });
  const int64_t size = element_size(out.dtype());
  if (is_small_run(out)) {
    copy_tile({out.borrowed_raw_data(), 0, size}, {element.data(), 0, 0}, {1, out.numel()}, size);
    return;
  }
  Axes axes = axes_of(out);
  for (Axis& axis : axes) {
    if (axis.strides[0] == 0) {
      axis.size = 1;
    }
  }
  const std::array operands = {Operand{out.borrowed_raw_data(), out.dtype(), out.dtype()},
                               Operand{element.data(), out.dtype(), out.dtype()}};
  Tiling(std::move(axes), operands, out.dtype()).run<CopyWorker>(out.dtype(), out.dtype());
}

}  // namespace strata::cpu
