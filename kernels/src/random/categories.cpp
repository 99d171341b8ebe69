#include "random/categories.h"

#include <strata/kernels/parallel.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "support/elementwise.h"

namespace strata::cpu {
namespace {

/// Weights as the leaves of a binary tree of sums, so that a draw or a removal takes logarithmic
/// time. Node i has the children 2i and 2i + 1, and the leaves are the second half.
class SumTree {
 public:
  explicit SumTree(int64_t leaves) : leaves_(leaves), sums_(2 * static_cast<size_t>(leaves)) {}

  void assign(const double* weights) {
    for (int64_t i = 0; i != leaves_; ++i) {
      if (!std::isfinite(weights[i]) || weights[i] < 0) {
        throw ValueError("argument 'self' holds {}, but weights must be finite and at least 0",
                         weights[i]);
      }
      sums_[leaves_ + i] = weights[i];
    }
    for (int64_t node = leaves_ - 1; node > 0; --node) {
      add_up(node);
    }
    if (std::isinf(total())) {
      throw ValueError("argument 'self' has a row whose sum overflows; scale it down");
    }
  }

  [[nodiscard]] double total() const { return sums_[1]; }

  /// However the sums were rounded, it never enters a branch that has no weight.
  [[nodiscard]] int64_t pick(double fraction) const {
    double rest = fraction * total();
    int64_t node = 1;
    while (node < leaves_) {
      node *= 2;
      if (sums_[node] == 0 || (rest >= sums_[node] && sums_[node + 1] > 0)) {
        rest -= sums_[node];
        ++node;
      }
    }
    return node - leaves_;
  }

  void remove(int64_t leaf) {
    sums_[leaves_ + leaf] = 0;
    for (int64_t node = (leaves_ + leaf) / 2; node > 0; node /= 2) {
      add_up(node);
    }
  }

 private:
  void add_up(int64_t node) { sums_[node] = sums_[2 * node] + sums_[(2 * node) + 1]; }

  int64_t leaves_;
  std::vector<double> sums_;
};

Tensor packed_doubles(const Tensor& x) {
  Tensor packed = Tensor::allocate({x.sym_sizes(), DType::float64});
  copy_elements(packed, x);
  return packed;
}

}  // namespace

void pick_categories(const Tensor& weights, const Tensor& fractions, bool replacement,
                     const Tensor& out) {
  if (out.numel() == 0) {
    return;
  }
  const int64_t categories = weights.size(-1);
  const int64_t draws = out.size(-1);
  const Tensor packed_weights = packed_doubles(weights);
  const Tensor packed_fractions = packed_doubles(fractions);
  const auto* const all_weights = packed_weights.borrowed_data<double>();
  const auto* const all_fractions = packed_fractions.borrowed_data<double>();
  auto* const picks = out.borrowed_data<int64_t>();
  const int64_t grain = std::max<int64_t>(elementwise_grain / (categories + draws), 1);
  parallel_for(out.numel() / draws, grain, [&](int64_t begin, int64_t end) {
    SumTree tree(categories);
    for (int64_t row = begin; row != end; ++row) {
      tree.assign(all_weights + (row * categories));
      for (int64_t draw = 0; draw != draws; ++draw) {
        if (tree.total() == 0) {
          throw ValueError("argument 'self' has a row with {} positive weights, but needs {}", draw,
                           replacement ? 1 : draws);
        }
        const int64_t at = (row * draws) + draw;
        picks[at] = tree.pick(all_fractions[at]);
        if (!replacement) {
          tree.remove(picks[at]);
        }
      }
    }
  });
}

}  // namespace strata::cpu
