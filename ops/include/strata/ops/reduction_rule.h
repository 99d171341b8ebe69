#pragma once

#include <strata/core/tensor.h>
#include <strata/dispatch/op.h>
#include <strata/ops/combine.h>

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)

namespace strata {

/// What an empty list of dimensions stands for.
enum class EmptyDims : uint8_t { mean_all, mean_none };

/// The dimensions that one call reduces.
class ReducedDims {
 public:
  // Each throws ShapeError for a dimension that `rank` lacks or that is named twice. With no
  // dimension given, all are reduced.
  explicit ReducedDims(int64_t rank, std::optional<int64_t> dim = std::nullopt);
  ReducedDims(int64_t rank, const std::optional<Dims>& dims, EmptyDims empty = EmptyDims::mean_all);

  [[nodiscard]] bool has(int64_t dim) const { return ((mask_ >> dim) & 1) != 0; }
  [[nodiscard]] bool has_all() const { return mask_ == ReducedDims(rank_).mask_; }
  [[nodiscard]] Dims list() const;

  /// How many elements of a tensor of `shape` go into each result.
  [[nodiscard]] SymInt count(const Shape& shape) const;
  [[nodiscard]] Shape result_shape(const Shape& shape, bool keepdim) const;

  /// A view of a result, or of its gradient, that broadcasts against the input.
  [[nodiscard]] Tensor align(const Tensor& result, bool keepdim) const;

 private:
  int64_t rank_;
  uint64_t mask_;
};

/// What a reduction gives once its elements are combined.
enum class Finish : uint8_t {
  value,
  /// The sum of floating elements over their count.
  mean,
  /// Where the first extreme or NaN is among the reduced elements, in row-major order.
  index,
  value_and_index,
};

/// How a reduction's values combine, which is all that a loop needs to know. For each result:
///
///     total = identity_of(combine, element_dtype)      // kept in accumulator(element_dtype)
///     for each element x:  total = combine(total, x cast to element_dtype)
///     result = finish(total)                           // rounded once
///
/// The elements may be combined in any order. The operator's arguments are `self`, then optionally
/// `dim` and `keepdim`, then optionally `dtype`.
struct ReductionRule {
  /// From the dtype of `self`, and the `dtype` argument if there is one. May throw TypeError.
  using DTypeRule = DType (*)(DType self, std::optional<DType> dtype);

  /// The narrowest dtype that a backend may keep the total in. A floating product is kept in
  /// float64, since a part of it can be far out of range while the whole is not.
  [[nodiscard]] constexpr DType accumulator(DType element) const {
    if (combine == Combine::max || combine == Combine::min) {
      return element;
    }
    if (combine == Combine::multiply && is_inexact(element)) {
      return is_complex(element) ? DType::complex128 : DType::float64;
    }
    return accumulation_dtype(element);
  }

  Combine combine = Combine::add;
  Finish finish = Finish::value;
  /// What each element is cast to first.
  DTypeRule element_dtype = [](DType self, std::optional<DType> /*dtype*/) { return self; };
  /// Of the value, where it is not that of the elements. Indices are int64.
  DTypeRule value_dtype = nullptr;
  /// Whether it is an error to reduce no elements.
  bool needs_elements = false;
  EmptyDims empty_dims = EmptyDims::mean_all;
  /// For an overload that has no `dim`, the full name of the one that has.
  const char* over_dims = nullptr;
};

/// The rule of `sum`, `mean`, `prod`, `amax`, `argmax`, `any` and their like. Null for any other
/// operator, such as `var`, which passes over its elements twice, or a composite.
[[nodiscard]] const ReductionRule* reduction_rule(const Op& op);

}  // namespace strata

#pragma GCC visibility pop
