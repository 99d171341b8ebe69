#include "products/matmul.h"
#include "register.h"

namespace strata::cpu {
namespace {

void mm_cpu(const Tensor& self, const Tensor& mat2, Tensor& out) {
  matmul({}, self, mat2, 0, 1, out);
}

void addmm_cpu(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta,
               const Scalar& alpha, Tensor& out) {
  matmul(self, mat1, mat2, beta, alpha, out);
}

}  // namespace

void register_matmul_kernels(Library& lib) {
  lib.extend("mm").kernel(Key::cpu, mm_cpu);
  lib.extend("bmm").kernel(Key::cpu, mm_cpu);
  lib.extend("addmm").kernel(Key::cpu, addmm_cpu);
}

}  // namespace strata::cpu
