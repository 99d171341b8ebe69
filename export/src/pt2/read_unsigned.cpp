#include <strata/graph/detail/aliases.h>

#include <algorithm>
#include <array>

#include "graph_reader.h"

// A tensor of uint16 is held as int32, and one of uint32 or uint64 as int64, with the same values.
// A call that only moves or compares values then needs nothing more. One that wraps is followed by
// a mask. Any other call could tell the difference, and is refused.
namespace strata::pt2 {
namespace {

using detail::StoredType;

// clang-format off
/// Each element of their results is one that they were given, or does not depend on the dtype.
constexpr auto exact_on_unsigned = std::to_array<std::string_view>({
    "_assert_tensor_metadata", "_local_scalar_dense", "_unsafe_view", "cat", "clone",
    "constant_pad_nd", "detach_", "embedding", "empty", "empty_like", "eq", "equal", "fill", "fill_",
    "flip", "full", "full_like", "gather", "ge", "gt", "index", "index_select", "item", "le",
    "lift_fresh_copy", "lt", "masked_fill", "ne", "new_empty", "new_full", "new_ones", "new_zeros",
    "nonzero", "ones", "ones_like", "repeat", "roll", "scalar_tensor", "select_scatter",
    "slice_scatter", "sort", "stack", "sym_numel", "sym_size", "sym_storage_offset", "sym_stride",
    "where", "zero_", "zeros", "zeros_like",
});
/// The low bits of their results follow from the low bits of their operands.
constexpr auto modular_on_unsigned = std::to_array<std::string_view>({
    "__and__", "__iand__", "__ior__", "__ixor__", "__or__", "__xor__", "add", "add_", "bitwise_and",
    "bitwise_and_", "bitwise_or", "bitwise_or_", "bitwise_xor", "bitwise_xor_", "cumsum", "mul",
    "mul_", "sub", "sub_", "sum",
});
// clang-format on

bool is_among(std::span<const std::string_view> names, const Op& op) {
  return op.name().starts_with("aten::") && std::ranges::count(names, op.name().substr(6)) != 0;
}

/// The position of the operand that `op` converts to another dtype, if it is such an operator.
std::optional<size_t> converted_operand(const Op& op) {
  const std::string& name = op.name();
  if (name == "aten::copy" || name == "aten::copy_") {
    return 1;
  }
  return name == "aten::to" || name == "aten::_to_copy" || name == "aten::type_as"
             ? std::optional<size_t>(0)
             : std::nullopt;
}

/// Of those that a loaded tensor can hold.
int64_t largest_of(StoredType type) {
  return type.dtype == DType::int16   ? UINT16_MAX
         : type.dtype == DType::int32 ? UINT32_MAX
                                      : INT64_MAX;
}

/// A number that is out of range wraps in PyTorch.
bool is_in_range(const Operand& operand, StoredType type) {
  const Value* const literal = operand.literal();
  if (literal == nullptr || !literal->is_number()) {
    return true;
  }
  const auto& number = literal->as<Scalar>();
  if (number.is_symbolic() || number.is_complex()) {
    return false;
  }
  return number.to<double>() >= 0 && number.to<double>() <= static_cast<double>(largest_of(type));
}

[[noreturn]] void refuse_unsigned(StoredType type) {
  throw IoError(
      "it computes in u{}, which loads as {} and would give other numbers here; have the model "
      "convert to torch.int64 first",
      type.dtype, type.loaded());
}

}  // namespace

bool has_unsigned_tensors(const Json& graph) {
  const Json* const tensors = graph.find("tensor_values");
  return tensors != nullptr && std::ranges::any_of(tensors->members(), [](const auto& named) {
           return is_unsigned_code(named.second["dtype"]);
         });
}

std::vector<StoredType> GraphReader::stored_types(const Json& argument) const {
  const auto& [tag, value] = argument.choice();
  if (tag == "as_tensor") {
    return {read_stored_type(meta_of(argument)["dtype"])};
  }
  if (tag == "as_optional_tensor") {
    return stored_types(value);
  }
  std::vector<StoredType> types;
  if (tag == "as_tensors" || tag == "as_optional_tensors") {
    for (const Json& item : value.items()) {
      std::ranges::copy(stored_types(tagged(tag.substr(0, tag.size() - 1), item)),
                        std::back_inserter(types));
    }
  }
  return types;
}

Port GraphReader::wrapped(Port tensor, StoredType type, bool in_place) {
  const TensorSpec& spec = *tensor.spec();
  return add_call(get_op(in_place ? "aten::bitwise_and_.Scalar" : "aten::bitwise_and.Scalar"),
                  {tensor, largest_of(type)}, {in_place ? spec : spec.like(spec.dtype)});
}

void GraphReader::read_unsigned_call(const Json& node, const Op& op,
                                     std::vector<Operand> operands) {
  const std::vector<const Json*> arguments = arguments_of(op, node);
  const std::vector<Parameter>& parameters = op.schema().arguments;
  std::vector<StoredType> results;
  for (const Json& output : node["outputs"].items()) {
    std::ranges::copy(stored_types(output), std::back_inserter(results));
  }
  std::vector<StoredType> values;  // Those of the operands, but for indices and conditions.
  std::vector<StoredType> all = results;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& name = parameters[i].name;
    for (const StoredType type :
         arguments[i] != nullptr ? stored_types(*arguments[i]) : std::vector<StoredType>()) {
      all.push_back(type);
      if (type.is_unsigned ||
          (type.dtype != DType::boolean && name != "index" && name != "indices")) {
        values.push_back(type);
      }
    }
  }
  const auto found = std::ranges::find_if(all, &StoredType::is_unsigned);
  // The quantized operators clamp to a range that they are given.
  if (found == all.end() || op.name().starts_with("quantized_decomposed::")) {
    read_bound_call(node, op, std::move(operands));
    return;
  }
  const StoredType type = *found;
  const bool gives_unsigned = std::ranges::any_of(results, &StoredType::is_unsigned);
  const auto only_result = [&]() -> const Json& {
    const Array& outputs = node["outputs"].items();
    if (outputs.size() != 1 || outputs[0].find("as_tensor") == nullptr) {
      throw IoError("it must give one tensor");
    }
    return outputs[0];
  };
  // Reads the call, and has its result's name stand for what `adjust` makes of that.
  const auto read_then = [&](const std::function<Port(Port)>& adjust) {
    const std::string& name = *name_in(only_result());
    read_bound_call(node, op, std::move(operands));
    scope_.values.at(name) = adjust(port_in(named(name)));
  };
  const auto read_wrapping = [&] {
    if (type.dtype == DType::int64) {
      refuse_unsigned(type);
    }
    read_then([&](Port result) { return wrapped(result, type, op.schema().is_mutating()); });
  };
  const auto type_at = [&](size_t position) {
    const std::vector<StoredType> types = stored_types(*arguments[position]);
    if (types.size() != 1) {
      throw IoError("its argument '{}' must be a tensor", parameters[position].name);
    }
    return types[0];
  };

