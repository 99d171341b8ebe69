// The commonest element, the distinct slices, and the ways to choose elements.
#include <strata/kernels/copy.h>
#include <strata/kernels/cumulative.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/rearranging.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/sorting.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <limits>
#include <span>
#include <vector>

#include "special/definitions.h"
#include "support/arithmetic_dtype.h"
#include "support/checks.h"
#include "support/leading_batch.h"
#include "support/shape_parts.h"

namespace strata {
namespace {

/// In sorted order, the first of the longest runs ends where an element is furthest from the start
/// of its run. The sort is stable, so that element is also the last of its value.
std::tuple<Tensor, Tensor> mode_composite(const Tensor& self, int64_t dim, bool keepdim) {
  require_real(self.dtype(), "self");
  dim = wrap_dim(dim, self.dim());
  const Tensor rows = movedim(atleast_1d(self), dim, -1);
  if (!expect(rows.sym_size(-1) > 0)) {
    throw ShapeError("argument 'self' has shape {}, so dim {} has no element to choose",
                     self.sym_sizes(), dim);
  }
  const auto [sorted, order] = sort(detach(rows));
  const Tensor places = arange(rows.sym_size(-1), self.device());
  const Tensor starts = std::get<0>(cummax(places * (sorted != roll(sorted, {1}, {-1})), -1));
  const Tensor found = gather(order, -1, argmax(places - starts, -1, true));
  Shape shape = self.sym_sizes();
  if (self.dim() > 0 && keepdim) {
    shape[dim] = 1;
  } else if (self.dim() > 0) {
    shape.erase(shape.begin() + dim);
  }
  return {view(gather(rows, -1, found), shape), view(found, shape)};
}

TensorSpec row_order_shape(const TensorSpec& self) {
  require_arithmetic(self.dtype);
  require_real(self.dtype, "self");
  if (self.dim() < 2) {
    throw ShapeError("argument 'self' has shape {}, but must have at least 2 dimensions",
                     self.shape);
  }
  return {all_but_last(self.shape, 1), DType::int64};
}

/// As in ATen, it gives all three results, whatever was asked for.
std::tuple<Tensor, Tensor, Tensor> unique_dim_composite(const Tensor& self, int64_t dim,
                                                        bool /*sorted*/, bool /*return_inverse*/,
                                                        bool /*return_counts*/) {
  if (self.dim() == 0) {
    throw ShapeError("argument 'self' has shape [], so along dim {} there is nothing to compare",
                     dim);
  }
  const Tensor x = detach(self);
  const Tensor order = call<"strata::row_order">(flatten(unsqueeze(movedim(x, dim, 0), 1), 1));
  const auto [values, run, counts] =
      unique_consecutive(index_select(x, dim, order), true, true, dim);
  return {values, scatter(run, 0, order, run), counts};
}

/// The number of ways to choose `r` of `n` things.
int64_t ways_to_choose(int64_t n, int64_t r) {
  int64_t ways = r <= n ? 1 : 0;
  for (int64_t k = 0; k < std::min(r, n - r); ++k) {
    if (ways > std::numeric_limits<int64_t>::max() / n) {
      throw ValueError("argument 'r' is {}, which gives more combinations than a tensor can hold",
                       r);
    }
    ways = ways * (n - k) / (k + 1);
  }
  return ways;
}

/// The positions depend on the size alone, so they are a constant.
Tensor combinations_composite(const Tensor& self, int64_t r, bool with_replacement) {
  require_rank({"self", self.spec()}, 1);
  if (r < 0) {
    throw ValueError("argument 'r' is {}, but may not be negative", r);
  }
  if (r == 0) {
    return clone(narrow(self, 0, 0, 0));
  }
  // How far each position can rise.
  const int64_t slack = self.size(0) - (with_replacement ? 1 : r);
  if (slack < 0) {
    return view(clone(narrow(self, 0, 0, 0)), {0, r});
  }
  const int64_t count = ways_to_choose(slack + r, r);
  const Tensor positions = Tensor::allocate({{count, r}, DType::int64});
  const std::span all(positions.borrowed_data<int64_t>(), static_cast<size_t>(positions.numel()));
  const int64_t gap = with_replacement ? 0 : 1;
  for (int64_t row = 0; row < count; ++row) {
    const std::span next = all.subspan(row * r, r);
    int64_t column = 0;
    next[0] = 0;
    if (row > 0) {  // The last position that can rise does, and those after it start again.
      std::ranges::copy(all.subspan((row - 1) * r, r), next.begin());
      column = r - 1;
      while (next[column] == slack + (gap * column)) {
        --column;
      }
      ++next[column];
    }
    for (++column; column < r; ++column) {
      next[column] = next[column - 1] + gap;
    }
  }
  return view(index_select(self, 0, tensor(all, self.device())), {count, r});
}

}  // namespace

void define_frequency_ops(Builtins& libs) {
  libs.strata.define("row_order(Tensor self) -> Tensor")
      .shape(row_order_shape)
      .batch(batch_all_first)
      .tag(Tag::non_differentiable);
  Library& lib = libs.aten;
  lib.define("mode(Tensor self, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor indices)")
      .composite(mode_composite)
      .tag(Tag::reduction);
  lib.define(
         "unique_dim(Tensor self, int dim, bool sorted=True, bool return_inverse=False, bool "
         "return_counts=False) -> (Tensor, Tensor, Tensor)")
      .composite(unique_dim_composite)
      .tag(Tag::data_dependent);
  lib.define(
         "unique_dim_consecutive(Tensor self, int dim, bool return_inverse=False, bool "
         "return_counts=False) -> (Tensor, Tensor, Tensor)")
      .composite([](const Tensor& self, int64_t dim, bool return_inverse, bool return_counts) {
        return unique_consecutive(self, return_inverse, return_counts, dim);
      })
      .tag(Tag::data_dependent);
  lib.define("combinations(Tensor self, int r=2, bool with_replacement=False) -> Tensor")
      .composite(combinations_composite);
}

}  // namespace strata
