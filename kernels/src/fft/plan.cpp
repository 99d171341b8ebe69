#include "fft/plan.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <type_traits>

#include "fft/transform.h"
#include "support/geometry.h"

namespace strata::cpu::fft {
namespace {

/// `exp(-2 pi i k / n)`, correct to about a rounding. Each is the product of entries of two short
/// tables, in a wider type, since a sine for each would cost more than the transform.
template <class T>
class RootsOfUnity {
 public:
  explicit RootsOfUnity(int64_t n)
      : shift_(static_cast<int>(std::bit_width(static_cast<uint64_t>(n))) / 2), n_(n) {
    for (int64_t k = 0; k < int64_t{1} << shift_; ++k) {
      fine_.push_back(computed(k));
    }
    for (int64_t k = 0; k < n; k += int64_t{1} << shift_) {
      coarse_.push_back(computed(k));
    }
  }

  /// `k` must be less than `n`.
  [[nodiscard]] std::complex<T> operator[](int64_t k) const {
    if (4 * k % n_ == 0) {
      return static_cast<std::complex<T>>(computed(k));
    }
    const std::complex<Wide> a = coarse_[k >> shift_];
    const std::complex<Wide> b = fine_[k & ((int64_t{1} << shift_) - 1)];
    return {static_cast<T>((a.real() * b.real()) - (a.imag() * b.imag())),
            static_cast<T>((a.real() * b.imag()) + (a.imag() * b.real()))};
  }

 private:
  using Wide = std::conditional_t<std::is_same_v<T, float>, double, long double>;

  /// Whole quarters of a turn are exact.
  [[nodiscard]] std::complex<Wide> computed(int64_t k) const {
    const Wide angle = std::numbers::pi_v<Wide> / 2 * static_cast<Wide>(4 * k % n_) / n_;
    std::complex<Wide> root(std::cos(angle), -std::sin(angle));
    for (int64_t quarter = 0; quarter < 4 * k / n_; ++quarter) {
      root = {root.imag(), -root.real()};
    }
    return root;
  }

