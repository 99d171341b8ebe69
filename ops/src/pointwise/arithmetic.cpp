// Sums, products and signs.
#include <strata/kernels/pointwise.h>

#include "families/pointwise.h"
#include "support/precision.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pointwise/arithmetic.cpp"
#include "cpu/simd.h"
// These are compiled for each target.
#include "cpu/block_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

void add_loop(const Block& block) {
  map_numbers<3>(block,
                 [](auto a, auto b, auto alpha) HWY_ATTR { return vec::mul_add(alpha, b, a); });
}

void sub_loop(const Block& block) {
  map_numbers<3>(block, [](auto a, auto b, auto alpha)
                            HWY_ATTR { return vec::mul_add(hn::Neg(alpha), b, a); });
}

void rsub_loop(const Block& block) {
  map_numbers<3>(block, [](auto a, auto b, auto alpha)
                            HWY_ATTR { return vec::mul_add(hn::Neg(alpha), a, b); });
}

void mul_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return a * b; });
}

void lerp_loop(const Block& block) {
  map_floats<3>(block, [](auto start, auto end, auto weight) HWY_ATTR {
    // Measuring from the nearer end makes both ends exact.
    const auto near_start = hn::Abs(weight) < vec::splat(weight, 0.5);
    return hn::MulAdd(hn::IfThenElse(near_start, weight, weight - vec::splat(weight, 1)),
                      end - start, hn::IfThenElse(near_start, start, end));
  });
}

void addcmul_loop(const Block& block) {
  map_numbers<4>(block, [](auto self, auto a, auto b, auto value)
                            HWY_ATTR { return vec::mul_add(value * a, b, self); });
}

void addcdiv_loop(const Block& block) {
  map_floats<4>(
      block, [](auto self, auto a, auto b, auto value) HWY_ATTR { return self + (value * a / b); });
}

void neg_loop(const Block& block) {
  map_numbers<1>(block, [](auto x) HWY_ATTR { return hn::Neg(x); });
}

void abs_loop(const Block& block) {
  map_numbers<1>(block, [](auto x) HWY_ATTR { return hn::Abs(x); });
}

