#include "precision/adapting_host.h"

#include <strata/core/promotion.h>
#include <strata/dispatch/key_scope.h>
#include <strata/graph/detail/body_holder.h>
#include <strata/graph/detail/node_call.h>
#include <strata/graph/detail/precision_note.h>
#include <strata/kernels/copy.h>

#include <algorithm>
#include <cmath>

namespace strata::detail {
namespace {

bool has_precision(const Tensor& tensor) {
  return is_inexact(tensor.dtype()) && !tensor.spec().is_number;
}

/// With the precision of `dtype`, and still complex or real.
Tensor in_precision_of(const Tensor& tensor, DType dtype) {
  return tensor.to(is_complex(tensor.dtype()) ? to_complex(dtype) : to_real(dtype));
}

bool is_skipped_cast(const Op& op, PrecisionNote note, Arguments args) {
  if (note == PrecisionNote::no_copy) {
    return op.name() == "aten::to";
  }
  return note == PrecisionNote::autocast_cast && op.name() == "aten::_to_copy" &&
         args[0].is_tensor() && args[0].as<Tensor>().dtype() == DType::float64;
}

/// A subgraph takes exactly its dtypes. The lists of tensors among `args` are its inputs. It may
/// take an earlier list twice, so the last one goes by the end.
void cast_for_body(const Subgraph& body, Values& args) {
  std::span<Node* const> inputs = body.graph().inputs();
  inputs = inputs.first(inputs.size() - body.numbers().size());
  auto lists = std::ranges::count(args, Value::Kind::tensor_list, &Value::kind);
  const auto cast = [&](const Tensor& operand) {
    const TensorSpec* const spec = inputs.empty() ? nullptr : Port(*inputs[0]).spec();
    inputs = inputs.subspan(inputs.empty() ? 0 : 1);
    return spec != nullptr && is_inexact(spec->dtype) && has_precision(operand)
               ? in_precision_of(operand, spec->dtype)
               : operand;
  };
  for (Value& argument : args) {
    if (argument.kind() == Value::Kind::tensor_list) {
      if (--lists == 0) {
        inputs = inputs.last(std::min(inputs.size(), argument.tensors().size()));
      }
      argument = map_tensors(argument, cast);
    }
  }
}

/// A body that is out of sight takes the dtypes that its node was recorded with, widened as it is.
void cast_as_recorded(const Node& node, const Conversion& conversion, Values& args) {
  for (size_t i = 0; i < args.size(); ++i) {
    const auto ports = node.operands()[i].ports();
    size_t next = 0;
    args[i] = map_tensors(args[i], [&](const Tensor& operand) {
      const TensorSpec* const spec = next < ports.size() ? ports[next++].spec() : nullptr;
      return spec != nullptr && is_inexact(spec->dtype) && has_precision(operand)
                 ? in_precision_of(operand, conversion.widened(spec->dtype))
                 : operand;
    });
  }
}

}  // namespace

Values AdaptingHost::call(const Node& node, Values& args) {
  const Op& op = node.op().value();
  const bool is_adapted = conversion_ || current_mode(Key::autocast) != nullptr;
  if (!is_adapted && node.metadata.empty()) {
    return call_node(node, args);
  }
  // The scope hands the note on to an export.
  const PrecisionNote note = precision_note(node);
  const PrecisionNoteScope noted(note_in_effect(note));
  const ExcludeKeys as_noted(is_settled(note) ? KeySet(Key::autocast) : KeySet());
  if (!is_adapted) {
    return call_node(node, args);
  }
  if (is_skipped_cast(op, note, args)) {
    return {args[0]};
  }
  forget_asserted_dtype(op, args);
  replace_extremes(node, args);
  if (!conversion_) {
    return call_unmixed(node, args);
  }

  const bool is_named = note == PrecisionNote::named_dtype || note == PrecisionNote::autocast_cast;
  bool is_widened = !is_named && convert_arguments(node, args);
  for_each_tensor(args, [&](const Tensor& tensor) {
    is_widened = is_widened || (!is_named && widened_.contains(tensor.impl_or_null()));
  });
  Values results = call_unmixed(node, args);
  for_each_tensor(results, [&](const Tensor& result) {
    if (is_widened && result.dtype() != conversion_->to &&
        result.dtype() == conversion_->widened(conversion_->from)) {
      widened_.insert(result.impl_or_null());
    } else {
      widened_.erase(result.impl_or_null());
    }
  });
  return results;
}

Tensor AdaptingHost::constant(const Node& node) {
  const Tensor& tensor = node.constant();
  return conversion_ ? conversion_->constant(tensor, tensor.dtype()) : tensor;
}

Values AdaptingHost::settled(Values values) const {
  if (!conversion_ || widened_.empty()) {
    return values;
  }
  return map_tensors(values, [&](const Tensor& tensor) {
    return widened_.contains(tensor.impl_or_null()) && has_precision(tensor)
               ? in_precision_of(tensor, conversion_->to)
               : tensor;
  });
}

bool AdaptingHost::convert_arguments(const Node& node, Values& args) const {
  const Conversion& conversion = conversion_.value();
  if (is_reinterpreting(node.op().value())) {
    const DType given = args[0].as<Tensor>().dtype();
    if (!reinterprets_bits(node) && element_size(given) >= element_size(DType::float32)) {
      args[1] = is_complex(args[1].as<DType>()) ? to_complex(given) : to_real(given);
    }
    return false;
  }
  bool has_widened = false;
  for (Value& argument : args) {
    if (argument.kind() == Value::Kind::dtype && conversion.may_follow(argument.as<DType>())) {
      has_widened = has_widened || argument.as<DType>() == conversion.from;
      argument = conversion.widened(argument.as<DType>());
    } else if (Subgraph::find(argument) != nullptr || BodyHolder::find(argument) != nullptr) {
      has_widened = true;
      argument = edit_body(argument, std::bind_front(&Conversion::body, conversion));
    }
  }
  if (const auto* const body = std::ranges::find_if(args, Subgraph::find); body != args.end()) {
    cast_for_body(Subgraph::of(*body), args);
  } else if (std::ranges::any_of(args, BodyHolder::find)) {
    cast_as_recorded(node, conversion, args);
  }
  return has_widened;
}

/// `finfo(dtype).min` was a plain number by the time that export saw it, and overflows a narrower
/// dtype.
void AdaptingHost::replace_extremes(const Node& node, Values& args) const {
  const TensorSpec* const result =
      node.results().empty() ? nullptr : std::get_if<TensorSpec>(node.results().data());
  if (result == nullptr || !is_floating(result->dtype)) {
    return;
  }
  const bool follows = conversion_ && conversion_->may_follow(result->dtype);
  double largest = largest_number(follows ? conversion_->to : result->dtype);
  for_each_tensor(args, [&](const Tensor& tensor) {
    largest = has_precision(tensor) ? std::min(largest, largest_number(tensor.dtype())) : largest;
  });
  for (Value& argument : args) {
    if (argument.kind() == Value::Kind::floating && !argument.as<Scalar>().is_symbolic() &&
        std::abs(argument.as<double>()) == largest_number(result->dtype)) {
      argument = std::copysign(largest, argument.as<double>());
    }
  }
}

/// The call was accepted at export. If it is now refused for a mix of dtypes, the source must have
/// matched them by a cast that the graph lacks or misreads.
Values AdaptingHost::call_unmixed(const Node& node, Arguments args) const {
  const Op& op = node.op().value();
  std::optional<DType> first;
  std::optional<DType> widest;
  bool is_mixed = false;
  bool has_models = false;
  for_each_tensor(args, [&](const Tensor& tensor) {
    if (has_precision(tensor)) {
      const DType precision = to_real(tensor.dtype());
      first = first.value_or(precision);
      widest = promote_types(widest.value_or(precision), precision);
      is_mixed = is_mixed || precision != first;
      has_models = has_models || (conversion_ && tensor.dtype() == conversion_->to);
    }
  });
  try {
    return call_node(node, args);
  } catch (const TypeError&) {
    if (!is_mixed) {
      throw;
    }
  }
  const std::vector<Parameter>& parameters = op.schema().arguments;
  const auto written = std::ranges::find_if(parameters, &Parameter::is_written);
  DType common = widest.value();
  if (written != parameters.end() && args[written - parameters.begin()].is_tensor()) {
    common = args[written - parameters.begin()].as<Tensor>().dtype();
  } else if (op.has_tag(Tag::addresses_storage)) {
    common = first.value();
  } else if (has_models && precision_note(node) != PrecisionNote::no_autocast) {
    common = conversion_.value().to;
  }
  Values cast;
  for (const Value& argument : args) {
    const bool stays = parameters[cast.size()].is_written() || !is_inexact(common);
    cast.push_back(map_tensors(argument, [&](const Tensor& tensor) {
      return !stays && has_precision(tensor) ? in_precision_of(tensor, common) : tensor;
    }));
  }
  return call_node(node, cast);
}

}  // namespace strata::detail
