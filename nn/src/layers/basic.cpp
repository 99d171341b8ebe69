#include <strata/kernels/random.h>
#include <strata/kernels/views.h>
#include <strata/nn/basic.h>

#include "arguments.h"

namespace strata::nn {

Tensor Flatten::forward(const Tensor& input) const { return flatten(input, start_dim_, end_dim_); }

Tensor Unflatten::forward(const Tensor& input) const { return unflatten(input, dim_, sizes_); }

Dropout::Dropout(double p) : p_(Checks{"Dropout"}.fraction("p", p)) {}

Tensor Dropout::forward(const Tensor& input) const { return dropout(input, p_, is_training()); }

}  // namespace strata::nn
