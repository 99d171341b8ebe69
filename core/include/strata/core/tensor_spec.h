#pragma once

#include <strata/core/dtype.h>
#include <strata/core/shape.h>

#include <cstdint>
#include <string>
#include <utility>

#pragma GCC visibility push(default)

namespace strata {

/// All there is to know about a tensor short of where it lives: what shape rules take and give.
/// Strides and the offset count elements.
struct TensorSpec {
  TensorSpec() = default;

  /// Row-major and dense.
  TensorSpec(const Shape& sizes, DType type)
      : shape(sizes), strides(contiguous_strides(sizes)), dtype(type) {}
  TensorSpec(Shape&& sizes, DType type)
      : shape(std::move(sizes)), strides(contiguous_strides(shape)), dtype(type) {}

  TensorSpec(Shape sizes, Shape steps, DType type, SymInt start = 0)
      : shape(std::move(sizes)), strides(std::move(steps)), offset(start), dtype(type) {}

  [[nodiscard]] int64_t dim() const { return static_cast<int64_t>(shape.size()); }
  [[nodiscard]] SymInt numel() const { return strata::numel(shape); }

  /// How many elements a storage needs to hold this tensor; none if the tensor is empty.
  [[nodiscard]] SymInt extent() const;

  // These three may answer "don't know" for sizes that depend on data: false, false and true.
  [[nodiscard]] bool is_contiguous(MemoryFormat format = MemoryFormat::contiguous) const;
  /// Whether the elements fill one block of memory, once each, in some order of dimensions.
  [[nodiscard]] bool is_dense() const;
  /// Whether two elements might share an address. It errs toward true for interleaved dimensions.
  [[nodiscard]] bool may_self_overlap() const;

  /// The dimensions by falling stride. Those whose stride says nothing (size 1, stride 0) keep
  /// their place.
  [[nodiscard]] Dims dim_order() const;

  /// The spec of a new dense tensor of this shape. `preserve` keeps the order of the dimensions.
  [[nodiscard]] TensorSpec like(DType type, MemoryFormat format = MemoryFormat::preserve) const;

  Shape shape;
  Shape strides;
  SymInt offset;
  DType dtype = default_dtype;
  /// A plain number standing in a Tensor argument, which promotes as numbers do.
  bool is_number = false;
};

/// Whether the two are the same down to the expressions in their sizes. Records no guard.
[[nodiscard]] bool identical(const TensorSpec& a, const TensorSpec& b);
[[nodiscard]] bool identical(const Shape& a, const Shape& b);

/// "float32[2, 3]", followed by the strides and the offset where they are not the plain ones.
[[nodiscard]] std::string to_string(const TensorSpec& spec);

}  // namespace strata

template <>
struct fmt::formatter<strata::TensorSpec> : strata::detail::TextFormatter<strata::TensorSpec> {};

#pragma GCC visibility pop
