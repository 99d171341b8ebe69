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
    case Base::integer:
    case Base::sym_int: return kind == Kind::int_list || kind == Kind::sym_int_list;
    case Base::floating:
    case Base::sym_float: return kind == Kind::float_list;
    case Base::boolean:
    case Base::sym_bool: return kind == Kind::bool_list;
    case Base::scalar: return kind == Kind::scalar_list;
    case Base::string: return kind == Kind::string_list;
    case Base::int_list:
    case Base::sym_int_list: return kind == Kind::int_lists || kind == Kind::sym_int_lists;
    default: return false;
  }
}

bool single_accepts(Base base, Kind kind) {
  switch (base) {
    case Base::tensor: return kind == Kind::tensor;
    case Base::integer:
    case Base::sym_int: return kind == Kind::integer;
    case Base::floating:
    case Base::sym_float: return kind == Kind::floating || kind == Kind::integer;
    case Base::boolean:
    case Base::sym_bool: return kind == Kind::boolean;
    case Base::scalar: return kind >= Kind::boolean && kind <= Kind::complex;
    case Base::string: return kind == Kind::string;
    case Base::dtype: return kind == Kind::dtype;
    case Base::layout: return kind == Kind::layout;
    case Base::device: return kind == Kind::device;
    case Base::memory_format: return kind == Kind::memory_format;
    case Base::callable: return kind == Kind::callable;
    case Base::int_list:
    case Base::sym_int_list: return list_accepts(Base::integer, kind);
    case Base::generator: break;
  }
  return kind == Kind::generator;
}

template <class List>
std::vector<Value> boxed_elements(const List& list) {
  return {list.begin(), list.end()};
}

/// Nothing unless `value` is a list.
std::optional<std::vector<Value>> elements_of(const Value& value) {
  switch (value.kind()) {
    case Kind::int_list:
    case Kind::sym_int_list:
    case Kind::float_list:
    case Kind::bool_list:
    case Kind::scalar_list: return boxed_elements(detail::numbers_in(value));
    case Kind::tensor_list: return boxed_elements(value.tensors());
    case Kind::string_list: return boxed_elements(value.as<std::vector<std::string>>());
    case Kind::int_lists: return boxed_elements(value.as<std::vector<Dims>>());
    case Kind::sym_int_lists: return boxed_elements(value.as<std::vector<Shape>>());
    default: return std::nullopt;
  }
}

template <class List>
Value collect(Arguments items) {
  List list;
  for (const Value& item : items) {
    list.push_back(item.as<typename List::value_type>());
  }
  return list;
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

std::optional<Value> detail::make_list(Arguments items, Base base) {
  bool is_symbolic = false;
  for (const Value& item : items) {
    if (!single_accepts(base, item.kind())) {
      return std::nullopt;
    }
    is_symbolic = is_symbolic || std::ranges::any_of(numbers_in(item), &Scalar::is_symbolic);
  }
  switch (base) {
    case Base::tensor: return collect<std::vector<Tensor>>(items);
    case Base::integer:
    case Base::sym_int: return is_symbolic ? collect<Shape>(items) : collect<Dims>(items);
    case Base::floating:
    case Base::sym_float: return collect<std::vector<double>>(items);
    case Base::boolean:
    case Base::sym_bool: return collect<std::vector<bool>>(items);
    case Base::scalar: return collect<std::vector<Scalar>>(items);
    case Base::string: return collect<std::vector<std::string>>(items);
    case Base::int_list:
    case Base::sym_int_list:
      return is_symbolic ? collect<std::vector<Shape>>(items) : collect<std::vector<Dims>>(items);
    default: return std::nullopt;
  }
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
  const std::optional<std::vector<Value>> items =
      value.is_number() && type.length > 0 ? std::vector(static_cast<size_t>(type.length), value)
                                           : elements_of(value);
  return items ? make_list(*items, type.base) : std::nullopt;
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
