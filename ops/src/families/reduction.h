#pragma once

#include <strata/dispatch/library.h>
#include <strata/ops/reduction_rule.h>

#include <optional>

// The reductions share one layout of arguments: `self`, then optionally `dim` and `keepdim`, then
// optionally `dtype`. Their rules read a call through that layout.
namespace strata {

/// The arguments of a call to any reduction.
struct ReductionCall {
  explicit ReductionCall(Arguments args, EmptyDims empty = EmptyDims::mean_all);

  const Tensor& self;
  ReducedDims dims;
  bool keepdim;
  std::optional<DType> dtype;
};

/// The batch rule of any reduction that has the arguments `self`, `dim` and `keepdim`, wherever
/// they stand.
[[nodiscard]] BatchResult batch_reduction(const BatchCall& call);

/// Defines a reduction by its rule, which gives it its tag, its shape rule, its batch rule and its
/// CPU kernel. Its results are contiguous. The caller adds the derivative.
OpBuilder<Op> define_reduction(Library& lib, std::string_view schema, const ReductionRule& rule,
                               SourceLocation where = {});

/// For sums and products: the `dtype` argument, or else that of `self` with integers made int64.
[[nodiscard]] DType total_dtype(DType self, std::optional<DType> dtype);

}  // namespace strata
