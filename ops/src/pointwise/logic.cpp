// Comparisons, logic on truth values and on bits, and choosing between values.
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>

#include "families/derived.h"
#include "families/pointwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pointwise/logic.cpp"
#include "cpu/simd.h"
// These are compiled for each target.
#include "cpu/block_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

template <class V>
HWY_INLINE auto is_zero(V x) {
  return x == vec::splat(x, 0);
}

template <class V>
HWY_INLINE auto is_finite(V x) {
  return is_zero(x - x);  // NOLINT(misc-redundant-expression): infinities and NaN give NaN.
}

void eq_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return a == b; });
}

void ne_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return vec::differs(a, b); });
}

void lt_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return a < b; });
}

void le_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return vec::at_most(a, b); });
}

void gt_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return a > b; });
}

void ge_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return vec::at_most(b, a); });
}

void isnan_loop(const Block& block) {
  map_numbers<1>(block, [](auto x) HWY_ATTR { return vec::differs(x, x); });
}

void isinf_loop(const Block& block) {
  map_numbers<1>(block,
                 [](auto x) HWY_ATTR { return hn::Not(hn::Or(is_finite(x), vec::differs(x, x))); });
}

void isfinite_loop(const Block& block) {
  map_numbers<1>(block, [](auto x) HWY_ATTR { return is_finite(x); });
}

void logical_not_loop(const Block& block) {
  map_numbers<1>(block, [](auto x) HWY_ATTR { return is_zero(x); });
}

void logical_and_loop(const Block& block) {
  map_numbers<2>(block,
                 [](auto a, auto b) HWY_ATTR { return hn::Not(hn::Or(is_zero(a), is_zero(b))); });
}

void logical_or_loop(const Block& block) {
  map_numbers<2>(block,
                 [](auto a, auto b) HWY_ATTR { return hn::Not(hn::And(is_zero(a), is_zero(b))); });
}

void logical_xor_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return hn::Xor(is_zero(a), is_zero(b)); });
}

void bitwise_not_loop(const Block& block) {
  if (block.dtype == DType::boolean) {
    logical_not_loop(block);
  } else {
    map_integers<1>(block, [](auto x) HWY_ATTR { return hn::Not(x); });
  }
}

void bitwise_and_loop(const Block& block) {
  map_integers<2>(block, [](auto a, auto b) HWY_ATTR { return a & b; });
}

void bitwise_or_loop(const Block& block) {
  map_integers<2>(block, [](auto a, auto b) HWY_ATTR { return a | b; });
}

void bitwise_xor_loop(const Block& block) {
  map_integers<2>(block, [](auto a, auto b) HWY_ATTR { return a ^ b; });
}

void where_loop(const Block& block) {
  map_numbers<3>(block, [](auto condition, auto a, auto b)
                            HWY_ATTR { return hn::IfThenElse(is_zero(condition), b, a); });
}

