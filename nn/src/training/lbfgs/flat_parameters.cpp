#include "training/lbfgs/flat_parameters.h"

#include <strata/core/promotion.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/views.h>

#include "training/parameters.h"

namespace strata::nn {

FlatParameters::FlatParameters(const std::vector<Tensor>& parameters) {
  for (const Tensor& parameter : parameters) {
    // A module may have others, such as quantized weights. They have no gradient.
    if (is_inexact(parameter.dtype())) {
      parameters_.push_back(parameter);
      dtype_ = promote_types(dtype_, to_real(parameter.dtype()));
      size_ += parameter.numel() * (is_complex(parameter.dtype()) ? 2 : 1);
    }
  }
}

Tensor FlatParameters::piece(const Tensor& tensor) const {
  return to(flatten(real_numbers_of(tensor)), device(), dtype_);
}

Tensor FlatParameters::values() const {
  std::vector<Tensor> pieces;
  pieces.reserve(parameters_.size());
  for (const Tensor& parameter : parameters_) {
    pieces.push_back(piece(parameter));
  }
  return cat(pieces);
}

Tensor FlatParameters::gradient() const {
  std::vector<Tensor> pieces;
  pieces.reserve(parameters_.size());
  for (const Tensor& parameter : parameters_) {
    const Tensor grad = parameter.grad();
    pieces.push_back(piece(grad.defined() ? grad : zeros_like(parameter)));
  }
  return cat(pieces);
}

void FlatParameters::assign(const Tensor& values) const {
  int64_t begin = 0;
  for (const Tensor& parameter : parameters_) {
    const Tensor numbers = real_numbers_of(parameter);
    numbers.copy_(values.narrow(0, begin, numbers.numel()).view(numbers.sym_sizes()));
    begin += numbers.numel();
  }
}

}  // namespace strata::nn