  int shift_;
  int64_t n_;
  Table<Wide> fine_;
  Table<Wide> coarse_;
};

/// The radices of the passes for a smooth length.
Dims radices_of(int64_t length) {
  Dims radices;
  int twos = std::countr_zero(static_cast<uint64_t>(length));
  length >>= twos;
  while (twos > 0) {
    const int taken = twos == 4 ? 2 : std::min(twos, 3);  // 4 * 4 is quicker than 8 * 2.
    radices.push_back(int64_t{1} << taken);
    twos -= taken;
  }
  for (int64_t prime = 3; length > 1; prime += 2) {
    for (; length % prime == 0; length /= prime) {
      radices.push_back(prime);
    }
  }
  return radices;
}

/// Roughly the cycles for one vector of transforms, with its loads and stores.
int64_t estimated_cost(int64_t length) {
  int64_t per_point = 4;
  for (const int64_t radix : radices_of(length)) {
    per_point += 3 + (radix % 2 == 0 ? radix / 2 : radix - 1);
  }
  return length * per_point;
}

struct Split {
  int64_t first;
  int64_t second;
  int64_t cost;
};

/// A matrix of `length` points that is nearly square, and whose sides fill whole vectors best.
Split best_split(int64_t length) {
  Split best{length, 1, std::numeric_limits<int64_t>::max()};
  const auto root = static_cast<int64_t>(std::sqrt(static_cast<double>(length)));
  for (int64_t side = root; side > 0 && (best.second == 1 || 3 * side > 2 * root); --side) {
    if (length % side == 0) {
      const int64_t other = length / side;
      const int64_t cost = (divide_up(other, max_lanes) * estimated_cost(side)) +
                           (divide_up(side, max_lanes) * estimated_cost(other));
      best = cost < best.cost ? Split{other, side, cost} : best;
    }
  }
  return best;
}

Split layout_of(int64_t length, bool is_split) {
  return is_split ? best_split(length) : Split{length, 1, estimated_cost(length)};
}

/// The cheapest for a convolution that needs `least` points.
Split padded_layout(int64_t least, bool is_split) {
  Split best{1, 1, std::numeric_limits<int64_t>::max()};
  for (int64_t sevens = 1; sevens <= 49; sevens *= 7) {
    for (int64_t fives = 1; fives <= 125; fives *= 5) {
      for (int64_t threes = 1; threes <= 27; threes *= 3) {
        const int64_t odd = sevens * fives * threes;
        const auto twos = std::bit_ceil(static_cast<uint64_t>(divide_up(least, odd)));
        const Split split = layout_of(odd * static_cast<int64_t>(twos), is_split);
        best = split.cost < best.cost ? split : best;
      }
    }
  }
  return best;
}

template <class T>
RadixPlan<T> make_radix_plan(int64_t length) {
  const RootsOfUnity<T> roots(length);
  RadixPlan<T> plan{.length = length, .passes = {}, .order = {0}};
  int64_t span = length;
  for (const int64_t radix : radices_of(length)) {
    Pass<T>& pass = plan.passes.emplace_back();
    pass.radix = radix;
    pass.span = span;
    const int64_t runs = length / span;
    span /= radix;
    for (int64_t j = 0; j < span; ++j) {
      for (int64_t q = 1; q < radix; ++q) {
        pass.twiddles.push_back(roots[j * q * runs]);
      }
    }
    for (int64_t q = 0; radix % 2 == 1 && q < radix; ++q) {
      pass.roots.push_back(roots[q * (length / radix)]);
    }
    for (int64_t k = runs; k < runs * radix; ++k) {
      plan.order.push_back(plan.order[k % runs] + (k / runs * span));
    }
  }
  return plan;
}

/// Since 2jk = (j + k)^2 - j^2 - k^2, a transform is a correlation with `exp(-pi i m^2 / n)`.
template <class T>
void add_convolution(Plan<T>& plan) {
  const int64_t n = plan.problem.points();
  const int64_t padded = plan.padded();
  const RootsOfUnity<double> roots(2 * n);
  Table<double> filter(padded);
  plan.chirp.reserve(n);
  int64_t square = 0;
  for (int64_t m = 0; m < plan.problem.inputs() + plan.problem.outputs() - 1; ++m) {
    const std::complex<double> root = roots[square];
    filter[m == 0 ? 0 : padded - m] = root;
    if (m < n) {
      plan.chirp.emplace_back(std::conj(root));
    }
    square = (square + (2 * m) + 1) % (2 * n);
  }
  transform_once(filter, 1 / static_cast<double>(padded));
  plan.filter = Table<T>(filter.begin(), filter.end());
}

template <class T>
void add_orders(Plan<T>& plan) {
  const int64_t n = plan.problem.points();
  for (int64_t k = 0; k < n; ++k) {
    plan.order.push_back(plan.is_convolution() ? k : plan.first.order[k]);
  }
  // Output k of the inverse is output -k of the forward transform.
  plan.inverse_order = plan.order;
  std::reverse(plan.inverse_order.begin() + 1, plan.inverse_order.end());
  plan.order.push_back(n);  // A packed signal has one more.
}

}  // namespace

bool Problem::is_smooth() const {
  int64_t rest = points() >> std::countr_zero(static_cast<uint64_t>(points()));
  for (int64_t prime = 3; prime <= max_radix && rest > max_radix; prime += 2) {
    while (rest % prime == 0) {
      rest /= prime;
    }
  }
  return rest <= max_radix;
}

template <class T>
Plan<T> make_plan(const Problem& problem) {
  const bool is_smooth = problem.is_smooth();
  const Split split =
      is_smooth ? layout_of(problem.points(), problem.is_split)
                : padded_layout(problem.inputs() + problem.outputs() - 1, problem.is_split);
  Plan<T> plan;
  plan.problem = problem;
  plan.first = make_radix_plan<T>(split.first);
  plan.second = make_radix_plan<T>(split.second);
  if (!is_smooth) {
    add_convolution(plan);
  }
  if (problem.is_split) {
    const RootsOfUnity<T> roots(plan.padded());
    plan.twiddles.reserve(plan.padded());
    for (int64_t j = 0; j < split.second; ++j) {
      for (int64_t k = 0; k < split.first; ++k) {
        plan.twiddles.push_back(roots[j * k]);
      }
    }
  } else {
    add_orders(plan);
  }
  if (problem.is_packed()) {
    const RootsOfUnity<T> roots(problem.length);
    plan.mirror_twiddles.reserve((problem.points() / 2) + 1);
    for (int64_t k = 0; k <= problem.points() / 2; ++k) {
      const std::complex<T> root = roots[k];
      const std::complex<T> turned(root.imag(), -root.real());
      plan.mirror_twiddles.push_back(problem.kind == Kind::from_real ? turned : std::conj(turned));
    }
  }
  return plan;
}

template Plan<float> make_plan(const Problem& problem);
template Plan<double> make_plan(const Problem& problem);

}  // namespace strata::cpu::fft
