#pragma once

#include <strata/kernels/copy.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <span>
#include <utility>

#include "support/shape_parts.h"

namespace strata {

/// Joins to the rows of a stack of matrices the batch dimensions that its partners lack.
///
/// A partner that is expanded instead gets a gradient for each position in the batch, which may be
/// far more memory than the whole job needs.
class RowFolding {
 public:
  /// `partners` are the shapes of stacks that broadcast to `batch`.
  RowFolding(const Shape& batch, std::span<const Shape> partners) : batch_(batch), rest_(batch) {
    Dims folded;
    const int64_t rank = std::ssize(batch);
    for (int64_t d = 0; d < rank; ++d) {
      const bool is_lacking = std::ranges::all_of(partners, [&](const Shape& shape) {
        const int64_t own = d + std::ssize(shape) - 2 - rank;
        return !is_known(batch[d] == 1) &&
               (own < 0 || (!is_known(shape[own] == batch[d]) && guard_or_false(shape[own] == 1)));
      });
      (is_lacking ? folded : order_).push_back(d);
      if (is_lacking) {
        count_ *= std::exchange(rest_[d], 1);
      }
    }
    is_empty_ = folded.empty();
    for (const int64_t d : folded) {
      order_.push_back(d);
    }
    order_.push_back(rank);
    order_.push_back(rank + 1);
  }

  [[nodiscard]] bool is_empty() const { return is_empty_; }
  /// The batch, with sizes of 1 for the dimensions that are folded.
  [[nodiscard]] const Shape& rest() const { return rest_; }

  /// `x` keeps the sizes that it has in the other dimensions.
  [[nodiscard]] Tensor fold(const Tensor& x) const {
    Shape shape = joined(Shape(order_.size() - x.sym_sizes().size(), 1), x.sym_sizes());
    Shape folded = shape;
    for (size_t d = 0; d < batch_.size(); ++d) {
      if (is_known(rest_[d] == 1)) {
        shape[d] = batch_[d];
        folded[d] = 1;
      }
    }
    folded[batch_.size()] *= count_;
    return reshape(permute(expand(x, shape), order_), folded);
  }

  /// A view of a result for the whole batch, whose matrices have `rows` rows.
  [[nodiscard]] Tensor unfold(const Tensor& result, SymInt rows) const {
    const Shape whole = joined(batch_, {rows, result.sym_size(-1)});
    Shape shape;
    Dims inverse(order_.size());
    for (const int64_t d : order_) {
      inverse[d] = std::ssize(shape);
      shape.push_back(whole[d]);
    }
    return permute(reshape(result, shape), inverse);
  }

 private:
  Shape batch_;
  Shape rest_;
  /// The dimensions that stay, those that are folded, and the two of a matrix.
  Dims order_;
  SymInt count_ = 1;
  bool is_empty_ = true;
};

/// Whether expanding two stacks of rows to `batch` at most doubles the memory that pairing their
/// rows needs. That is then quicker than folding, which copies the operands and the result.
[[nodiscard]] inline bool is_cheap_to_expand(const Shape& a, const Shape& b, const Shape& batch) {
  if (identical(all_but_last(a, 2), all_but_last(b, 2))) {
    return true;
  }
  constexpr int64_t negligible = 1 << 14;
  const SymInt m = a[a.size() - 2];
  const SymInt n = b[b.size() - 2];
  const SymInt given = numel(a) + numel(b);
  const SymInt expanded = numel(batch) * (m + n) * a.back();
  return is_known(expanded - given <= given + (numel(batch) * m * n) + negligible);
}

/// `f(a, b, batch)`, which has an element for each row of `a` and each row of `b`, but with neither
/// stack broadcast. The result is contiguous.
template <class F>
[[nodiscard]] Tensor pair_rows_folded(const Tensor& a, const Tensor& b, const Shape& batch,
                                      const F& f) {
  const RowFolding of_a(batch, {&b.sym_sizes(), 1});
  const RowFolding of_b(of_a.rest(), {&a.sym_sizes(), 1});
  const Tensor pairs = f(of_a.fold(a), of_b.fold(b), of_b.rest());
  const Tensor by_b = of_b.unfold(transpose(pairs, -2, -1), b.sym_size(-2));
  return contiguous(of_a.unfold(transpose(by_b, -2, -1), a.sym_size(-2)));
}

}  // namespace strata
