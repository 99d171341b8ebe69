#include "layers/layer_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/layer_loops.cpp"
#include "simd/simd.h"
// Compiled for each target.
#include "layers/unrolled-inl.h"
#include "simd/places-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

using cpu::LayerTile;
using cpu::widest_panel;
using Operands = cpu::Finisher::Operands;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

constexpr int64_t float_lanes = vec::lanes<Floats>;
// A full tile takes three quarters of the registers.
constexpr int panel_vectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

template <int Rows, int Vectors>
HWY_NOINLINE void multiply_in_registers(const LayerTile& tile) {
  const Floats d;
  std::array<Vector, size_t{Rows} * Vectors> sums;
  unrolled<Rows * Vectors>([&](int i) HWY_ATTR { sums[i] = hn::Zero(d); });
  const float* panel = tile.panel;
  const auto* upcoming = reinterpret_cast<const char*>(tile.upcoming);
  const int64_t step = tile.fetch_step;
  for (const auto [offset, length] : tile.runs) {
    std::array<const float*, Rows> ends;
    unrolled<Rows>([&, end = offset + length](int r) HWY_ATTR { ends[r] = tile.windows[r] + end; });
    for (int64_t term = -length; term != 0;
         ++term, panel += Vectors * float_lanes, upcoming += step) {
      __builtin_prefetch(upcoming, 0, 2);
      unrolled<Rows * Vectors>([&](int i) HWY_ATTR {
        const Vector weights = hn::Load(d, panel + (i % Vectors * float_lanes));
        sums[i] = hn::MulAdd(hn::Set(d, ends[i / Vectors][term]), weights, sums[i]);
      });
    }
  }
  float* const out = tile.sums;
  const auto place = [&](int i) {
    return out + (i / Vectors * widest_panel) + (i % Vectors * float_lanes);
  };
  if (tile.accumulates) {
    unrolled<Rows * Vectors>([&](int i) HWY_ATTR { sums[i] = sums[i] + hn::Load(d, place(i)); });
  }
  unrolled<Rows * Vectors>([&](int i) HWY_ATTR { hn::Store(sums[i], d, place(i)); });
}

template <int Vectors = panel_vectors>
void multiply_panel(const LayerTile& tile) {
  if constexpr (Vectors * float_lanes > cpu::channel_unit) {
    if (tile.width < Vectors * float_lanes) {
      multiply_panel<Vectors - 1>(tile);
      return;
    }
  }
  if (tile.rows > 4) {
    multiply_in_registers<cpu::layer_tile_rows, Vectors>(tile);
  } else if (tile.rows > 2) {
    multiply_in_registers<4, Vectors>(tile);
  } else {
    multiply_in_registers<2, Vectors>(tile);
  }
}

template <bool MeetsPadding>
void multiply_by_channel(const LayerTile& tile, int64_t columns) {
  static constexpr std::array<float, widest_panel> zeros{};
  const Floats d;
  vec::each_place(d, 0, columns, [&](auto at) HWY_ATTR {
    std::array<Vector, cpu::layer_tile_rows> sums;
    unrolled<cpu::layer_tile_rows>([&](int r) HWY_ATTR { sums[r] = hn::Zero(d); });
    const float* panel = tile.panel + at.offset;
    for (uint64_t term = 1; const cpu::TermRun& run : tile.runs) {
      const Vector weights = hn::Load(d, std::exchange(panel, panel + tile.width));
      unrolled<cpu::layer_tile_rows>([&](int r) HWY_ATTR {
        const bool is_outside = MeetsPadding && (tile.in_padding[r] & term) != 0;
        sums[r] = hn::MulAdd(at.load(is_outside ? zeros.data() : tile.windows[r] + run.offset),
                             weights, sums[r]);
      });
      term <<= 1U;
    }
    unrolled<cpu::layer_tile_rows>(
        [&](int r) HWY_ATTR { hn::Store(sums[r], d, tile.sums + (r * widest_panel) + at.offset); });
  });
}

void multiply_channels(const LayerTile& tile, int64_t columns) {
  const bool meets_padding =
      std::ranges::any_of(tile.in_padding, [](uint64_t terms) { return terms != 0; });
  meets_padding ? multiply_by_channel<true>(tile, columns)
                : multiply_by_channel<false>(tile, columns);
}

/// The epilogue for one vector of channels. What is absent is a number that changes nothing.
template <class Place>
class ChannelFinish {
 public:
  HWY_INLINE ChannelFinish(const Operands& operands, Place at)
      : operands_(operands),
        at_(at),
        bias_(load(operands.bias, -0.0F)),
        centre_(load(operands.centre, 0)),
        scale_(load(operands.scale, 1)),
        shift_(load(operands.shift, -0.0F)) {}

  HWY_INLINE void store(Vector sum, int64_t row) const {
    Vector result = hn::MulAdd(sum + bias_ - centre_, scale_, shift_);
    if (operands_.addend != nullptr) {
      result = result + at_.load(operands_.addend + (row * operands_.addend_stride));
    }
    if (operands_.rectifies) {
      result = vec::no_less_than(result, hn::Zero(Floats()));
    }
    at_.store(result, operands_.result + (row * operands_.result_stride));
  }

