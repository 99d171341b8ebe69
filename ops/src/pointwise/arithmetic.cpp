// Sums, products and signs.
#include <strata/kernels/pointwise.h>

#include "families/pointwise.h"
#include "support/conjugate.h"
#include "support/precision.h"

namespace strata {
namespace {

Tensor times_factor(const Tensor& x, const Scalar& factor) { return factor.is(1) ? x : x * factor; }

Tensor same_gradient(const Tensor& grad) { return grad; }

Tensor times_alpha(const Tensor& grad, Unused /*self*/, Unused /*other*/, const Scalar& alpha) {
  return times_factor(grad, conj(alpha));
}

Tensor times_minus_alpha(const Tensor& grad, Unused /*self*/, Unused /*other*/,
                         const Scalar& alpha) {
  return -times_factor(grad, conj(alpha));
}

DType add_dtype(const PointwiseCall& call) {
  const auto& alpha = call.args[2].as<Scalar>();
  if (alpha.is_integer() && alpha.word() == 1) [[likely]] {
    return call.promoted;
  }
  if ((alpha.is_bool() && call.promoted != DType::boolean) ||
      (alpha.is_floating() && !is_inexact(call.promoted))) {
    throw TypeError("argument 'alpha' is {}, which cannot scale {} operands; pass an integer",
                    alpha, call.promoted);
  }
  call.require_room(2);
  return call.promoted;
}

DType sub_dtype(const PointwiseCall& call) {
  for (const size_t operand : {0, 1}) {
    if (call.dtype_of(operand) == DType::boolean) {
      call.refuse(operand, "an integer or floating; invert a mask with logical_not");
    }
  }
  return add_dtype(call);
}

void define_sums(Library& lib) {
  const PointwiseRule add{
      .dtype = add_dtype, .operands = 2, .complex = OnComplex::takes, .in_place = true};
  const PointwiseRule sub{
      .dtype = sub_dtype, .operands = 2, .complex = OnComplex::takes, .in_place = true};
  const PointwiseRule rsub{.dtype = sub_dtype, .operands = 2, .complex = OnComplex::takes};

  define_pointwise(lib, "add.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor", add)
      .vjp(same_gradient);
  define_pointwise(lib, "sub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor", sub)
      .vjp(same_gradient);
  define_pointwise(lib, "rsub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor", rsub)
      .vjp(times_minus_alpha);

  define_pointwise(lib, "add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", add)
      .vjp(per_argument(same_gradient, times_alpha));
  define_pointwise(lib, "sub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", sub)
      .vjp(per_argument(same_gradient, times_minus_alpha));
  define_pointwise(lib, "rsub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", rsub)
      .vjp(per_argument(times_minus_alpha, same_gradient));
}

void define_products(Library& lib) {
  const PointwiseRule mul{.exact = 1, .complex = OnComplex::takes, .in_place = true};
  define_pointwise(lib, "mul.Scalar(Tensor self, Scalar other) -> Tensor", mul)
      .vjp([](const Tensor& grad, Unused, const Scalar& other) { return grad * conj(other); });
  define_pointwise(lib, "mul.Tensor(Tensor self, Tensor other) -> Tensor", mul)
      .vjp(per_argument([](const Tensor& grad, Unused,
                           const Tensor& other) { return widen_range(grad) * conjugated(other); },
                        [](const Tensor& grad, const Tensor& self) {
                          return widen_range(grad) * conjugated(self);
                        }));
}

DType lerp_dtype(const PointwiseCall& call) {
  const DType dtype = call.dtype_of(0);
  const Value& weight = call.args[2];
  const bool weight_counts = weight.is_tensor() && weight.as<Tensor>().dim() > 0;
  for (size_t argument = 1; argument != (weight_counts ? 3U : 2U); ++argument) {
    if (call.dtype_of(argument) != dtype) {
      call.refuse(argument, fmt::format("{}, as 'self' is", dtype));
    }
  }
  return only_floating(call);
}

template <class Weight>
Tensor lerp_end_vjp(const Tensor& grad, Unused /*self*/, Unused /*end*/, const Weight& weight) {
  return grad * weight;
}

void define_lerp(Library& lib) {
  const PointwiseRule lerp{.dtype = lerp_dtype,
                           .operands = 2,
                           .exact = 2,
                           .complex = OnComplex::holomorphic,
                           .in_place = true};
  define_pointwise(lib, "lerp.Scalar(Tensor self, Tensor end, Scalar weight) -> Tensor", lerp)
      .vjp(per_argument([](const Tensor& grad, Unused, Unused,
                           const Scalar& weight) { return grad * offset_by(1, weight, -1); },
                        lerp_end_vjp<Scalar>));
  define_pointwise(lib, "lerp.Tensor(Tensor self, Tensor end, Tensor weight) -> Tensor", lerp)
      .vjp(per_argument([](const Tensor& grad, Unused, Unused,
                           const Tensor& weight) { return grad * (1.0 - weight); },
                        lerp_end_vjp<Tensor>,
                        [](const Tensor& grad, const Tensor& self, const Tensor& end) {
                          return grad * (widen(end) - widen(self));
                        }));
}

DType addcmul_dtype(const PointwiseCall& call) {
  if (!is_inexact(call.promoted)) {
    call.require_room(3);
  }
  return not_bool(call);
}

DType addcdiv_dtype(const PointwiseCall& call) {
  if (!is_inexact(call.dtype_of(1)) && !is_inexact(call.dtype_of(2))) {
    call.refuse(2, "floating, unless 'tensor1' is");
  }
  return call.promoted;
}

void define_fused_sums(Library& lib) {
  define_pointwise(
      lib, "addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor",
      {.dtype = addcmul_dtype,
       .operands = 3,
       .exact = 3,
       .complex = OnComplex::holomorphic,
       .in_place = true})
      .vjp(per_argument(
          same_gradient,
          [](const Tensor& grad, Unused, Unused, const Tensor& b, const Scalar& value) {
            return times_factor(widen(grad) * b, value);
          },
          [](const Tensor& grad, Unused, const Tensor& a, Unused, const Scalar& value) {
            return times_factor(widen(grad) * a, value);
          }));

  define_pointwise(
      lib, "addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor",
      {.dtype = addcdiv_dtype,
       .operands = 3,
       .exact = 3,
       .complex = OnComplex::holomorphic,
       .in_place = true})
      .vjp(per_argument(
          same_gradient,
          [](const Tensor& grad, Unused, Unused, const Tensor& b, const Scalar& value) {
            return times_factor(widen(grad), value) / b;
          },
          [](const Tensor& grad, Unused, const Tensor& a, const Tensor& b, const Scalar& value) {
            return -times_factor(widen(grad), value) * (widen(a) / widen(b)) / b;
          }));
}

void define_signs(Library& lib) {
  define_pointwise(lib, "neg(Tensor self) -> Tensor",
                   {.dtype = not_bool, .complex = OnComplex::takes, .in_place = true})
      .vjp([](const Tensor& grad) { return -grad; });
  define_pointwise(lib, "abs(Tensor self) -> Tensor",
                   {.dtype = not_bool, .complex = OnComplex::gives_real, .in_place = true})
      .vjp([](const Tensor& grad, const Tensor& self) { return grad * direction_of(self); });
  define_pointwise(lib, "sign(Tensor self) -> Tensor", {.in_place = true}).vjp(zero_gradient);
}

}  // namespace

void define_arithmetic_ops(Builtins& libs) {
  define_sums(libs.aten);
  define_products(libs.aten);
  define_lerp(libs.aten);
  define_fused_sums(libs.aten);
  define_signs(libs.aten);
}

}  // namespace strata
