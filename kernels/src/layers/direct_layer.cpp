// A layer that sums each window as it is written. Unless it is depthwise, its image has been padded
// already.
#include <strata/kernels/parallel.h>

#include <vector>

#include "layers/panels.h"
#include "products/gemm.h"

namespace strata {
namespace {

using cpu::divide_up;
using cpu::layer_tile_rows;
using cpu::widest_panel;
using detail::LayerShape;

/// An *item* of work is a panel for a *block* of positions. It goes through the terms in
/// *stretches*, so that those weights stay in the L2 cache while the block's tiles pass by.
class DirectLayer final : public detail::Task {
 public:
  DirectLayer(const LayerShape& shape, const detail::Epilogue& epilogue)
      : is_depthwise_(shape.packing == detail::Packing::depthwise),
        inputs_(shape.weight_sizes[1]),
        panels_(shape.weight_sizes[0], is_depthwise_ ? 1 : shape.groups,
                numel(Dims(shape.weight_sizes.begin() + 1, shape.weight_sizes.end())).word()),
        finisher_(epilogue, shape.row_strides) {
    cpu::Axes filter;
    for (size_t d = shape.image_sizes.size(); d-- > 2;) {
      positions_.push_back({shape.result_sizes[d], {shape.image_strides[d] * shape.stride[d - 2]}});
      filter.push_back({shape.weight_sizes[d], {shape.image_strides[d] * shape.dilation[d - 2]}});
    }
    positions_.push_back({shape.result_sizes[0], {shape.image_strides[0]}});
    rows_ = cpu::count_positions(positions_);
    cut_terms(filter);
    if (is_depthwise_) {
      find_padding(shape);
    }

    const double work =
        static_cast<double>(rows_) * static_cast<double>(panels_.terms() * shape.weight_sizes[0]);
    const int64_t tiles = divide_up(rows_, layer_tile_rows);
    threads_ = cpu::threads_for_layer(work, tiles * panels_.count());
    int64_t blocks = divide_up(tiles, most_tiles);
    while (blocks < tiles && blocks * panels_.count() % threads_ != 0 &&
           blocks * panels_.count() < 16 * threads_) {
      ++blocks;
    }
    block_rows_ = divide_up(tiles, blocks) * layer_tile_rows;
    items_ = divide_up(rows_, block_rows_) * panels_.count();
  }

  [[nodiscard]] size_t scratch_bytes() const override { return threads_ * sizeof(Room); }

  void run(std::byte* const* operands, std::byte* scratch) override {
    parallel_for(threads_, 1, [&](int64_t begin, int64_t end) {
      Room& room = reinterpret_cast<Room*>(scratch)[begin];
      int64_t located = -1;
      cpu::ResultPatch stored{};
      const int64_t last = items_ * end / threads_;
      for (int64_t item = items_ * begin / threads_; item < last; ++item) {
        const int64_t first = item / panels_.count() * block_rows_;
        const int64_t rows = std::min(block_rows_, rows_ - first);
        if (std::exchange(located, first) != first) {
          cpu::Odometer at(positions_, first);
          for (int64_t row = 0; row < rows; ++row, at.advance()) {
            room.windows[row] = corner_ + at.offsets()[0];
          }
        }
        const cpu::Panels::Panel panel = panels_[item % panels_.count()];
        run_item(operands, panel, first, rows, room);
        stored = {first, rows, stored.columns > 0 ? stored.column : panel.column,
                  stored.columns + panel.columns};
        if (stored.columns >= columns_for_calls || (item + 1) % panels_.count() == 0 ||
            item + 1 == last) {
          finisher_.make_calls(operands, std::exchange(stored, {}));
        }
      }
    });
  }

 private:
  static constexpr int64_t most_tiles = 32;
  static constexpr int64_t longest_stretch = 768;
  /// The row of one panel is too short for the long formulas among the epilogue's calls.
  static constexpr int64_t columns_for_calls = 256;

  struct Stretch {
    std::vector<cpu::TermRun> runs;
    int64_t first = 0;
    int64_t terms = 0;
  };

  struct alignas(64) Room {
    std::array<float, most_tiles * layer_tile_rows * widest_panel> sums;
    std::array<int64_t, most_tiles * layer_tile_rows> windows;
  };

  void cut_terms(const cpu::Axes& filter) {
    const int64_t even =
        is_depthwise_ ? panels_.terms()
                      : divide_up(panels_.terms(), divide_up(panels_.terms(), longest_stretch));
    stretches_.resize(1);
    cpu::Odometer tap(filter, 0);
    for (int64_t term = 0; term < panels_.terms(); tap.advance()) {
      for (int64_t input = 0; input < inputs_;) {
        Stretch& stretch = stretches_.back().terms < even
                               ? stretches_.back()
                               : stretches_.emplace_back(Stretch{{}, term});
        const cpu::TermRun run{tap.offsets()[0] + input,
                               std::min(inputs_ - input, even - stretch.terms)};
        if (!is_depthwise_ && !stretch.runs.empty() &&
            stretch.runs.back().offset + stretch.runs.back().length == run.offset) {
          stretch.runs.back().length += run.length;
        } else {
          stretch.runs.push_back(run);
        }
        stretch.terms += run.length;
        input += run.length;
        term += run.length;
      }
    }
  }

