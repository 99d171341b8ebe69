#include "reductions/cumulative.h"

#include <strata/kernels/parallel.h>

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "support/elementwise.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

/// Unsigned for integers, so that overflow wraps.
template <class T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double,
                                 std::conditional_t<std::is_integral_v<T>, uint64_t, T>>;

/// A contiguous tensor as `outer` blocks of `inner` lanes side by side, each `length` long.
struct Lanes {
  Lanes(const Tensor& x, std::optional<int64_t> dim) {
    for (int64_t d = 0; d < x.dim(); ++d) {
      int64_t& others = d < dim ? outer : inner;
      (!dim || d == dim ? length : others) *= x.size(d);
    }
  }

  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

/// How many adjacent lanes advance together. Their totals stay in the first-level cache.
constexpr int64_t tile = 256;

/// Runs down each lane, which must not be empty: `total = first(at)` for its first element, then
/// `total = next(total, at)` for each other, and at the end `finish(lane, total)`.
template <class First, class Next, class Finish>
void fold_lanes(Lanes lanes, bool reverse, First first, Next next, Finish finish) {
  const int64_t tiles = (lanes.inner + tile - 1) / tile;
  const int64_t grain = 1 + (elementwise_grain / (lanes.length * std::min(lanes.inner, tile)));
  parallel_for(lanes.outer * tiles, grain, [=](int64_t begin, int64_t end) {
    const auto [outer, length, inner] = lanes;
    const int64_t step = reverse ? -inner : inner;
    std::array<decltype(first(0)), tile> totals;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t block = tiles == 1 ? task : task / tiles;
      const int64_t column = (task - (block * tiles)) * tile;
      const int64_t width = std::min(tile, inner - column);
      int64_t at = (((block * length) + (reverse ? length - 1 : 0)) * inner) + column;
      if (width == 1) {  // A lone total stays in a register.
        auto total = first(at);
        for (int64_t i = 1; i < length; ++i) {
          total = next(total, at += step);
        }
        finish((block * inner) + column, total);
        continue;
      }
      for (int64_t j = 0; j < width; ++j) {
        totals[j] = first(at + j);
      }
      for (int64_t i = 1; i < length; ++i) {
        at += step;
#pragma omp simd
        for (int64_t j = 0; j < width; ++j) {
          totals[j] = next(totals[j], at + j);
        }
      }
      for (int64_t j = 0; j < width; ++j) {
        finish((block * inner) + column + j, totals[j]);
      }
    }
  });
}

/// Keeps every total of the fold that starts with an element of `from` and goes on by `next`.
template <class T, class Next>
void scan_lanes(Lanes lanes, bool reverse, const T* from, T* to, Next next) {
  const auto keep = [to](Total<T> total, int64_t at) {
    to[at] = static_cast<T>(total);
    return total;
  };
  fold_lanes(
      lanes, reverse, [=](int64_t at) { return keep(static_cast<Total<T>>(from[at]), at); },
      [=](Total<T> total, int64_t at) { return keep(next(total, at), at); },
      [](int64_t /*lane*/, Total<T> /*total*/) {});
}

/// Calls `fill(from, to)` with the elements of `self` and `out`, in the type that they are read as.
template <class Fill>
void with_elements(const Tensor& self, const Tensor& out, const Fill& fill) {
  if (out.numel() == 0) {
    return;
  }
  const auto fill_as = [&]<class T>(std::type_identity<T>) {
    const Tensor source = staged_contiguous<T>(to(self, out.dtype()));
    fill_staged<T>(out, [&](const Tensor& stage) {
      fill(source.borrowed_data<const T>(), stage.borrowed_data<T>());
    });
  };
  if (is_complex(out.dtype())) {
    fill_as(std::type_identity<std::complex<double>>());
  } else {
    visit_accumulator(out.dtype(), fill_as);
  }
}

template <class Join>
void scan(const Tensor& self, int64_t dim, bool reverse, Join join, const Tensor& out) {
  with_elements(self, out, [&]<class T>(const T* from, T* to) {
    scan_lanes(Lanes(self, dim), reverse, from, to, [=](Total<T> total, int64_t at) {
      return join(total, static_cast<Total<T>>(from[at]));
    });
  });
}

/// Several partial products hide the latency of a multiplication.
constexpr int64_t partial_products = 16;

template <class T>
T product_of_run(const T* from, int64_t count) {
  std::array<Total<T>, partial_products> partial;
  partial.fill(1);
  for (; count >= partial_products; count -= partial_products, from += partial_products) {
#pragma omp simd
    for (int64_t j = 0; j < partial_products; ++j) {
      partial[j] *= static_cast<Total<T>>(from[j]);
    }
  }
  Total<T> total = std::accumulate(partial.begin(), partial.end(), Total<T>{1}, std::multiplies());
  for (int64_t i = 0; i < count; ++i) {
    total *= static_cast<Total<T>>(from[i]);
  }
  return static_cast<T>(total);
}

}  // namespace

void cumsum(const Tensor& self, int64_t dim, const Tensor& out) {
  scan(self, dim, false, std::plus(), out);
}

void cumprod(const Tensor& self, int64_t dim, const Tensor& out) {
  scan(self, dim, false, std::multiplies(), out);
}

void prod(const Tensor& self, std::optional<int64_t> dim, const Tensor& out) {
  if (self.numel() == 0) {
    fill_(out, 1);
    return;
  }
  const Lanes lanes(self, dim);
  with_elements(self, out, [&]<class T>(const T* from, T* to) {
    if (lanes.inner == 1 && lanes.length >= 4 * partial_products) {
      parallel_for(lanes.outer, 1 + (elementwise_grain / lanes.length),
                   [&](int64_t begin, int64_t end) {
                     for (int64_t row = begin; row < end; ++row) {
                       to[row] = product_of_run(from + (row * lanes.length), lanes.length);
                     }
                   });
      return;
    }
    const auto element = [from](int64_t at) { return static_cast<Total<T>>(from[at]); };
    fold_lanes(
        lanes, false, element, [=](Total<T> total, int64_t at) { return total * element(at); },
        [to](int64_t lane, Total<T> total) { to[lane] = static_cast<T>(total); });
  });
}

void recurrence(const Tensor& terms, const Tensor& factors, int64_t dim, bool reverse,
                const Tensor& out) {
  if (!factors.defined()) {
    scan(terms, dim, reverse, std::plus(), out);
    return;
  }
  with_elements(terms, out, [&]<class T>(const T* from, T* to) {
    if constexpr (!std::is_integral_v<T>) {
      const Lanes lanes(terms, dim);
      const Tensor links = staged_contiguous<T>(factors);
      const T* const link = links.borrowed_data<T>() + (reverse ? lanes.inner : 0);
      scan_lanes(lanes, reverse, from, to,
                 [=](Total<T> total, int64_t at) { return from[at] + (link[at] * total); });
    }
  });
}

}  // namespace strata::cpu