 private:
  [[nodiscard]] HWY_INLINE Vector load(const float* numbers, float otherwise) const {
    return numbers != nullptr ? at_.load(numbers) : hn::Set(Floats(), otherwise);
  }

  /// A copy, so that no store seems to change it.
  Operands operands_;
  Place at_;
  Vector bias_;
  Vector centre_;
  Vector scale_;
  Vector shift_;
};

/// For a whole panel with at most an addend, as in most products of a backward pass.
HWY_INLINE void store_sums(const Operands operands, const float* sums, cpu::ResultPatch patch) {
  const Floats d;
  for (int64_t row = patch.row; row < patch.row + patch.rows; ++row, sums += widest_panel) {
    float* const result = operands.result + (row * operands.result_stride) + patch.column;
    unrolled<panel_vectors>([&](int v) HWY_ATTR {
      Vector sum = hn::Load(d, sums + (v * float_lanes));
      if (operands.addend != nullptr) {
        sum = sum + hn::LoadU(d, operands.addend + (row * operands.addend_stride) + patch.column +
                                     (v * float_lanes));
      }
      hn::StoreU(sum, d, result + (v * float_lanes));
    });
  }
}

void finish_sums(const Operands& operands, const float* sums, const cpu::ResultPatch& given) {
  const cpu::ResultPatch patch = given;
  const bool is_plain = operands.bias == nullptr && operands.centre == nullptr &&
                        operands.scale == nullptr && operands.shift == nullptr &&
                        !operands.rectifies;
  if (is_plain && patch.columns == panel_vectors * float_lanes) {
    store_sums(operands, sums, patch);
    return;
  }
  vec::each_place(Floats(), patch.column, patch.column + patch.columns, [&](auto at) HWY_ATTR {
    const ChannelFinish finish(operands, at);
    const float* const own = sums + (at.offset - patch.column);
    for (int64_t r = 0; r < patch.rows; ++r) {
      finish.store(hn::Load(Floats(), own + (r * widest_panel)), patch.row + r);
    }
  });
}

// Winograd's F(2, 3), along both dimensions. Unlike the forms for more results, it lets no element
// reach a result whose window it is not in, so NaN and huge values spread as they do directly.

void transform_patch(const cpu::WinogradPatch& given, int64_t channels, float* to, int64_t stride) {
  const Floats d;
  const cpu::WinogradPatch patch = given;
  const auto spread = [](Vector a, Vector b, Vector c, Vector e)
                          HWY_ATTR { return std::array{a - c, b + c, c - b, b - e}; };
  for (int64_t c = 0; c < channels; c += float_lanes) {
    std::array<std::array<Vector, 4>, 4> rows;
    unrolled<4>([&](int y) HWY_ATTR {
      const auto at = [&](int x) HWY_ATTR { return hn::LoadU(d, patch[(4 * y) + x] + c); };
      rows[y] = spread(at(0), at(1), at(2), at(3));
    });
    unrolled<4>([&](int x) HWY_ATTR {
      const auto column = spread(rows[0][x], rows[1][x], rows[2][x], rows[3][x]);
      unrolled<4>([&](int y)
                      HWY_ATTR { hn::Store(column[y], d, to + (((4 * y) + x) * stride) + c); });
    });
  }
}

bool finish_patch(const Operands& operands, const cpu::WinogradSums& given) {
  const Floats d;
  const cpu::WinogradSums patch = given;
  const auto gather = [](Vector a, Vector b, Vector c, Vector e)
                          HWY_ATTR { return std::array{a + b + c, b - c - e}; };
  Vector doubts = hn::Zero(d);
  vec::each_place(d, patch.column, patch.column + patch.columns, [&](auto at) HWY_ATTR {
    const float* const own = patch.sums + (at.offset - patch.column);
    std::array<std::array<Vector, 2>, 4> rows;
    unrolled<4>([&](int y) HWY_ATTR {
      const auto sum = [&](int x)
                           HWY_ATTR { return hn::Load(d, own + (((4 * y) + x) * patch.stride)); };
      rows[y] = gather(sum(0), sum(1), sum(2), sum(3));
    });
    const ChannelFinish finish(operands, at);
    unrolled<2>([&](int x) HWY_ATTR {
      const auto column = gather(rows[0][x], rows[1][x], rows[2][x], rows[3][x]);
      doubts = hn::MulAdd(column[0] + column[1], hn::Zero(d), doubts);
      unrolled<2>([&](int y) HWY_ATTR {
        if (const int64_t row = patch.rows[(2 * y) + x]; row >= 0) {
          finish.store(column[y], row);
        }
      });
    });
  });
  return hn::AllTrue(d, doubts == hn::Zero(d));
}

const cpu::LayerLoops& all_layer_loops() {
  static constexpr cpu::LayerLoops loops = {panel_vectors * float_lanes,
                                            multiply_panel<>,
                                            multiply_channels,
                                            finish_sums,
                                            transform_patch,
                                            finish_patch};
  return loops;
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

HWY_EXPORT(all_layer_loops);

const cpu::LayerLoops& cpu::layer_loops() { return HWY_DYNAMIC_DISPATCH(all_layer_loops)(); }

}  // namespace strata
#endif