void sign_loop(const Block& block) {
  map_numbers<1>(block, [](auto x) HWY_ATTR {
    const auto zero = vec::splat(x, 0);
    return hn::IfThenElse(x < zero, vec::splat(x, -1),
                          hn::IfThenElseZero(x > zero, vec::splat(x, 1)));
  });
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {
namespace {

Tensor scaled(const Tensor& x, const Scalar& factor) { return factor.is(1) ? x : x * factor; }

Tensor passed_on(const Tensor& grad) { return grad; }

Tensor times_alpha(const Tensor& grad, Unused /*self*/, Unused /*other*/, const Scalar& alpha) {
  return scaled(grad, alpha);
}

Tensor times_minus_alpha(const Tensor& grad, Unused /*self*/, Unused /*other*/,
                         const Scalar& alpha) {
  return -scaled(grad, alpha);
}

DType add_dtype(const PointwiseCall& call) {
  const auto& alpha = call.args[2].as<Scalar>();
  if (alpha.is_integer() && alpha.word() == 1) [[likely]] {
    return call.promoted;
  }
  if ((alpha.is_bool() && call.promoted != DType::boolean) ||
      (alpha.is_floating() && !is_floating(call.promoted))) {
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
  Pointwise add{.loop = STRATA_LOOP(add_loop), .dtype = add_dtype, .operands = 2, .in_place = true};
  Pointwise sub{.loop = STRATA_LOOP(sub_loop), .dtype = sub_dtype, .operands = 2, .in_place = true};
  const Pointwise rsub{.loop = STRATA_LOOP(rsub_loop), .dtype = sub_dtype, .operands = 2};

  define_pointwise(lib, "add.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor", add)
      .vjp(passed_on);
  define_pointwise(lib, "sub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor", sub)
      .vjp(passed_on);
  define_pointwise(lib, "rsub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor", rsub)
      .vjp(times_minus_alpha);

  add.out = sub.out = true;
  define_pointwise(lib, "add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", add)
      .vjp(per_argument(passed_on, times_alpha));
  define_pointwise(lib, "sub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", sub)
      .vjp(per_argument(passed_on, times_minus_alpha));
  define_pointwise(lib, "rsub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", rsub)
      .vjp(per_argument(times_minus_alpha, passed_on));
}

void define_products(Library& lib) {
  Pointwise mul{.loop = STRATA_LOOP(mul_loop), .exact = 1, .in_place = true};
  define_pointwise(lib, "mul.Scalar(Tensor self, Scalar other) -> Tensor", mul)
      .vjp([](const Tensor& grad, Unused, const Scalar& other) { return grad * other; });
  mul.out = true;
  define_pointwise(lib, "mul.Tensor(Tensor self, Tensor other) -> Tensor", mul)
      .vjp(per_argument(
          [](const Tensor& grad, Unused, const Tensor& other) { return widen_range(grad) * other; },
          [](const Tensor& grad, const Tensor& self) { return widen_range(grad) * self; }));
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
  const Pointwise lerp{.loop = STRATA_LOOP(lerp_loop),
                       .dtype = lerp_dtype,
                       .operands = 2,
                       .exact = 2,
                       .in_place = true};
  define_pointwise(lib, "lerp.Scalar(Tensor self, Tensor end, Scalar weight) -> Tensor", lerp)
      .vjp(per_argument([](const Tensor& grad, Unused, Unused,
                           const Scalar& weight) { return grad * (1 - weight.to<double>()); },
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
  if (!is_floating(call.promoted)) {
    call.require_room(3);
  }
  return not_bool(call);
}

DType addcdiv_dtype(const PointwiseCall& call) {
  if (!is_floating(call.dtype_of(1)) && !is_floating(call.dtype_of(2))) {
    call.refuse(2, "floating, unless 'tensor1' is");
  }
  return call.promoted;
}

void define_fused_sums(Library& lib) {
  define_pointwise(
      lib, "addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor",
      {.loop = STRATA_LOOP(addcmul_loop),
       .dtype = addcmul_dtype,
       .operands = 3,
       .exact = 3,
       .in_place = true,
       .out = true})
      .vjp(per_argument(
          passed_on,
          [](const Tensor& grad, Unused, Unused, const Tensor& b, const Scalar& value) {
            return scaled(widen(grad) * b, value);
          },
          [](const Tensor& grad, Unused, const Tensor& a, Unused, const Scalar& value) {
            return scaled(widen(grad) * a, value);
          }));

  define_pointwise(
      lib, "addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor",
      {.loop = STRATA_LOOP(addcdiv_loop),
       .dtype = addcdiv_dtype,
       .operands = 3,
       .exact = 3,
       .in_place = true})
      .vjp(per_argument(
          passed_on,
          [](const Tensor& grad, Unused, Unused, const Tensor& b, const Scalar& value) {
            return scaled(widen(grad), value) / b;
          },
          [](const Tensor& grad, Unused, const Tensor& a, const Tensor& b, const Scalar& value) {
            return -scaled(widen(grad), value) * (widen(a) / widen(b)) / b;
          }));
}

void define_signs(Library& lib) {
  define_pointwise(lib, "neg(Tensor self) -> Tensor",
                   {.loop = STRATA_LOOP(neg_loop), .dtype = not_bool, .in_place = true})
      .vjp([](const Tensor& grad) { return -grad; });
  define_pointwise(lib, "abs(Tensor self) -> Tensor",
                   {.loop = STRATA_LOOP(abs_loop), .dtype = not_bool, .in_place = true})
      .vjp([](const Tensor& grad, const Tensor& self) { return grad * sign(self); });
  define_pointwise(lib, "sign(Tensor self) -> Tensor",
                   {.loop = STRATA_LOOP(sign_loop), .in_place = true})
      .vjp(zero_gradient);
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
#endif
