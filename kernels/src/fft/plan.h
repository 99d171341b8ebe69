#pragma once

#include <compare>
#include <complex>
#include <cstdint>
#include <memory>
#include <vector>

// The tables for Fourier transforms of one length. docs/fft.md describes the algorithms.
namespace strata::cpu::fft {

/// The most transforms that share a vector.
inline constexpr int64_t max_lanes = 16;

/// A butterfly of radix p costs about p steps for each point. Above this, Bluestein's is cheaper.
inline constexpr int64_t max_radix = 67;

enum class Kind : uint8_t { complex, from_real, to_real };

struct Problem {
  /// A real signal of even length is read as a complex one of half that length.
  [[nodiscard]] bool is_packed() const { return kind != Kind::complex && length % 2 == 0; }
  /// The length of the complex transform that does the work.
  [[nodiscard]] int64_t points() const { return is_packed() ? length / 2 : length; }
  /// How many of its inputs are not 0, and how many of its outputs are wanted.
  [[nodiscard]] int64_t inputs() const { return needed(Kind::to_real); }
  [[nodiscard]] int64_t outputs() const { return needed(Kind::from_real); }
  /// Whether it has no prime factor above `max_radix`.
  [[nodiscard]] bool is_smooth() const;

  friend auto operator<=>(const Problem&, const Problem&) = default;

  Kind kind = Kind::complex;
  int64_t length = 1;
  /// Whether the lanes of a vector hold parts of one transform, rather than a transform each.
  bool is_split = false;

 private:
  [[nodiscard]] int64_t needed(Kind halved) const {
    return kind == halved && !is_packed() ? (length / 2) + 1 : points();
  }
};

template <class T>
using Table = std::vector<std::complex<T>>;

/// Splits each run of `span` points into `radix` shorter transforms, in place.
template <class T>
struct Pass {
  int64_t radix = 1;
  int64_t span = 1;
  /// `radix - 1` for each butterfly of a run.
  Table<T> twiddles;
  /// The roots of unity of an odd radix.
  Table<T> roots;
};

/// A forward transform by decimation in frequency, which leaves output k at `order[k]`.
template <class T>
struct RadixPlan {
  int64_t length = 1;
  std::vector<Pass<T>> passes;
  std::vector<int64_t> order;
};

template <class T>
struct Plan {
  /// The length of the transforms that are run: the problem's points, or that of the convolution.
  [[nodiscard]] int64_t padded() const { return first.length * second.length; }
  [[nodiscard]] bool is_convolution() const { return !chirp.empty(); }

  Problem problem;
  RadixPlan<T> first;

  // If it is split: `first` runs down the columns of a matrix, and `second` along its rows.
  RadixPlan<T> second;
  Table<T> twiddles;

  // If it is not: where each output ends up, and each output of the inverse.
  std::vector<int64_t> order;
  std::vector<int64_t> inverse_order;

  // Bluestein's algorithm: the transform is `chirp * F(filter * F(chirp * x))`.
  Table<T> chirp;
  Table<T> filter;

  /// If it is packed: what relates outputs k and `points - k` to those of the real signal.
  Table<T> mirror_twiddles;
};

template <class T>
[[nodiscard]] Plan<T> make_plan(const Problem& problem);

/// `make_plan`, through a cache that all threads share.
template <class T>
[[nodiscard]] std::shared_ptr<const Plan<T>> cached_plan(const Problem& problem);

}  // namespace strata::cpu::fft