void masked_fill_loop(const Block& block) {
  map_numbers<3>(block, [](auto x, auto mask, auto value)
                            HWY_ATTR { return hn::IfThenElse(is_zero(mask), x, value); });
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {
namespace {

Pointwise predicate(cpu::BlockFunction loop) {
  return {.loop = loop, .is_predicate = true, .in_place = true};
}

/// Defines the overloads for a tensor and for a number.
void define_binary(Library& lib, std::string_view name, const Pointwise& how,
                   SourceLocation where = {}) {
  for (const std::string_view other : {"Tensor", "Scalar"}) {
    define_pointwise(lib, fmt::format("{0}.{1}(Tensor self, {1} other) -> Tensor", name, other),
                     how, where);
  }
}

void define_tests(Library& lib) {
  define_binary(lib, "eq", predicate(STRATA_LOOP(eq_loop)));
  define_binary(lib, "ne", predicate(STRATA_LOOP(ne_loop)));
  define_binary(lib, "lt", predicate(STRATA_LOOP(lt_loop)));
  define_binary(lib, "le", predicate(STRATA_LOOP(le_loop)));
  define_binary(lib, "gt", predicate(STRATA_LOOP(gt_loop)));
  define_binary(lib, "ge", predicate(STRATA_LOOP(ge_loop)));

  define_pointwise(lib, "isnan(Tensor self) -> Tensor",
                   {.loop = STRATA_LOOP(isnan_loop), .is_predicate = true});
  define_pointwise(lib, "isinf(Tensor self) -> Tensor",
                   {.loop = STRATA_LOOP(isinf_loop), .is_predicate = true});
  define_pointwise(lib, "isfinite(Tensor self) -> Tensor",
                   {.loop = STRATA_LOOP(isfinite_loop), .is_predicate = true});
}

Pointwise on_bits(cpu::BlockFunction loop) {
  return {.loop = loop, .dtype = not_floating, .in_place = true};
}

/// Defines `bitwise_and`, say, and the `__and__` and `__iand__` that Python's `&` and `&=` leave in
/// exported programs.
void define_bitwise(Library& lib, std::string_view name, cpu::BlockFunction loop) {
  define_binary(lib, fmt::format("bitwise_{}", name), on_bits(loop));
  for (const std::string_view other : {"Tensor", "Scalar"}) {
    define_synonym(lib, fmt::format("__{}__.{}", name, other),
                   fmt::format("bitwise_{}.{}", name, other));
    define_synonym(lib, fmt::format("__i{}__.{}", name, other),
                   fmt::format("bitwise_{}_.{}", name, other));
  }
  define_forwarder(
      lib, fmt::format("bitwise_{}.Scalar_Tensor(Scalar self, Tensor other) -> Tensor", name),
      fmt::format("bitwise_{}.Tensor", name));
}

void define_logic(Library& lib) {
  define_pointwise(lib, "logical_not(Tensor self) -> Tensor",
                   predicate(STRATA_LOOP(logical_not_loop)));
  define_pointwise(lib, "logical_and(Tensor self, Tensor other) -> Tensor",
                   predicate(STRATA_LOOP(logical_and_loop)));
  define_pointwise(lib, "logical_or(Tensor self, Tensor other) -> Tensor",
                   predicate(STRATA_LOOP(logical_or_loop)));
  define_pointwise(lib, "logical_xor(Tensor self, Tensor other) -> Tensor",
                   predicate(STRATA_LOOP(logical_xor_loop)));

  define_pointwise(lib, "bitwise_not(Tensor self) -> Tensor",
                   on_bits(STRATA_LOOP(bitwise_not_loop)));
  define_bitwise(lib, "and", STRATA_LOOP(bitwise_and_loop));
  define_bitwise(lib, "or", STRATA_LOOP(bitwise_or_loop));
  define_bitwise(lib, "xor", STRATA_LOOP(bitwise_xor_loop));
}

void require_bool(const PointwiseCall& call, size_t argument) {
  if (call.dtype_of(argument) != DType::boolean) {
    call.refuse(argument, "bool");
  }
}

DType where_dtype(const PointwiseCall& call) {
  require_bool(call, 0);
  if (!is_floating(call.promoted)) {
    call.require_room(1);
    call.require_room(2);
  }
  return call.promoted;
}

Tensor if_true(const Tensor& grad, const Tensor& condition) { return where(condition, grad, 0); }
Tensor if_false(const Tensor& grad, const Tensor& condition) { return where(condition, 0, grad); }

void define_where(Library& lib) {
  const Pointwise how{.loop = STRATA_LOOP(where_loop), .dtype = where_dtype};
  define_pointwise(lib, "where.self(Tensor condition, Tensor self, Tensor other) -> Tensor", how)
      .vjp(per_argument(no_gradient, if_true, if_false));
  define_pointwise(lib, "where.ScalarOther(Tensor condition, Tensor self, Scalar other) -> Tensor",
                   how)
      .vjp(per_argument(no_gradient, if_true));
  define_pointwise(lib, "where.ScalarSelf(Tensor condition, Scalar self, Tensor other) -> Tensor",
                   how)
      .vjp(per_argument(no_gradient, if_false));
  define_pointwise(lib, "where.Scalar(Tensor condition, Scalar self, Scalar other) -> Tensor", how)
      .tag(Tag::non_differentiable);
}

DType masked_fill_dtype(const PointwiseCall& call) {
  require_bool(call, 1);
  if (call.args[2].is_tensor()) {
    require_no_dims(call.args[2].as<Tensor>().spec(), "value");
  }
  call.require_room(2);
  return call.promoted;
}

Tensor if_kept(const Tensor& grad, Unused /*self*/, const Tensor& mask) {
  return if_false(grad, mask);
}
Tensor if_filled(const Tensor& grad, Unused /*self*/, const Tensor& mask) {
  return if_true(grad, mask);
}

BatchResult masked_fill_batch(const BatchCall& call) {
  const TensorSpec& result = example_result(call);
  const auto aligned = [&](size_t argument) { return batch_aligned(call, result.dim(), argument); };
  if (!call.dim_of(2)) {
    return {call.op.call({aligned(0), aligned(1), call.args[2]})};
  }
  return {{where(aligned(1), to(aligned(2), result.dtype), aligned(0))}};
}

void define_masked_fill(Library& lib) {
  const Pointwise how{.loop = STRATA_LOOP(masked_fill_loop),
                      .dtype = masked_fill_dtype,
                      .operands = 1,
                      .in_place = true};
  define_pointwise(lib, "masked_fill.Scalar(Tensor self, Tensor mask, Scalar value) -> Tensor", how)
      .vjp(per_argument(if_kept))
      .batch(masked_fill_batch);
  define_pointwise(lib, "masked_fill.Tensor(Tensor self, Tensor mask, Tensor value) -> Tensor", how)
      .vjp(per_argument(if_kept, no_gradient, if_filled))
      .batch(masked_fill_batch);
}

}  // namespace

void define_logic_ops(Builtins& libs) {
  define_tests(libs.aten);
  define_logic(libs.aten);
  define_where(libs.aten);
  define_masked_fill(libs.aten);
}

}  // namespace strata
#endif
