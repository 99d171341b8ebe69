#include <strata/core/promotion.h>

#include <algorithm>
#include <numeric>
#include <optional>

#include "families/in_place.h"
#include "families/pointwise_form.h"
#include "families/shortcuts.h"

// The dtype, the shape and the strides of a pointwise call's result.
namespace strata::pointwise {
namespace {

using InputSpecs = SmallVector<const TensorSpec*, cpu::max_inputs>;

/// Which of two dimensions, counted from the end, lies further out in memory, according to the
/// first operand that steps along both: 1 for `a`, -1 for `b`, and 0 if none does.
int compare_dims(const InputSpecs& operands, int64_t a, int64_t b) {
  for (const TensorSpec* spec : operands) {
    const auto stride_along = [&](int64_t dim) -> std::optional<SymInt> {
      const int64_t d = dim + spec->dim();
      if (d < 0 || is_known(spec->shape[d] == 1) || is_known(spec->strides[d] == 0)) {
        return std::nullopt;
      }
      return spec->strides[d];
    };
    const std::optional<SymInt> along_a = stride_along(a);
    const std::optional<SymInt> along_b = stride_along(b);
    if (along_a && along_b) {
      return lies_outside(*along_a, *along_b) ? 1 : -1;
    }
  }
  return 0;
}

/// The order, outermost first, in which the operands would have the result's dimensions lie.
Dims merged_dim_order(const InputSpecs& operands, int64_t rank) {
  Dims order(static_cast<size_t>(rank));
  std::iota(order.begin(), order.end(), 0);
  // An insertion sort that steps over the pairs that no operand decides.
  for (int64_t start = 1; start < rank; ++start) {
    int64_t moving = start;
    for (int64_t other = start - 1; other >= 0; --other) {
      const int verdict = compare_dims(operands, order[moving] - rank, order[other] - rank);
      if (verdict < 0) {
        break;
      }
      if (verdict > 0) {
        std::swap(order[moving], order[other]);
        moving = other;
      }
    }
  }
  return order;
}

/// Throws the ShapeError for the first pair of arguments that do not broadcast together.
void blame_a_pair(const Schema& schema, Arguments args) {
  for (size_t b = 1; b != args.size(); ++b) {
    for (size_t a = 0; a != b; ++a) {
      if (args[a].is_tensor() && args[b].is_tensor()) {
        (void)broadcast_shapes(args[a].as<Tensor>().sym_sizes(), args[b].as<Tensor>().sym_sizes(),
                               schema.arguments[a].name, schema.arguments[b].name);
      }
    }
  }
}

DType working_dtype(const Pointwise& how, const Schema& schema, Arguments args) {
  Promotion promotion;
  for (const Value& operand : args.first(std::min(how.operands, args.size()))) {
    if (operand.is_tensor()) {
      promotion.add(operand.as<Tensor>().spec());
    } else if (operand.is_number()) {
      promotion.add(operand.as<Scalar>());
    }
  }
  return how.dtype({schema, args, promotion.result()});
}

[[gnu::noinline]] Shape broadcast_shape(const Schema& schema, Arguments args) {
  Shape shape;
  try {
    for_each_tensor(
        args, [&](const Tensor& tensor) { shape = broadcast_shapes(shape, tensor.sym_sizes()); });
  } catch (const ShapeError&) {
    blame_a_pair(schema, args);
    throw;
  }
  return shape;
}

[[gnu::noinline]] Shape merged_strides(const Shape& shape, Arguments args) {
  InputSpecs operands;
  for_each_tensor(args, [&](const Tensor& tensor) { operands.push_back(&tensor.spec()); });
  return dense_strides(shape, merged_dim_order(operands, std::ssize(shape)));
}

TensorSpec result_spec(const Schema& schema, Arguments args, DType dtype) {
  // Usually one operand has the result's shape, and the others have the end of it.
  const Shape* longest = nullptr;
  bool all_nest = true;
  bool all_contiguous = true;
  for_each_tensor(args, [&](const Tensor& tensor) {
    const Shape* other = &tensor.sym_sizes();
    if (longest == nullptr || other->size() > longest->size()) {
      std::swap(longest, other);
    }
    all_nest = all_nest && (other == nullptr || ends_with(*longest, *other));
    all_contiguous = all_contiguous && tensor.impl().is_contiguous;
  });
  TensorSpec result;
  result.dtype = dtype;
  if (all_nest) {
    result.shape = *longest;
  } else {
    result.shape = broadcast_shape(schema, args);
  }
  result.strides =
      all_contiguous ? contiguous_strides(result.shape) : merged_strides(result.shape, args);
  return result;
}

}  // namespace

[[gnu::flatten]] Plan plan_call(const Form& form, const Schema& schema, Arguments args) {
  const Arguments own = args.first(form.arguments);
  const DType dtype = working_dtype(form.how, schema, own);
  Plan plan{dtype, result_spec(schema, own, form.how.is_predicate ? DType::boolean : dtype)};
  if (form.destination != no_destination) {
    check_destination(args[form.destination].as<Tensor>().spec(), plan.result,
                      schema.arguments[form.destination].name);
  }
  return plan;
}

}  // namespace strata::pointwise
