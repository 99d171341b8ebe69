#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <vector>

namespace strata::nn {

/// Parameters as one real vector, on the device of the first. That is float64 if any of them has
/// double precision, and otherwise float32. Use it where autograd is off.
class FlatParameters {
 public:
  explicit FlatParameters(const std::vector<Tensor>& parameters);

  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] Device device() const { return parameters_.front().device(); }

  // These give new vectors. A gradient that is missing counts as zeros.
  [[nodiscard]] Tensor values() const;
  [[nodiscard]] Tensor gradient() const;

  void assign(const Tensor& values) const;

 private:
  [[nodiscard]] Tensor piece(const Tensor& tensor) const;

  std::vector<Tensor> parameters_;
  DType dtype_ = DType::float32;
  int64_t size_ = 0;
};

}  // namespace strata::nn
