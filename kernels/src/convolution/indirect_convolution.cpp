#include "convolution/indirect_convolution.h"

#include <strata/kernels/parallel.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "products/gemm.h"
#include "support/geometry.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "convolution/indirect_convolution.cpp"
#include "simd/simd.h"
// Compiled for each target.
#include "simd/vector-inl.h"

// A matrix product whose rows, one for each window, are never copied together. It reads them
// through a table of pointers to pixels, with an entry for each *tap*, or position in the window. A
// *tile* is a few windows, and a *panel* a few filters; their sums stay in registers over all the
// taps.
HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

using enum cpu::Convolution::Part;
using Floats = hn::CappedTag<float, 8>;

constexpr int64_t lanes = vec::lanes<Floats>;
// Twelve sums, two vectors of weights and a pixel fit sixteen registers.
constexpr int64_t tile_windows = 6;
constexpr int64_t panel_filters = 2 * lanes;

/// Panels of this many weights stay in the L2 cache while the tiles pass by.
constexpr int64_t block_weights = 1 << 16;

/// Depth, height and width.
using Point = std::array<int64_t, 3>;

struct Tap {
  /// Where its weights start within a panel.
  int64_t offset;
  std::array<const float*, tile_windows> pixels;
};

/// Where each tap lies, from the first corner of its window.
std::vector<Point> tap_positions(const cpu::Windows& axes) {
  std::vector<Point> positions;
  for (int64_t i = 0; i < axes[0].kernel; ++i) {
    for (int64_t j = 0; j < axes[1].kernel; ++j) {
      for (int64_t k = 0; k < axes[2].kernel; ++k) {
        positions.push_back({i * axes[0].dilation, j * axes[1].dilation, k * axes[2].dilation});
      }
    }
  }
  return positions;
}

struct Product {
  /// Whether `corner + step` lies in the image.
  [[nodiscard]] HWY_INLINE bool is_inside(const Point& corner, const Point& step) const {
    const auto fits = [&](size_t d) {
      return corner[d] + step[d] >= 0 && corner[d] + step[d] < axes[d].size;
    };
    return fits(0) && fits(1) && fits(2);
  }

  /// How many elements lie before the pixel at `corner` of `sample`, which may be in the padding.
  [[nodiscard]] HWY_INLINE int64_t offset_of(int64_t sample, const Point& corner) const {
    const int64_t row = (((sample * axes[0].size) + corner[0]) * axes[1].size) + corner[1];
    return ((row * axes[2].size) + corner[2]) * channels;
  }

  /// Lists the taps that meet the image in some window of the tile that starts at window `first`.
  [[nodiscard]] std::span<const Tap> find_taps(int64_t first, std::span<Tap> room) const {
    Point corner{};
    int64_t start = 0;
    int64_t column = 0;
    bool has_interior = false;
    for (int64_t w = 0; w < tile_windows; ++w) {
      if (w > 0 && ++column < axes[2].count) {  // Most windows are the right neighbour of the last.
        corner[2] += axes[2].stride;
        start += axes[2].stride * channels;
      } else {
        int64_t rest = std::min(first + w, windows - 1);  // Spare windows repeat the last.
        column = rest % axes[2].count;
        for (int64_t d = 2; d >= 0; --d) {
          corner[d] = (rest % axes[d].count * axes[d].stride) - axes[d].padding;
          rest /= axes[d].count;
        }
        start = offset_of(rest, corner);
      }
      const bool is_interior = is_inside(corner, {}) && is_inside(corner, positions.back());
      has_interior = has_interior || is_interior;
      for (size_t t = 0; t < shifts.size(); ++t) {
        room[t].pixels[w] =
            is_interior || is_inside(corner, positions[t]) ? pixels + (start + shifts[t]) : padding;
      }
    }
    size_t count = 0;
    for (size_t t = 0; t < shifts.size(); ++t) {
      if (has_interior || std::ranges::count(room[t].pixels, padding) != tile_windows) {
        room[t].offset = static_cast<int64_t>(t) * channels * panel_filters;
        if (count != t) {
          room[count] = room[t];
        }
        ++count;
      }
    }
    return room.first(count);
  }

