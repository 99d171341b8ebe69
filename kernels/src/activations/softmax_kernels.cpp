#include "activations/softmax.h"
#include "register.h"

namespace strata::cpu {
namespace {

template <SoftmaxKind Kind>
void softmax_to_float_cpu(const Tensor& self, int64_t dim, Tensor& out) {
  softmax(Kind, self, dim, out);
}

template <SoftmaxKind Kind>
void softmax_cpu(const Tensor& self, int64_t dim, bool /*half_to_float*/, Tensor& out) {
  softmax(Kind, self, dim, out);
}

template <SoftmaxKind Kind>
void softmax_backward_cpu(const Tensor& grad, const Tensor& y, int64_t dim, DType /*input_dtype*/,
                          Tensor& out) {
  softmax_backward(Kind, grad, y, dim, out);
}

template <SoftmaxKind Kind>
void register_softmax_variant(Library& lib, std::string_view name) {
  lib.extend(fmt::format("_{}", name)).kernel(Key::cpu, softmax_cpu<Kind>);
  lib.extend(fmt::format("_{}_backward_data", name)).kernel(Key::cpu, softmax_backward_cpu<Kind>);
  lib.extend(fmt::format("strata::{}_to_float", name)).kernel(Key::cpu, softmax_to_float_cpu<Kind>);
}

}  // namespace

void register_softmax_kernels(Library& lib) {
  register_softmax_variant<SoftmaxKind::plain>(lib, "softmax");
  register_softmax_variant<SoftmaxKind::log>(lib, "log_softmax");
}

}  // namespace strata::cpu
