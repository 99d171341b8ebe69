// A 3 x 3 convolution by Winograd's method. Each *patch* of 4 x 4 positions is transformed, which
// turns the convolution into 16 matrix products, and their sums are transformed into 2 x 2 results.
#include <strata/kernels/parallel.h>

#include <cmath>
#include <vector>

#include "layers/panels.h"

namespace strata::cpu {
namespace {

using detail::LayerShape;

/// An *item* of work is a panel for a *block* of patches.
class WinogradLayer final : public detail::Task {
 public:
  WinogradLayer(const LayerShape& shape, const detail::Epilogue& epilogue)
      : shape_(shape),
        inputs_(shape.weight_sizes[1]),
        panels_(shape.weight_sizes[0], 1, products * inputs_),
        finisher_(epilogue, shape.row_strides),
        zeros_(inputs_),
        down_(divide_up(shape.result_sizes[2], 2)),
        across_(divide_up(shape.result_sizes[3], 2)),
        patches_(shape.result_sizes[0] * down_ * across_) {
    const int64_t tiles = divide_up(patches_, layer_tile_rows);
    const auto weights = static_cast<double>(panels_.terms() * shape.weight_sizes[0]);
    threads_ = threads_for_layer(static_cast<double>(patches_) * weights, tiles * panels_.count());
    // Weights that outgrow the L2 cache are read again for each block, so then those are larger.
    int64_t blocks = divide_up(tiles, weights * sizeof(float) > 512 << 10 ? most_tiles : 2);
    while (blocks < tiles && blocks * panels_.count() % threads_ != 0 &&
           blocks * panels_.count() < 16 * threads_) {
      ++blocks;
    }
    block_patches_ = divide_up(tiles, blocks) * layer_tile_rows;
    items_ = divide_up(patches_, block_patches_) * panels_.count();
    // One line more, so that the 16 matrices do not compete for the same places in the cache.
    factors_stride_ = (block_patches_ * inputs_) + channel_unit;
    sums_stride_ = (block_patches_ * widest_panel) + channel_unit;
  }

  [[nodiscard]] size_t scratch_bytes() const override {
    return threads_ * floats_per_thread() * sizeof(float);
  }

  void run(std::byte* const* operands, std::byte* scratch) override {
    parallel_for(threads_, 1, [&](int64_t begin, int64_t end) {
      float* const factors = reinterpret_cast<float*>(scratch) + (begin * floats_per_thread());
      float* const sums = factors + (products * factors_stride_);
      const Finisher::Operands finish = finisher_.operands(operands);
      int64_t transformed = -1;
      for (int64_t item = items_ * begin / threads_; item < items_ * end / threads_; ++item) {
        const int64_t first = item / panels_.count() * block_patches_;
        const int64_t count = std::min(block_patches_, patches_ - first);
        if (std::exchange(transformed, first) != first) {
          for_each_patch(first, count, [&](int64_t i, const Corner& corner) {
            loops_.transform_patch(patch_at(operands, corner), inputs_, factors + (i * inputs_),
                                   factors_stride_);
          });
        }
        const Panels::Panel panel = panels_[item % panels_.count()];
        multiply(reinterpret_cast<const float*>(operands[LayerShape::packed_weights]), panel,
                 factors, count, sums);
        for_each_patch(first, count, [&](int64_t i, const Corner& corner) {
          store(operands, finish, corner,
                {sums + (i * widest_panel), sums_stride_, rows_at(corner), panel.column,
                 panel.columns});
        });
      }
    });
  }

 private:
  static constexpr int64_t products = 16;
  static constexpr int64_t most_tiles = 9;

  /// The first of a patch's results.
  struct Corner {
    int64_t sample;
    int64_t y;
    int64_t x;
  };

  [[nodiscard]] int64_t floats_per_thread() const {
    return products * (factors_stride_ + sums_stride_);
  }

  template <class Visit>
  void for_each_patch(int64_t first, int64_t count, const Visit& visit) const {
    Corner at{first / (down_ * across_), 2 * (first / across_ % down_), 2 * (first % across_)};
    for (int64_t i = 0; i < count; ++i) {
      visit(i, at);
      at.x += 2;
      if (at.x == 2 * across_) {
        at = at.y + 2 == 2 * down_ ? Corner{at.sample + 1, 0, 0} : Corner{at.sample, at.y + 2, 0};
      }
    }
  }