  /// Fills the features of the tile that starts at window `first`, for one panel.
  HWY_NOINLINE void multiply(std::span<const Tap> taps, int64_t first, int64_t panel) const {
    const Floats d;
    std::array<std::array<hn::Vec<Floats>, 2>, tile_windows> sums;
#pragma GCC unroll 6
    for (int64_t w = 0; w < tile_windows; ++w) {
      sums[w][0] = sums[w][1] = hn::Zero(d);
    }
    for (const Tap& tap : taps) {
      const float* from = weights + (panel * panel_size) + tap.offset;
#pragma GCC unroll 4
      for (int64_t c = 0; c < channels; ++c, from += panel_filters) {
        const auto low = hn::LoadU(d, from);
        const auto high = hn::LoadU(d, from + lanes);
#pragma GCC unroll 6
        for (int64_t w = 0; w < tile_windows; ++w) {
          const auto x = hn::Set(d, tap.pixels[w][c]);
          sums[w][0] = hn::MulAdd(x, low, sums[w][0]);
          sums[w][1] = hn::MulAdd(x, high, sums[w][1]);
        }
      }
    }
    const int64_t filter = panel * panel_filters;
    const auto low = bias == nullptr ? hn::Zero(d) : hn::LoadU(d, bias + filter);
    const auto high = bias == nullptr ? hn::Zero(d) : hn::LoadU(d, bias + filter + lanes);
#pragma GCC unroll 6
    for (int64_t w = 0; w < tile_windows; ++w) {
      float* const to = out + (std::min(first + w, windows - 1) * filters) + filter;
      hn::StoreU(sums[w][0] + low, d, to);
      hn::StoreU(sums[w][1] + high, d, to + lanes);
    }
  }

  cpu::Windows axes;
  std::vector<Point> positions;
  /// The same, in elements.
  std::vector<int64_t> shifts{};
  /// In all the samples.
  int64_t windows;
  int64_t channels;
  int64_t filters;
  int64_t panel_size;
  const float* pixels;
  /// One pixel of zeros.
  const float* padding;
  /// [panels, taps, channels, filters of a panel]
  const float* weights;
  const float* bias;
  float* out;
};

bool convolve_indirectly(const cpu::Convolution& task) {
  const int64_t filters = task[weight].size(0);
  const int64_t channels = task[weight].size(1);
  const int64_t panels = filters / panel_filters;
  const Tensor packed = contiguous(
      movedim(unflatten(movedim(task[weight], 1, -1), 0, {panels, panel_filters}), 1, -1));
  // The padding is multiplied in some tiles and left out in others, so it must give zeros.
  if (!std::isfinite(sum(packed).item<float>())) {
    return false;
  }
  const Tensor bias = task.bias.defined() ? contiguous(task.bias) : Tensor();
  const std::vector<float> padding(channels);
  Product product{.axes = task.windows,
                  .positions = tap_positions(task.windows),
                  .windows = task[features].numel() / filters,
                  .channels = channels,
                  .filters = filters,
                  .panel_size = packed.numel() / panels,
                  .pixels = task[image].borrowed_data<float>(),
                  .padding = padding.data(),
                  .weights = packed.borrowed_data<float>(),
                  .bias = bias.defined() ? bias.borrowed_data<float>() : nullptr,
                  .out = task[features].borrowed_data<float>()};
  for (const Point& position : product.positions) {
    product.shifts.push_back(product.offset_of(0, position));
  }
  // Blocks of equal size, so that the threads get equal work.
  int64_t block = std::clamp<int64_t>(block_weights / product.panel_size, 1, panels);
  while (panels % block != 0) {
    --block;
  }
  const int64_t tiles = cpu::divide_up(product.windows, tile_windows);
  const int64_t grain = cpu::divide_up(static_cast<int64_t>(cpu::gemm_work_per_thread),
                                       tile_windows * block * product.panel_size);
  parallel_for(panels / block * tiles, grain, [&](int64_t begin, int64_t end) HWY_ATTR {
    std::vector<Tap> room(product.positions.size());
    for (int64_t item = begin; item < end; ++item) {
      const int64_t first = item % tiles * tile_windows;
      const std::span<const Tap> taps = product.find_taps(first, room);
      for (int64_t panel = 0; panel < block; ++panel) {
        product.multiply(taps, first, (item / tiles * block) + panel);
      }
    }
  });
  return true;
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

HWY_EXPORT(convolve_indirectly);

bool cpu::try_indirect_convolution(const Convolution& task) {
  using enum Convolution::Part;
  const Staging dense{DType::float32,
                      suggest_memory_format(task[image].spec(), task[features].spec())};
  if (task.result != features || task.groups != 1 || dense.layout == MemoryFormat::contiguous ||
      !dense.suits(task[image]) || !dense.suits(task[features])) {
    return false;
  }
  const int64_t filters = task[weight].size(0);
  const int64_t channels = task[weight].size(1);
  // Short sums do not repay the table, nor few windows the packing of the weights.
  const bool is_worthwhile = channels >= 64 && task[weight].numel() > filters * channels &&
                             task[features].numel() >= 64 * filters;
  // Sixteen filters make whole panels with every instruction set.
  return is_worthwhile && filters % 16 == 0 && HWY_DYNAMIC_DISPATCH(convolve_indirectly)(task);
}

}  // namespace strata
#endif
