// Operators on how numbers are built: their factors, their bits and their dtypes.
#include <strata/core/promotion.h>
#include <strata/kernels/pointwise.h>

#include "families/pointwise.h"
#include "special/definitions.h"
#include "support/checks.h"
#include "support/leading_batch.h"

namespace strata {
namespace {

DType divisor_dtype(const PointwiseCall& call) {
  if (!is_integer(call.promoted)) {
    call.refuse(is_inexact(call.dtype_of(1)) ? 1 : 0, "of an integer dtype");
  }
  return call.promoted;
}

std::tuple<TensorSpec, TensorSpec> frexp_shape(const TensorSpec& self) {
  require_floating(self.dtype, "self");
  return {{self.shape, self.dtype}, {self.shape, DType::int32}};
}

bool is_nonzero_composite(const Tensor& self) {
  if (!expect(self.sym_numel() == 1)) {
    throw ShapeError(
        "argument 'self' has shape {}, but must have one element; reduce it with any() or all()",
        self.sym_sizes());
  }
  return (self != 0).item<bool>();
}

Values result_type_composite(const Op& /*op*/, Arguments args) {
  Promotion promotion;
  for (const Value& operand : args) {
    if (operand.is_tensor()) {
      promotion.add(operand.as<Tensor>().spec());
    } else {
      promotion.add(operand.as<Scalar>());
    }
  }
  return {promotion.result()};
}

void define_dtype_queries(Library& lib) {
  lib.define("promote_types(ScalarType type1, ScalarType type2) -> ScalarType")
      .composite([](DType a, DType b) { return promote_types(a, b); });
  lib.define("can_cast(ScalarType from_, ScalarType to) -> bool")
      .composite([](DType from, DType to) { return can_cast(from, to); });
  for (const std::string_view form :
       {"Tensor(Tensor tensor, Tensor other)", "Scalar(Tensor tensor, Scalar other)",
        "Scalar_Tensor(Scalar scalar, Tensor tensor)",
        "Scalar_Scalar(Scalar scalar1, Scalar scalar2)"}) {
    lib.define(fmt::format("result_type.{} -> ScalarType", form)).composite(result_type_composite);
  }
}

}  // namespace

void define_number_ops(Builtins& libs) {
  Library& lib = libs.aten;
  for (const std::string_view name : {"gcd", "lcm"}) {
    define_pointwise(lib, fmt::format("{}(Tensor self, Tensor other) -> Tensor", name),
                     {.dtype = divisor_dtype, .in_place = true});
  }
  define_pointwise(lib, "nextafter(Tensor self, Tensor other) -> Tensor",
                   {.dtype = only_floating, .in_place = true})
      .vjp(per_argument([](const Tensor& grad, const Tensor& self,
                           const Tensor& other) { return where(self != other, grad, 0); },
                        zero_gradient));
  lib.define("frexp.Tensor(Tensor self) -> (Tensor mantissa, Tensor exponent)")
      .shape(frexp_shape)
      .vjp([](std::span<const Tensor> grads, const ResultAt<1>& exponent) {
        return call<"aten::ldexp.Tensor">(grads[0], neg(exponent));
      })
      .jvp(from_vjp)
      .batch(batch_all_first);
  lib.define("is_nonzero(Tensor self) -> bool")
      .composite(is_nonzero_composite)
      .tag(Tag::data_dependent)
      .tag(Tag::non_differentiable);
  define_dtype_queries(lib);
}

}  // namespace strata