  [[nodiscard]] WinogradPatch patch_at(std::byte* const* operands, const Corner& corner) const {
    const Dims& strides = shape_.image_strides;
    const float* const image =
        reinterpret_cast<const float*>(operands[LayerShape::image]) + (corner.sample * strides[0]);
    WinogradPatch patch;
    for (int64_t i = 0; i < 4; ++i) {
      const int64_t y = corner.y + i - shape_.padding[0];
      for (int64_t j = 0; j < 4; ++j) {
        const int64_t x = corner.x + j - shape_.padding[1];
        const bool is_inside =
            y >= 0 && y < shape_.image_sizes[2] && x >= 0 && x < shape_.image_sizes[3];
        patch[(4 * i) + j] =
            is_inside ? image + (y * strides[2]) + (x * strides[3]) : zeros_.data();
      }
    }
    return patch;
  }

  [[nodiscard]] std::array<int64_t, 4> rows_at(const Corner& corner) const {
    const int64_t height = shape_.result_sizes[2];
    const int64_t width = shape_.result_sizes[3];
    const int64_t first = (((corner.sample * height) + corner.y) * width) + corner.x;
    const bool has_right = corner.x + 1 < width;
    const bool has_below = corner.y + 1 < height;
    return {first, has_right ? first + 1 : -1, has_below ? first + width : -1,
            has_right && has_below ? first + width + 1 : -1};
  }

  void multiply(const float* weights, const Panels::Panel& panel, const float* factors,
                int64_t count, float* sums) const {
    const TermRun run{0, inputs_};
    const int64_t tiles = divide_up(count, layer_tile_rows);
    LayerTile tile{};
    tile.runs = {&run, 1};
    tile.width = panel.width;
    for (int64_t product = 0; product < products; ++product) {
      tile.panel = weights + panel.offset + (product * inputs_ * panel.width);
      for (int64_t index = 0; index < tiles; ++index) {
        const int64_t row = index * layer_tile_rows;
        tile.rows = std::min(count - row, layer_tile_rows);
        for (int64_t r = 0; r < layer_tile_rows; ++r) {
          tile.windows[r] = factors + (product * factors_stride_) +
                            ((row + std::min(r, tile.rows - 1)) * inputs_);
        }
        tile.sums = sums + (product * sums_stride_) + (row * widest_panel);
        fetch_ahead(tile, inputs_, index, tiles);
        loops_.multiply(tile);
      }
    }
  }

  void store(std::byte* const* operands, const Finisher::Operands& finish, const Corner& corner,
             const WinogradSums& sums) const {
    const bool is_finite = loops_.finish_patch(finish, sums);
    for (int64_t i = 0; i < 4; ++i) {
      if (sums.rows[i] >= 0) {
        const ResultPatch result{sums.rows[i], 1, sums.column, sums.columns};
        if (!is_finite) [[unlikely]] {
          sum_directly(operands, finish, patch_at(operands, corner).data() + (i / 2 * 4) + (i % 2),
                       result);
        }
        finisher_.make_calls(operands, result);
      }
    }
  }

  /// The transforms subtract an infinity from itself, and may overflow where the sum does not.
  /// `window` is the first of nine positions in a patch.
  void sum_directly(std::byte* const* operands, const Finisher::Operands& finish,
                    const float* const* window, const ResultPatch& result) const {
    const Dims& strides = shape_.weight_strides;
    const float* const weights = reinterpret_cast<const float*>(operands[LayerShape::weights]) +
                                 (result.column * strides[0]);
    alignas(64) std::array<float, widest_panel> sums{};
    for (int64_t term = 0; term < 9 * inputs_; ++term) {
      const int64_t y = term / inputs_ / 3;
      const int64_t x = term / inputs_ % 3;
      const float factor = window[(4 * y) + x][term % inputs_];
      if (std::isnan(factor)) {
        sums.fill(factor);
        break;
      }
      const float* const own =
          weights + (term % inputs_ * strides[1]) + (y * strides[2]) + (x * strides[3]);
      for (int64_t column = 0; column < result.columns; ++column) {
        sums[column] += factor * own[column * strides[0]];
      }
    }
    loops_.finish(finish, sums.data(), result);
  }

  const LayerLoops& loops_ = layer_loops();
  LayerShape shape_;
  int64_t inputs_;
  Panels panels_;
  Finisher finisher_;
  std::vector<float> zeros_;
  /// The patches of one sample.
  int64_t down_;
  int64_t across_;
  int64_t patches_;
  int64_t block_patches_ = 0;
  int64_t items_ = 0;
  int64_t threads_ = 1;
  int64_t factors_stride_ = 0;
  int64_t sums_stride_ = 0;
};

}  // namespace

detail::TaskPtr make_winograd_layer(const LayerShape& shape, const detail::Epilogue& epilogue) {
  return std::make_unique<WinogradLayer>(shape, epilogue);
}

}  // namespace strata::cpu
