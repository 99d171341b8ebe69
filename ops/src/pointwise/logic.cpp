// Comparisons, logic on truth values and on bits, and choosing between values.
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>

#include "families/derived.h"
#include "families/pointwise.h"

namespace strata {
namespace {

constexpr PointwiseRule predicate_rule{
    .is_predicate = true, .complex = OnComplex::takes, .in_place = true};
constexpr PointwiseRule order_rule{.is_predicate = true, .in_place = true};
constexpr PointwiseRule class_rule{.is_predicate = true, .complex = OnComplex::takes};
constexpr PointwiseRule bitwise_rule{.dtype = not_floating, .in_place = true};

/// Defines the overloads for a tensor and for a number.
void define_tensor_and_scalar(Library& lib, std::string_view name, const PointwiseRule& rule,
                              SourceLocation where = {}) {
  for (const std::string_view other : {"Tensor", "Scalar"}) {
    define_pointwise(lib, fmt::format("{0}.{1}(Tensor self, {1} other) -> Tensor", name, other),
                     rule, where);
  }
}

void define_comparisons(Library& lib) {
  define_tensor_and_scalar(lib, "eq", predicate_rule);
  define_tensor_and_scalar(lib, "ne", predicate_rule);
  define_tensor_and_scalar(lib, "lt", order_rule);
  define_tensor_and_scalar(lib, "le", order_rule);
  define_tensor_and_scalar(lib, "gt", order_rule);
  define_tensor_and_scalar(lib, "ge", order_rule);

  define_pointwise(lib, "isnan(Tensor self) -> Tensor", class_rule);
  define_pointwise(lib, "isinf(Tensor self) -> Tensor", class_rule);
  define_pointwise(lib, "isfinite(Tensor self) -> Tensor", class_rule);
}

/// Defines `bitwise_and`, say, and the `__and__` and `__iand__` that Python's `&` and `&=` leave in
/// exported programs.
void define_bitwise(Library& lib, std::string_view name) {
  define_tensor_and_scalar(lib, fmt::format("bitwise_{}", name), bitwise_rule);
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
  define_pointwise(lib, "logical_not(Tensor self) -> Tensor", predicate_rule);
  define_pointwise(lib, "logical_and(Tensor self, Tensor other) -> Tensor", predicate_rule);
  define_pointwise(lib, "logical_or(Tensor self, Tensor other) -> Tensor", predicate_rule);
  define_pointwise(lib, "logical_xor(Tensor self, Tensor other) -> Tensor", predicate_rule);

  define_pointwise(lib, "bitwise_not(Tensor self) -> Tensor", bitwise_rule);
  define_bitwise(lib, "and");
  define_bitwise(lib, "or");
  define_bitwise(lib, "xor");
}

void require_bool(const PointwiseCall& call, size_t argument) {
  if (call.dtype_of(argument) != DType::boolean) {
    call.refuse(argument, "bool");
  }
}

DType where_dtype(const PointwiseCall& call) {
  require_bool(call, 0);
  if (!is_inexact(call.promoted)) {
    call.require_room(1);
    call.require_room(2);
  }
  return call.promoted;
}

Tensor if_true(const Tensor& grad, const Tensor& condition) { return where(condition, grad, 0); }
Tensor if_false(const Tensor& grad, const Tensor& condition) { return where(condition, 0, grad); }

void define_where(Library& lib) {
  const PointwiseRule rule{.dtype = where_dtype, .complex = OnComplex::takes};
  define_pointwise(lib, "where.self(Tensor condition, Tensor self, Tensor other) -> Tensor", rule)
      .vjp(per_argument(no_gradient, if_true, if_false));
  define_pointwise(lib, "where.ScalarOther(Tensor condition, Tensor self, Scalar other) -> Tensor",
                   rule)
      .vjp(per_argument(no_gradient, if_true));
  define_pointwise(lib, "where.ScalarSelf(Tensor condition, Scalar self, Tensor other) -> Tensor",
                   rule)
      .vjp(per_argument(no_gradient, if_false));
  define_pointwise(lib, "where.Scalar(Tensor condition, Scalar self, Scalar other) -> Tensor", rule)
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
  const PointwiseRule rule{
      .dtype = masked_fill_dtype, .operands = 1, .complex = OnComplex::takes, .in_place = true};
  define_pointwise(lib, "masked_fill.Scalar(Tensor self, Tensor mask, Scalar value) -> Tensor",
                   rule)
      .vjp(per_argument(if_kept))
      .batch(masked_fill_batch);
  define_pointwise(lib, "masked_fill.Tensor(Tensor self, Tensor mask, Tensor value) -> Tensor",
                   rule)
      .vjp(per_argument(if_kept, no_gradient, if_filled))
      .batch(masked_fill_batch);
}

}  // namespace

void define_logic_ops(Builtins& libs) {
  define_comparisons(libs.aten);
  define_logic(libs.aten);
  define_where(libs.aten);
  define_masked_fill(libs.aten);
}

}  // namespace strata
