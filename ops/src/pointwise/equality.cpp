// The comparisons that give one bool for two whole tensors.
#include <strata/kernels/comparison.h>
#include <strata/kernels/reductions.h>

#include "builtin.h"

namespace strata {
namespace {

bool equal_composite(const Tensor& self, const Tensor& other) {
  return self.sizes() == other.sizes() && all(eq(self, other)).item<bool>();
}

bool allclose_composite(const Tensor& self, const Tensor& other, double rtol, double atol,
                        bool equal_nan) {
  return all(isclose(self, other, rtol, atol, equal_nan)).item<bool>();
}

}  // namespace

void define_equality_ops(Builtins& libs) {
  libs.aten.define("equal(Tensor self, Tensor other) -> bool")
      .composite(equal_composite)
      .tag(Tag::data_dependent)
      .tag(Tag::non_differentiable);
  libs.aten
      .define(
          "allclose(Tensor self, Tensor other, float rtol=1e-05, float atol=1e-08, bool "
          "equal_nan=False) -> bool")
      .composite(allclose_composite)
      .tag(Tag::data_dependent)
      .tag(Tag::non_differentiable);
}

}  // namespace strata
