// The steps that all else is lowered to.
#include <strata/ops/pointwise_form.h>

#include <algorithm>

#include "ir/geometry.h"
#include "lower/lowering.h"

namespace strata::planning {
namespace {

/// Whether a loop that may throw can do so for these arguments: a divisor may be known.
bool can_throw(const OpCall& call, DType working) {
  const Value& divisor = call.args[1].literal;
  return is_floating(working) || !divisor.is_number() || divisor.as<Scalar>().is_symbolic() ||
         divisor.as<Scalar>().to<int64_t>() % 256 == 0;
}

/// Whether every number fits the dtype, whatever a run makes of its symbols.
bool has_room_for(const Value& number, DType working) {
  return !number.is_number() || !number.as<Scalar>().is_symbolic() || working == DType::int64 ||
         working == DType::float32 || working == DType::float64;
}

}  // namespace

Step& Lowering::emit(Step step) {
  if (step.is_fusible() && is_empty(step.writes[0].spec)) {
    step = {"", Declare(), {}, std::move(step.writes)};
  }
  return block.emplace_back(std::move(step));
}

void Lowering::emit_copy(const View& to, const View& from, std::string name) {
  emit({std::move(name), Copy(), {{from.buffer, expanded(from.spec, to.spec.shape)}}, {to}});
}

View Lowering::emit_copy(const TensorSpec& spec, const View& from, std::string name) {
  View copy = program.add_temporary(spec);
  emit_copy(copy, from, std::move(name));
  return copy;
}

View Lowering::emit_fill(const TensorSpec& spec, const Scalar& value, std::string name) {
  const View number =
      program.add_temporary({{}, is_storage_dtype(spec.dtype) ? DType::float32 : spec.dtype});
  emit({"", Fill{value}, {}, {number}});
  return emit_copy(spec, number, std::move(name));
}

std::optional<View> Lowering::emit_map(const OpCall& call, std::vector<View> reads,
                                       const TensorSpec& spec, std::string name) {
  if (detail::fusibility_of(call.op, default_dtype) == detail::Fusibility::none) {
    return std::nullopt;
  }
  Values examples;
  for (const CallArgument& argument : call.args) {
    const Value& literal = argument.literal;
    examples.push_back(argument.is_tensor()  ? Value(hinted_stand_in(reads[argument.reads[0]].spec))
                       : literal.is_number() ? Value(example_of(literal.as<Scalar>()))
                                             : literal);
  }
  const std::string& overload = call.op.schema().overload;
  const PointwiseForm form = pointwise_forms(
      fmt::format("{}.{}", call.op.name(), overload.empty() ? "default" : overload))[0];
  const PointwiseSpec resolved = form.resolve(examples);
  Map map{call, resolved.working_dtype, {}};
  if (detail::fusibility_of(call.op, map.working) == detail::Fusibility::may_throw &&
      can_throw(call, map.working)) {
    return std::nullopt;
  }
  for (size_t i = 0; i < examples.size(); ++i) {
    if (!has_room_for(call.args[i].literal, map.working)) {
      return std::nullopt;
    }
    map.via[i] = form.input_dtype(examples, i, map.working);
  }

  // It is computed once along a dimension that all its operands repeat.
  Shape shape = spec.shape;
  for (View& read : reads) {
    read.spec = expanded(read.spec, shape);
  }
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d].word() != 0 && std::ranges::all_of(reads, [d](const View& read) {
          return read.spec.strides[d].word() == 0;
        })) {
      shape[d] = 1;
    }
  }
  for (View& read : reads) {
    read.spec.shape = shape;
  }
  const bool is_whole = identical(shape, spec.shape) && resolved.result.dtype == spec.dtype;
  const View result =
      program.add_temporary(is_whole ? spec : ordered_like(shape, resolved.result.dtype, spec));
  emit({std::move(name), std::move(map), std::move(reads), {result}});
  return is_whole ? result : emit_copy(spec, result);
}

View Lowering::emit_map(std::string_view op_name, std::vector<View> reads, const Values& numbers,
                        const TensorSpec& spec, std::string name) {
  OpCall call{get_op(op_name), {}};
  for (int32_t i = 0; i < std::ssize(reads); ++i) {
    call.args.push_back({.reads = {i}});
  }
  for (const Value& number : numbers) {
    call.args.push_back({.literal = number});
  }
  return emit_map(call, std::move(reads), spec, std::move(name)).value();
}

}  // namespace strata::planning