  if (op.full_name() == "aten::view.dtype") {
    const StoredType from = type_at(0);
    if (const StoredType to = stored_types(only_result())[0]; from != to) {
      if (to.is_unsigned && to.dtype == DType::int64) {
        refuse_unsigned(to);
      }
      read_unsigned_bits(only_result(), port_in(operands[0]), from, to);
      return;
    }
  } else if (const std::optional<size_t> position = converted_operand(op)) {
    const StoredType from = type_at(*position);
    const StoredType to = stored_types(only_result())[0];
    const bool fits = from.dtype == DType::boolean || from.dtype == DType::uint8 ||
                      (from.is_unsigned && largest_of(from) <= largest_of(to));
    if (to.is_unsigned && !fits) {
      read_wrapping();
      return;
    }
    if (from != to && from.loaded() == to.loaded() && *position == 0) {  // PyTorch's is a copy.
      read_then([&](Port result) {
        return Port(add_call(get_op("aten::clone"), {result}, {result.spec()->like(to.loaded())}));
      });
      return;
    }
  } else if (gives_unsigned && is_among(modular_on_unsigned, op)) {
    read_wrapping();
    return;
  } else {
    const bool is_builtin = op.name().starts_with("aten::");
    const bool is_view = is_builtin && op.schema().returns_views() && !op.schema().is_mutating();
    const bool computes_floats =
        is_builtin && op.has_tag(Tag::pointwise) && !results.empty() &&
        std::ranges::all_of(results, [](StoredType each) { return is_inexact(each.dtype); });
    bool is_exact = is_among(exact_on_unsigned, op) || is_among(modular_on_unsigned, op);
    for (const StoredType value : values) {
      is_exact = is_exact && (value == type || (is_inexact(value.dtype) && !gives_unsigned));
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      const Type& wanted = parameters[i].type;
      is_exact = is_exact && ((!wanted.holds_tensors() && wanted.base != Type::Base::scalar) ||
                              is_in_range(operands[i], type));
    }
    if (!is_view && !computes_floats && !is_exact) {
      refuse_unsigned(type);
    }
  }
  read_bound_call(node, op, std::move(operands));
}

void GraphReader::read_unsigned_bits(const Json& output, Port source, StoredType from,
                                     StoredType to) {
  std::vector<Scalar> defined;
  const TensorSpec spec = symbols_.result_spec(meta_of(output), "aten::view", defined);
  Port result = add_call(get_op("aten::view.dtype"), {cast(source, from.dtype), to.dtype},
                         {spec.like(to.dtype)}, std::move(defined));
  if (to.is_unsigned) {
    result = wrapped(cast(result, to.loaded()), to, /*in_place=*/false);
  }
  copied_views_.emplace_back(source.node, result.node);
  define(*name_in(output), result);
}

void GraphReader::check_copied_views() const {
  if (copied_views_.empty()) {
    return;
  }
  const detail::Aliases aliases(graph_, detail::Aliases::Unknown::does_not_alias);
  for (const auto& [source, view] : copied_views_) {
    if (aliases.use_of(*source).is_written || aliases.use_of(*view).is_written) {
      throw IoError(
          "it writes to memory that it also views as an unsigned dtype, but such a view is a copy "
          "here; call run_decompositions() before saving");
    }
    if (aliases.use_of(*view).is_addressed) {
      throw IoError(
          "it calls as_strided on a view to or from an unsigned dtype, but such a view is a copy "
          "here; clone the view first");
    }
  }
}

}  // namespace strata::pt2
