#pragma once

#include <strata/core/tensor.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace strata::cpu {

/// The most tensors that one loop can walk together.
inline constexpr size_t max_operands = 5;

/// A distance in bytes for each operand of a loop.
using Offsets = std::array<int64_t, max_operands>;

/// One level of a loop nest.
struct Axis {
  int64_t size = 1;
  Offsets strides{};
};

/// A loop nest, innermost level first.
using Axes = SmallVector<Axis, 6>;

/// Makes the nest as shallow as it can be: drops axes of size 1, orders the rest by the strides of
/// operand `leader`, and merges neighbours that every operand crosses in equal steps. Leaves at
/// least one axis.
void simplify(Axes& axes, size_t leader = 0);

/// How many positions the nest has.
[[nodiscard]] int64_t count_positions(std::span<const Axis> axes);

/// Steps through a nest that is not empty, keeping each operand's offset without multiplying.
class Odometer {
 public:
  /// Starts `position` steps in. `axes` must outlive it.
  Odometer(std::span<const Axis> axes, int64_t position);

  [[nodiscard]] const Offsets& offsets() const { return offsets_; }
  [[nodiscard]] int64_t index(size_t axis) const { return indices_[axis]; }

  /// After the last position comes the first.
  void advance() {
    for (size_t a = 0; a != axes_.size(); ++a) {
      if (++indices_[a] != axes_[a].size) {
        move(axes_[a], 1);
        return;
      }
      indices_[a] = 0;
      move(axes_[a], 1 - axes_[a].size);
    }
  }

 private:
  void move(const Axis& axis, int64_t steps) {
    for (size_t i = 0; i != max_operands; ++i) {
      offsets_[i] += steps * axis.strides[i];
    }
  }

  std::span<const Axis> axes_;
  Dims indices_;
  Offsets offsets_{};
};

[[nodiscard]] inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace strata::cpu
