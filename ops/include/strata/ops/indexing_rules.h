#pragma once

#include <strata/core/tensor.h>
#include <strata/kernels/views.h>
#include <strata/ops/combine.h>
#include <strata/ops/selection.h>

#include <cstdint>
#include <optional>
#include <string_view>

#pragma GCC visibility push(default)

// The parts of the indexing operators' rules that a backend's kernels need too. A kernel that
// writes in place, or makes its own result, calls the checks itself.
namespace strata {

/// A tensor of rank 0 has a dimension 0 all the same, of one element.
[[nodiscard]] inline Tensor at_least_1d(const Tensor& x) {
  return x.dim() == 0 ? unsqueeze(x, 0) : x;
}

/// The check of `_local_scalar_dense`, which gives the first element of any tensor that has one.
void require_some_element(const TensorSpec& self);

[[nodiscard]] TensorSpec gather_spec(const TensorSpec& self, int64_t dim, const TensorSpec& index);

/// The corner of a scatter's `src` that `index` covers, in the shape of `index`.
[[nodiscard]] Tensor covered_part(const Tensor& src, const Tensor& index);

/// What the argument `reduce` of `scatter_reduce` asks for.
struct ScatterReduce {
  std::string_view name;
  Combine combine;
  bool is_mean = false;
};

[[nodiscard]] ScatterReduce parse_scatter_reduce(std::string_view name);

/// How many values each element of a scattered mean is made from.
[[nodiscard]] Tensor mean_counts(const Shape& shape, int64_t dim, const Tensor& index,
                                 bool include_self);

/// The shape that the arguments of `masked_select` broadcast to.
[[nodiscard]] Shape masked_shape(const TensorSpec& self, const TensorSpec& mask);

[[nodiscard]] TensorSpec masked_scatter_spec(const TensorSpec& self, const TensorSpec& mask,
                                             const TensorSpec& source);

/// Checks all of a call to `index_put` that needs no data.
Selection put_selection(const TensorSpec& self, IndexSpecSpan indices, const TensorSpec& values,
                        bool accumulate);

/// The rest of that check, once the masks have been counted.
void check_put_values(const TensorSpec& values, const Shape& selected);

/// Whether a call to `index_put` is `self[mask] = number`, which needs no positions.
[[nodiscard]] bool is_masked_fill(const Selection& selection, const TensorSpec& values,
                                  bool accumulate);

/// The checks of `repeat_interleave`, before and after its counts are added up.
void check_repeats(const TensorSpec& repeats, std::optional<SymInt> output_size);
void check_repeat_total(SymInt total, std::optional<SymInt> output_size);

}  // namespace strata

#pragma GCC visibility pop
