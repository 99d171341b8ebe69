#include <strata/kernels/random.h>
#include <strata/kernels/views.h>
#include <strata/nn/basic.h>

#include "arguments.h"

namespace strata::nn {

Flatten::Flatten(int64_t start_dim, int64_t end_dim) : start_dim_(start_dim), end_dim_(end_dim) {}
Unflatten::Unflatten(int64_t dim, Shape sizes) : dim_(dim), sizes_(std::move(sizes)) {}

Tensor Flatten::forward(const Tensor& input) const { return flatten(input, start_dim_, end_dim_); }

Tensor Unflatten::forward(const Tensor& input) const { return unflatten(input, dim_, sizes_); }

Dropout::Dropout(double p) : p_(Checks{"Dropout"}.fraction("p", p)) {}

Tensor Dropout::forward(const Tensor& input) const {
  return dropout(input, p_, training_argument());
}

}  // namespace strata::nn
