#pragma once

#include <strata/core/tensor.h>
#include <strata/kernels/copy.h>
#include <strata/ops/combine.h>
#include <strata/ops/selection.h>

#include <cstdint>
#include <string_view>
#include <vector>

namespace strata::cpu {

/// `values`, or a copy if writing to `self` could change it.
[[nodiscard]] Tensor copy_if_aliased(const Tensor& self, const Tensor& values);

/// `x`, or a float32 copy if it is of a half type, so that a total is rounded only once.
[[nodiscard]] inline Tensor with_float_accumulator(const Tensor& x) {
  return is_half_precision(x.dtype()) ? to(x, accumulation_dtype(x.dtype())) : x;
}

/// The elements of one tensor that indices select. Making one reads and checks every
/// index, so what is written afterwards cannot change the selection or fail halfway.
class SelectedElements {
 public:
  SelectedElements(const Tensor& self, const std::vector<Tensor>& indices,
                   const Selection& selection);

  /// Those that `gather` would read. Both tensors have one rank, and errors call the index `name`.
  SelectedElements(const Tensor& self, int64_t dim, const Tensor& index,
                   std::string_view name = "index");

  [[nodiscard]] const Shape& shape() const { return shape_; }

  /// A contiguous copy.
  [[nodiscard]] Tensor read() const;

  // `values` has the dtype of `self`, broadcasts to `shape()`, and may overlap `self`. Values meant
  // for one element reach it in row-major order, however many threads there are.
  void write(const Tensor& values) const;
  /// For float32, float64 and int64. Complex numbers can be added and multiplied, and the other
  /// dtypes added.
  void combine(Combine how, const Tensor& values) const;

 private:
  struct Nest;

  [[nodiscard]] Nest nest_with(const Tensor& other) const;

  Tensor self_;
  /// For each of the broadcast positions, its distance in bytes from the first element of `self_`.
  Tensor offsets_;
  Shape shape_;
  /// For each dimension of `shape_`, how many elements a step moves in `self_` and in `offsets_`.
  Dims self_strides_;
  Dims offset_strides_;
  /// Whether no position is named twice.
  bool is_unique_ = false;
};

}  // namespace strata::cpu
