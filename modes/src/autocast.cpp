#include <strata/kernels/copy.h>
#include <strata/modes/autocast.h>

#include <algorithm>

namespace strata {
namespace {

bool is_castable(const Tensor& tensor) {
  return is_floating(tensor.dtype()) && tensor.dtype() != DType::float64;
}

Values cast(Arguments args, DType dtype) {
  const detail::PrecisionNoteScope noted(detail::PrecisionNote::autocast_cast);
  return map_tensors(args, [dtype](const Tensor& tensor) {
    return is_castable(tensor) && tensor.dtype() != dtype ? to(tensor, dtype) : tensor;
  });
}

/// Whether the caller has settled the result's dtype, by naming it or by giving a destination.
bool fixes_dtype(const Op& op, Arguments args) {
  return op.schema().is_mutating() ||
         std::ranges::find(args, Value::Kind::dtype, &Value::kind) != args.end();
}

bool is_mixed(Arguments args) {
  std::optional<DType> first;
  bool differ = false;
  for_each_tensor(args, [&](const Tensor& tensor) {
    if (is_castable(tensor)) {
      first = first.value_or(tensor.dtype());
      differ = differ || tensor.dtype() != first;
    }
  });
  return differ;
}

/// Most operators promote a mix of precisions by themselves. The shape rule tells which do not.
bool refuses_mix(const Op& op, Arguments args) {
  if (!is_mixed(args) || !op.has_shape_rule()) {
    return false;
  }
  try {
    ShapeContext context(op);
    (void)op.result_specs(context, args);
    return false;
  } catch (const Error& error) {
    return dynamic_cast<const TypeError*>(&error) != nullptr;  // The call reports any other.
  }
}

}  // namespace

Autocast::Autocast(DType narrow) : Mode(Key::autocast), narrow_(narrow) {
  if (!is_half_precision(narrow)) {
    throw TypeError("Autocast: argument 'narrow' is {}, but must be bfloat16 or float16", narrow);
  }
}

Values Autocast::handle(const Op& op, Arguments args) {
  const detail::PrecisionNote note = detail::PrecisionNoteScope::current();
  const NoAutocastScope outer_ones_off;
  if (fixes_dtype(op, args)) {
    return op.call(args);
  }
  // The part of a composite that a graph holds is cast as the whole would have been.
  if (note == detail::PrecisionNote::part_of_narrow) {
    return op.call(cast(args, narrow_));
  }
  if (note == detail::PrecisionNote::part_of_wide) {
    return op.call(cast(args, DType::float32));
  }
  if (op.has_tag(Tag::autocast_narrow)) {
    return op.call(cast(args, narrow_));
  }
  if (op.has_tag(Tag::autocast_wide) || refuses_mix(op, args)) {
    return op.call(cast(args, DType::float32));
  }
  if (!op.is_composite()) {
    return op.call(args);
  }
  try {
    const ModeScope for_its_parts(*this);
    return op.redispatch(Key::autocast, args);
  } catch (const TypeError&) {  // It has no shape rule to ask beforehand.
    if (!is_mixed(args)) {
      throw;
    }
  }
  return op.call(cast(args, DType::float32));
}

}  // namespace strata
