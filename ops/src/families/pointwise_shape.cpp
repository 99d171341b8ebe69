#include <strata/core/promotion.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>

#include "families/in_place.h"
#include "families/pointwise.h"
#include "families/shortcuts.h"
#include "support/arithmetic_dtype.h"

// The dtype, the shape and the strides of a pointwise call's result.
namespace strata {
namespace {

using InputSpecs = SmallVector<const TensorSpec*, PointwiseForm::max_inputs>;

/// Which of two dimensions, counted from the end, lies further out in memory, according to the
/// first operand that steps along both: 1 for `a`, -1 for `b`, and 0 if none does.
int compare_in_memory(const InputSpecs& operands, int64_t a, int64_t b) {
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
      const int verdict = compare_in_memory(operands, order[moving] - rank, order[other] - rank);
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

/// Whether `part` is the last few sizes of `whole`, down to their expressions.
bool is_shape_suffix(const Shape& whole, const Shape& part) {
  return part.size() <= whole.size() &&
         std::equal(part.begin(), part.end(), whole.end() - part.size(),
                    [](SymInt a, SymInt b) { return a.word() == b.word(); });
}

Shape broadcast_operands(const Schema& schema, Arguments args) {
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

Shape merged_strides(const Shape& shape, Arguments args) {
  InputSpecs operands;
  for_each_tensor(args, [&](const Tensor& tensor) { operands.push_back(&tensor.spec()); });
  return dense_strides(shape, merged_dim_order(operands, std::ssize(shape)));
}

[[gnu::noinline]] DType promote_mixed_operands(Arguments operands) {
  Promotion promotion;
  for (const Value& operand : operands) {
    if (operand.is_tensor()) {
      promotion.add(operand.as<Tensor>().spec());
    } else if (operand.is_number()) {
      promotion.add(operand.as<Scalar>());
    }
  }
  return promotion.result();
}

DType promote_operands(Arguments operands) {
  std::optional<DType> shared;
  for (const Value& operand : operands) {
    const TensorSpec* const spec = operand.is_tensor() ? &operand.as<Tensor>().spec() : nullptr;
    if (spec == nullptr || spec->is_number || spec->dtype != shared.value_or(spec->dtype)) {
      return promote_mixed_operands(operands);
    }
    shared = spec->dtype;
  }
  require_arithmetic(shared.value_or(DType::boolean));
  return shared.value_or(DType::boolean);
}

/// `known` is the result's shape, or null.
[[gnu::noinline]] TensorSpec general_result(const Schema& schema, Arguments args,
                                            const Shape* known, bool all_contiguous, DType dtype) {
  Shape shape = known != nullptr ? *known : broadcast_operands(schema, args);
  Shape strides = all_contiguous ? contiguous_strides(shape) : merged_strides(shape, args);
  return {std::move(shape), std::move(strides), dtype};
}

TensorSpec broadcast_result(const Schema& schema, Arguments args, DType dtype) {
  // Usually one operand has the result's shape, and the others have the end of it.
  const Shape* longest = nullptr;
  bool all_nest = true;
  bool all_contiguous = true;
  for_each_tensor(args, [&](const Tensor& tensor) {
    const Shape* other = &tensor.sym_sizes();
    if (longest == nullptr || other->size() > longest->size()) {
      std::swap(longest, other);
    }
    all_nest = all_nest && (other == nullptr || is_shape_suffix(*longest, *other));
    all_contiguous = all_contiguous && tensor.impl().is_contiguous;
  });
  if (all_nest && all_contiguous) {
    return {*longest, dtype};
  }
  return general_result(schema, args, all_nest ? longest : nullptr, all_contiguous, dtype);
}

}  // namespace

std::optional<size_t> PointwiseForm::destination() const {
  const uint64_t written = op_.record().written;
  return written != 0 ? std::optional<size_t>(std::countr_zero(written)) : std::nullopt;
}

DType PointwiseForm::working_dtype(Arguments args) const {
  const PointwiseCall call{op_.schema(), args.first(inputs_),
                           promote_operands(args.first(std::min(rule_->operands, inputs_)))};
  const DType dtype = rule_->dtype(call);
  if (!is_complex(dtype) || rule_->complex == OnComplex::refuses) {
    for (size_t i = 0; i != inputs_; ++i) {
      if (args[i].is_tensor()
              ? is_complex(call.dtype_of(i))
              : args[i].kind() == Value::Kind::complex &&
                    (is_complex(dtype) || !args[i].as<Scalar>().fits(DType::float64))) {
        call.refuse(i, "real");
      }
    }
  }
  return dtype;
}

DType PointwiseForm::input_dtype(Arguments args, size_t input, DType working_dtype) const {
  const bool is_exact = input >= rule_->exact && is_floating(working_dtype) &&
                        (!args[input].is_tensor() || args[input].as<Tensor>().numel() == 1);
  return is_exact ? accumulation_dtype(working_dtype) : working_dtype;
}

[[gnu::flatten]] PointwiseSpec PointwiseForm::resolve(Arguments args) const {
  const Schema& schema = op_.schema();
  const DType dtype = working_dtype(args);
  const DType result = rule_->is_predicate                       ? DType::boolean
                       : rule_->complex == OnComplex::gives_real ? to_real(dtype)
                                                                 : dtype;
  PointwiseSpec call{dtype, broadcast_result(schema, args.first(inputs_), result)};
  if (const std::optional<size_t> written = destination()) {
    const TensorSpec& target = args[*written].as<Tensor>().spec();
    const std::string& name = schema.arguments[*written].name;
    if (rule_->complex == OnComplex::gives_real) {
      check_real_result(dtype, target, result, name);
    }
    check_destination(target, call.result, name);
  }
  return call;
}

}  // namespace strata
