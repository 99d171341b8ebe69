#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "fft/plan.h"

// The vector loops of the Fourier transforms.
namespace strata::cpu::fft {

/// Numbers at equal distances. Distances count real numbers.
template <class T>
struct Line {
  [[nodiscard]] static Line adjacent(T* data) { return {.data = data}; }
  [[nodiscard]] bool is_adjacent() const { return !is_real && step == 2 && imag == 1; }

  T* data = nullptr;
  int64_t step = 2;
  /// From a real part to its imaginary part.
  int64_t imag = 1;
  /// Whether imaginary parts are read as 0, and are not written.
  bool is_real = false;
};

/// A line for each of the first `count` lanes of a vector.
template <class T>
struct Lines {
  Line<T> line;
  int64_t length = 0;
  int64_t count = 0;
  /// From `line.data`.
  std::array<int64_t, max_lanes> starts{};
  /// The distance from each start to the next, or 0 if it varies.
  int64_t spacing = 0;
};

/// What a copy does to each number, in this order.
template <class T>
struct LineMap {
  bool conjugates_before = false;
  /// One for each number, or null.
  const std::complex<T>* factors = nullptr;
  bool conjugates_after = false;
  T scale = 1;
};

template <class T>
struct Loops {
  /// How many `T` the `work` of transforms of `length` points must hold. It must be aligned.
  [[nodiscard]] int64_t work_size(int64_t length) const {
    return 2 * lanes * (max_radix + std::max(length, lanes));
  }

  int64_t lanes;

  /// Solves the problem of a plan that is not split. `work` is for `2 * padded + 1` points if it
  /// is a convolution, and `padded + 1` if not.
  void (*transform_lines)(const Plan<T>& plan, const Lines<T>& from, const Lines<T>& to,
                          bool is_inverse, T scale, T* work);

  /// A forward transform of neighbouring columns. Any `factors` multiply its input, and are laid
  /// out as that is.
  void (*transform_columns)(const RadixPlan<T>& plan, const Lines<T>& from,
                            const std::complex<T>* factors, const Lines<T>& to, T scale, T* work);

  void (*copy_line)(const Line<T>& from, const Line<T>& to, const LineMap<T>& map, int64_t begin,
                    int64_t end);

  /// For a packed plan, converts points k and `points - k` of adjacent `data` between the spectrum
  /// of the real signal and that of the packed one. `begin` and `end` are from 1 to `points / 2 +
  /// 1`.
  void (*mirror_line)(const Plan<T>& plan, T* data, int64_t begin, int64_t end);
};

/// Those for the instruction set in use.
template <class T>
[[nodiscard]] const Loops<T>& loops();

}  // namespace strata::cpu::fft