  void find_padding(const LayerShape& shape) {
    in_padding_.assign(1, 0);
    for (int64_t d = std::ssize(shape.padding) - 1, inner_terms = 1; d >= 0;
         inner_terms *= shape.weight_sizes[2 + d--]) {
      corner_ -= shape.padding[d] * shape.image_strides[d + 2];
      const std::vector<uint64_t> inner = std::exchange(in_padding_, {});
      for (int64_t position = 0; position < shape.result_sizes[d + 2]; ++position) {
        uint64_t outside = 0;
        for (int64_t term = 0; term < panels_.terms(); ++term) {
          const int64_t at = (position * shape.stride[d]) - shape.padding[d] +
                             (term / inner_terms % shape.weight_sizes[d + 2] * shape.dilation[d]);
          outside |= static_cast<uint64_t>(at < 0 || at >= shape.image_sizes[d + 2]) << term;
        }
        std::ranges::transform(inner, std::back_inserter(in_padding_),
                               [&](uint64_t terms) { return terms | outside; });
      }
    }
  }

  void run_item(std::byte* const* operands, const cpu::Panels::Panel& panel, int64_t first,
                int64_t rows, Room& room) const {
    const cpu::Finisher::Operands finish = finisher_.operands(operands);
    const float* const image = reinterpret_cast<const float*>(operands[LayerShape::image]) +
                               (is_depthwise_ ? panel.column : panel.group * inputs_);
    const float* const weights =
        reinterpret_cast<const float*>(operands[LayerShape::packed_weights]) + panel.offset;
    const int64_t tiles = divide_up(rows, layer_tile_rows);
    for (const Stretch& stretch : stretches_) {
      const bool is_last = &stretch == &stretches_.back();
      size_t position = is_depthwise_ ? static_cast<size_t>(first) % in_padding_.size() : 0;
      cpu::LayerTile tile{};
      tile.runs = stretch.runs;
      tile.panel = weights + (stretch.first * panel.width);
      tile.width = panel.width;
      tile.accumulates = stretch.first > 0;
      for (int64_t index = 0, row = 0; row < rows; ++index, row += tile.rows) {
        // Two rows are too few to hide the latency, so seven or eight make two tiles of four.
        tile.rows = std::min(rows - row, rows - row == 7 || rows - row == 8 ? 4 : layer_tile_rows);
        for (int64_t r = 0; r < layer_tile_rows; ++r) {
          tile.windows[r] = image + room.windows[row + std::min(r, tile.rows - 1)];
        }
        for (int64_t r = 0; is_depthwise_ && r < layer_tile_rows; ++r) {
          tile.in_padding[r] = in_padding_[position];
          // Spare rows repeat the last.
          position = r + 1 < tile.rows || r + 1 == layer_tile_rows
                         ? (position + 1 < in_padding_.size() ? position + 1 : 0)
                         : position;
        }
        tile.sums =
            room.sums.data() + (stretches_.size() > 1 ? index * layer_tile_rows * widest_panel : 0);
        const cpu::ResultPatch patch{first + row, tile.rows, panel.column, panel.columns};
        if (is_last) {
          fetch(finish, patch);
        }
        cpu::fetch_ahead(tile, stretch.terms, index, tiles);
        is_depthwise_ ? loops_.multiply_channels(tile, panel.columns) : loops_.multiply(tile);
        if (is_last) {
          loops_.finish(finish, tile.sums, patch);
        }
      }
    }
  }

  /// Has what the epilogue will touch arrive while the tile is being summed.
  static void fetch(const cpu::Finisher::Operands& finish, const cpu::ResultPatch& patch) {
    for (int64_t row = patch.row; row < patch.row + patch.rows; ++row) {
      for (int64_t column = patch.column; column < patch.column + patch.columns;
           column += cpu::channel_unit) {
        __builtin_prefetch(finish.result + (row * finish.result_stride) + column, 1);
        if (finish.addend != nullptr) {
          __builtin_prefetch(finish.addend + (row * finish.addend_stride) + column);
        }
      }
    }
  }

  const cpu::LayerLoops& loops_ = cpu::layer_loops();
  bool is_depthwise_;
  /// The channels of one group.
  int64_t inputs_;
  cpu::Panels panels_;
  cpu::Finisher finisher_;
  /// With the strides of the image.
  cpu::Axes positions_;
  std::vector<Stretch> stretches_;
  /// Where the first window begins, and for each position in one image, the terms in the padding.
  int64_t corner_ = 0;
  std::vector<uint64_t> in_padding_;
  int64_t rows_ = 0;
  int64_t block_rows_ = 0;
  int64_t items_ = 0;
  int64_t threads_ = 1;
};

}  // namespace

int64_t cpu::threads_for_layer(double multiplications, int64_t items) {
  const double worthwhile =
      detail::ignores_grain ? num_threads() : multiplications / gemm_work_per_thread;
  return static_cast<int64_t>(std::clamp<double>(
      worthwhile, 1, static_cast<double>(std::min<int64_t>(num_threads(), items))));
}

detail::TaskPtr detail::make_layer(const LayerShape& shape, const Epilogue& epilogue) {
  if (shape.packing == Packing::winograd) {
    return cpu::make_winograd_layer(shape, epilogue);
  }
  if (reads_rows(shape.packing)) {
    return cpu::make_row_layer(shape, epilogue);
  }
  return std::make_unique<DirectLayer>(shape, epilogue);
}

}  // namespace strata
