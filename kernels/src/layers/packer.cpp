// Puts a layer's weights in the order in which its loops read them.
#include <strata/kernels/parallel.h>

#include <array>

#include "layers/panels.h"
#include "support/transfer.h"

namespace strata {
namespace {

using detail::Packing;

constexpr int64_t winograd_terms = 16;

/// The terms of a panel go by the positions in the filter, and then by the input channels.
class Packer final : public detail::Task {
 public:
  Packer(Packing packing, const Dims& sizes, const Dims& strides, int64_t groups)
      : is_winograd_(packing == Packing::winograd),
        inputs_(sizes[1]),
        strides_(strides),
        panels_(sizes[0], packing == Packing::depthwise ? 1 : groups,
                inputs_ * (is_winograd_ ? winograd_terms
                                        : numel(Dims(sizes.begin() + 2, sizes.end())).word())) {
    for (size_t d = sizes.size(); d-- > 2;) {
      filter_.push_back({sizes[d], {strides[d]}});
    }
  }

  void run(std::byte* const* operands, std::byte* /*scratch*/) override {
    const int64_t grain = cpu::divide_up(1 << 15, panels_.terms() * cpu::widest_panel);
    parallel_for(panels_.count(), grain, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const cpu::Panels::Panel panel = panels_[index];
        float* const to = reinterpret_cast<float*>(operands[0]) + panel.offset;
        float* const from = reinterpret_cast<float*>(operands[1]) + (panel.column * strides_[0]);
        if (panel.columns < panel.width) {
          std::fill_n(to, panel.width * panels_.terms(), 0);
        }
        is_winograd_ ? transform(panel, from, to) : copy(panel, from, to);
      }
    });
  }

 private:
  void copy(const cpu::Panels::Panel& panel, float* from, float* to) const {
    constexpr int64_t size = sizeof(float);
    cpu::Odometer tap(filter_, 0);
    for (int64_t term = 0; term < panels_.terms(); term += inputs_, tap.advance()) {
      cpu::copy_tile(
          {reinterpret_cast<std::byte*>(to + (term * panel.width)), panel.width * size, size},
          {reinterpret_cast<std::byte*>(from + tap.offsets()[0]), strides_[1] * size,
           strides_[0] * size},
          {inputs_, panel.columns}, size);
    }
  }

  void transform(const cpu::Panels::Panel& panel, const float* from, float* to) const {
    const auto spread = [](double a, double b, double c) {
      return std::array{a, (a + b + c) / 2, (a - b + c) / 2, c};
    };
    for (int64_t input = 0; input < inputs_; ++input) {
      for (int64_t column = 0; column < panel.columns; ++column) {
        const float* const filter = from + (column * strides_[0]) + (input * strides_[1]);
        std::array<std::array<double, 4>, 3> rows{};
        for (int64_t y = 0; y < 3; ++y) {
          const float* const row = filter + (y * strides_[2]);
          rows[y] = spread(row[0], row[strides_[3]], row[2 * strides_[3]]);
        }
        for (int64_t x = 0; x < 4; ++x) {
          for (int64_t y = 0; const double weight : spread(rows[0][x], rows[1][x], rows[2][x])) {
            to[(((((4 * y++) + x) * inputs_) + input) * panel.width) + column] =
                static_cast<float>(weight);
          }
        }
      }
    }
  }

  bool is_winograd_;
  int64_t inputs_;
  Dims strides_;
  cpu::Axes filter_;
  cpu::Panels panels_;
};

}  // namespace

SymInt detail::packed_count(Packing packing, const Shape& sizes, int64_t groups) {
  const int64_t apart = packing == Packing::depthwise ? 1 : groups;
  const SymInt filled =
      (sizes[0] / apart + (cpu::channel_unit - 1)) / cpu::channel_unit * cpu::channel_unit;
  const SymInt taps =
      packing == Packing::winograd ? winograd_terms : numel(Shape(sizes.begin() + 2, sizes.end()));
  return apart * filled * sizes[1] * taps;
}

detail::TaskPtr detail::make_packer(Packing packing, const Dims& sizes, const Dims& strides,
                                    int64_t groups) {
  return std::make_unique<Packer>(packing, sizes, strides, groups);
}

}  // namespace strata
