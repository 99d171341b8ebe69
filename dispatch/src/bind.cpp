#include <strata/dispatch/schema.h>

#include <algorithm>

#include "schema_syntax.h"

namespace strata {
namespace {

using Base = Type::Base;
using Kind = Value::Kind;

bool list_accepts(Base base, Kind kind) {
  switch (base) {
    case Base::tensor: return kind == Kind::tensor_list;
    case Base::floating: return kind == Kind::float_list;
    case Base::boolean: return kind == Kind::bool_list;
    default: return kind == Kind::int_list || kind == Kind::sym_int_list;
  }
}

bool single_accepts(Base base, Kind kind) {
  switch (base) {
    case Base::tensor: return kind == Kind::tensor;
    case Base::integer:
    case Base::sym_int: return kind == Kind::integer;
    case Base::floating: return kind == Kind::floating || kind == Kind::integer;
    case Base::boolean:
    case Base::sym_bool: return kind == Kind::boolean;
    case Base::scalar: return kind >= Kind::boolean && kind <= Kind::floating;
    case Base::string: return kind == Kind::string;
    case Base::dtype: return kind == Kind::dtype;
    case Base::layout: return kind == Kind::layout;
    case Base::device: return kind == Kind::device;
    case Base::memory_format: return kind == Kind::memory_format;
    case Base::callable: return kind == Kind::callable;
    case Base::generator: break;
  }
  return kind == Kind::generator;
}

/// Integers written where another list is wanted. Any list may be written as an empty one of these.
std::optional<Value> convert_integers(const Dims& integers, Base base) {
  if (base == Base::floating) {
    return Value(std::vector<double>(integers.begin(), integers.end()));
  }
  if (!integers.empty()) {
    return std::nullopt;
  }
  return base == Base::tensor ? Value(std::vector<Tensor>()) : Value(std::vector<bool>());
}

Value converted_argument(const Value& value, const Parameter& argument) {
  // A write to a tensor made from a number would be lost.
  const bool is_lost = argument.is_written() && value.is_number();
  std::optional<Value> converted = is_lost ? std::nullopt : detail::convert(value, argument.type);
  if (!converted) {
    const bool undefined = value.is_none() && argument.type.holds_tensors();
    throw TypeError(
        "argument '{}' must be {}, but is {}", argument.name, argument.type,
        undefined ? "an undefined tensor" : fmt::format("the {} {}", value.kind(), value));
  }
  const auto tensors = converted->tensors();
  const auto undefined = std::ranges::find(tensors, false, &Tensor::defined);
  if (undefined != tensors.end() && !argument.type.has_optional_elements) {
    throw TypeError("element {} of argument '{}' is an undefined tensor",
                    undefined - tensors.begin(), argument.name);
  }
  return std::move(*converted);
}

}  // namespace

bool Type::accepts(Kind kind) const {
  if (kind == Kind::none) {
    return is_optional;
  }
  return is_list ? list_accepts(base, kind) : single_accepts(base, kind);
}

std::optional<Value> detail::convert(const Value& value, const Type& type) {
  if (type.accepts(value.kind())) {
    return value;
  }
  if (!type.is_list) {
    if (type.holds_tensors() && value.is_number()) {
      return Value(Tensor::from_number(value.as<Scalar>()));
    }
    return std::nullopt;
  }
  if (value.kind() == Kind::integer && type.length > 0 && type.accepts(Kind::int_list)) {
    return Value(Shape(static_cast<size_t>(type.length), value.as<SymInt>()));
  }
  if (value.kind() == Kind::int_list) {
    return convert_integers(value.as<Dims>(), type.base);
  }
  return std::nullopt;
}

Values detail::complete_arguments(const Schema& schema, Arguments leading,
                                  std::span<const Keyword> keywords) {
  if (leading.size() > schema.arguments.size()) {
    throw TypeError("{} arguments were given, but the schema is {}", leading.size(), schema);
  }
  SmallVector<const Value*, 8> given(schema.arguments.size());
  std::ranges::transform(leading, given.begin(), [](const Value& value) { return &value; });
  for (const auto& [name, value] : keywords) {
    const std::optional<size_t> index = schema.find_argument(name);
    if (!index) {
      throw TypeError("there is no argument '{}' in {}", name, schema);
    }
    if (std::exchange(given[*index], &value) != nullptr) {
      throw TypeError("argument '{}' was given twice", name);
    }
  }
  Values bound;
  for (const Parameter& argument : schema.arguments) {
    if (const Value* const value = given[bound.size()]) {
      bound.push_back(converted_argument(*value, argument));
    } else if (argument.default_value) {
      bound.push_back(*argument.default_value);
    } else {
      throw TypeError("argument '{}' is missing from a call of {}", argument.name, schema);
    }
  }
  return bound;
}

Values Schema::bind(Arguments positional, std::span<const Keyword> keywords) const {
  try {
    const auto first_keyword = std::ranges::find(arguments, true, &Parameter::is_keyword_only);
    if (first_keyword != arguments.end() &&
        std::ssize(positional) > first_keyword - arguments.begin()) {
      throw TypeError("argument '{}' must be given by name", first_keyword->name);
    }
    return detail::complete_arguments(*this, positional, keywords);
  } catch (Error& error) {
    error.attribute_to(full_name());
    throw;
  }
}

}  // namespace strata
