#pragma once

#include <strata/dispatch/library.h>

#include <cstdint>
#include <optional>

// The reductions share one layout of arguments: `self`, then optionally `dim` and `keepdim`, then
// optionally `dtype`. Their rules read a call through that layout.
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

/// The arguments of a call to any reduction.
struct ReductionCall {
  explicit ReductionCall(Arguments args, EmptyDims empty = EmptyDims::mean_all);

  const Tensor& self;
  ReducedDims dims;
  bool keepdim;
  std::optional<DType> dtype;
};

/// What sets one reduction's shape rule apart from the others'.
struct ReductionTraits {
  /// Gives the first result's dtype, or throws TypeError.
  DType (*result_dtype)(const ReductionCall& call) = nullptr;
  /// Whether it is an error to reduce no elements.
  bool needs_elements = false;
  /// Whether a second result holds int64 indices.
  bool has_indices = false;
  EmptyDims empty_dims = EmptyDims::mean_all;
  /// For an overload that has no `dim`, the full name of the one that has.
  const char* over_dims = nullptr;
};

/// The batch rule of any reduction that has the arguments `self`, `dim` and `keepdim`, wherever
/// they stand.
[[nodiscard]] BatchResult batch_reduction(const BatchCall& call);

/// Defines a reduction with its tag, its shape rule and its batch rule. Its results are contiguous.
OpBuilder<Op> define_reduction(Library& lib, std::string_view schema, ReductionTraits traits,
                               SourceLocation where = {});

}  // namespace strata
