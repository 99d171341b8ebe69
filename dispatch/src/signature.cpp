#include <strata/dispatch/detail/signature.h>

namespace strata::detail {
namespace {

using Base = Type::Base;

/// A plain C++ number may stand for a symbolic one, and the other way round.
Base plain_base(Base base) {
  switch (base) {
    case Base::sym_int: return Base::integer;
    case Base::sym_bool: return Base::boolean;
    case Base::sym_float: return Base::floating;
    case Base::sym_int_list: return Base::int_list;
    default: return base;
  }
}

bool matches(const Type& cpp, const Type& declared) {
  // An undefined `Tensor` already says "absent", so it needs no `std::optional` around it.
  const bool optional_fits =
      cpp.is_optional == declared.is_optional ||
      (declared.is_optional && declared.holds_tensors() && !declared.is_list);
  // A symbolic float has no class of its own.
  const bool base_fits =
      plain_base(cpp.base) == plain_base(declared.base) ||
      (cpp.base == Base::scalar && declared.base == Base::sym_float && !declared.is_list);
  return base_fits && cpp.is_list == declared.is_list && optional_fits;
}

void check_types(const Schema& schema, std::span<const Parameter> declared,
                 std::span<const CppType> types, std::string_view what, std::string_view noun) {
  if (types.size() != declared.size()) {
    throw SchemaError("{} has {} {}{}, but the schema has {}: {}", what, types.size(), noun,
                      types.size() == 1 ? "" : "s", declared.size(), schema);
  }
  for (size_t i = 0; i < types.size(); ++i) {
    if (const CppType& type = types[i]; type && !matches(*type, declared[i].type)) {
      throw SchemaError("{} has {} for {} {}, which is '{}' in {}", what, *type, noun, i,
                        declared[i], schema);
    }
  }
}

}  // namespace

void check_arguments(const Schema& schema, std::span<const CppType> types, std::string_view what) {
  const auto extra = types.subspan(std::min(types.size(), schema.arguments.size()));
  if (what == "the kernel" && extra.size() == schema.results.size() && !extra.empty() &&
      std::ranges::all_of(extra, [](const CppType& type) { return type == Type{}; })) {
    throw SchemaError(
        "the kernel has {} arguments, but the schema has {}: {}. To fill a result, take it as "
        "`Tensor&`, without const",
        types.size(), schema.arguments.size(), schema);
  }
  check_types(schema, schema.arguments, types, what, "argument");
}

void check_filled_results(const Schema& schema, size_t given, size_t filled) {
  if (given >= schema.arguments.size()) {
    return;
  }
  const Parameter& next = schema.arguments[given];
  if (next.type.holds_tensors() && (next.is_written() || filled > schema.results.size())) {
    throw SchemaError(
        "the kernel takes argument '{}' of {} as `Tensor&`, which stands for a result to fill. "
        "Take it as `const Tensor&`, even to write to it",
        next.name, schema);
  }
}

void check_call_arguments(const Schema& schema, std::span<const CppType> types,
                          std::string_view what) {
  const std::span<const Parameter> all = schema.arguments;
  const size_t given = std::min(types.size(), all.size());
  const bool rest_have_defaults = std::ranges::all_of(
      all.subspan(given), [](const Parameter& left) { return left.default_value.has_value(); });
  check_types(schema, rest_have_defaults ? all.first(given) : all, types, what, "argument");
}

void check_leading_arguments(const Schema& schema, std::span<const CppType> types,
                             std::string_view what) {
  const std::span<const Parameter> all = schema.arguments;
  check_types(schema, all.first(std::min(types.size(), all.size())), types, what, "argument");
}

void check_results(const Schema& schema, std::span<const CppType> types, std::string_view what) {
  for (size_t i = 0; i < std::min(types.size(), schema.results.size()); ++i) {
    const Type& declared = schema.results[i].type;
    if (const CppType& type = types[i];
        what == "the shape rule" && type && declared.holds_tensors() && !type->holds_tensors()) {
      throw SchemaError(
          "the shape rule has {} for result {}, which is '{}' in {}. Describe a tensor with a "
          "TensorSpec, as in `return TensorSpec(x.shape, x.dtype);`",
          *type, i, declared, schema);
    }
  }
  check_types(schema, schema.results, types, what, "result");
}

}  // namespace strata::detail
