#pragma once

#include <strata/core/tensor.h>

#include <vector>

#include "families/selection.h"

namespace strata::cpu {

/// The elements of one tensor that a list of indices selects. Making one reads and checks every
/// index, so what is written afterwards cannot change the selection or fail halfway.
class SelectedElements {
 public:
  SelectedElements(const Tensor& self, const std::vector<Tensor>& indices, Selection selection);

  [[nodiscard]] const Shape& shape() const { return shape_; }

  /// A contiguous copy.
  [[nodiscard]] Tensor read() const;

  // `values` has the dtype of `self`, broadcasts to `shape()`, and may overlap `self`. Values meant
  // for one element reach it in row-major order, however many threads there are.
  void write(const Tensor& values) const;
  /// Not for the half types, which would round at every step.
  void add(const Tensor& values) const;

 private:
  struct Nest;

  [[nodiscard]] Nest nest_with(const Tensor& other) const;

  Tensor self_;
  Selection selection_;
  /// For each of the broadcast positions, its distance in bytes from the first element of `self_`.
  Tensor offsets_;
  Shape shape_;
  /// Whether no position is named twice.
  bool is_unique_;
};

}  // namespace strata::cpu
