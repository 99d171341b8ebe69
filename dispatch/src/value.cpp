#include <strata/dispatch/callable.h>
#include <strata/dispatch/value.h>

#include <algorithm>
#include <array>

namespace strata {
namespace {

using Kind = Value::Kind;

/// Calls `visit` with `object` cast to the type that `kind` stands for.
template <class Visit>
void visit_object(Kind kind, const void* object, const Visit& visit) {
  [&]<class... T>(const std::tuple<T...>*) {
    ((kind == Value::object_kind<T> ? visit(static_cast<const T*>(object)) : void()), ...);
  }(static_cast<const Value::Objects*>(nullptr));
}

template <class T>
std::string list_text(const std::vector<T>& items) {
  std::string text;
  for (const T& item : items) {
    text += (text.empty() ? "" : ", ") + to_string(Value(item));
  }
  return '[' + text + ']';
}

}  // namespace

constinit const Tensor Value::undefined_tensor;

Value::Value(const std::vector<int64_t>& integers) : Value(Dims(integers)) {}

template <class Row>
std::vector<Row> Value::rows() const {
  std::vector<Row> all;
  const auto add = [&](const auto& held) {
    all.reserve(held.size());
    for (const auto& row : held) {
      const Value borrowed = borrow(row);
      all.push_back(borrowed.as<Row>());
    }
  };
  if (kind_ == Kind::sym_int_lists) {
    add(object<std::vector<Shape>>());
  } else {
    require(Kind::int_lists);
    add(object<std::vector<Dims>>());
  }
  return all;
}

template std::vector<Dims> Value::rows() const;
template std::vector<Shape> Value::rows() const;
template std::vector<std::vector<int64_t>> Value::rows() const;

Tensor Value::copy_tensor() const { return as<Tensor>(); }

const void* Value::copy_object() const {
  const void* copy = nullptr;
  visit_object(kind_, plain_.object, [&]<class T>(const T* object) { copy = new T(*object); });
  return copy;
}

void Value::delete_object() const noexcept {
  visit_object(kind_, plain_.object, [](const auto* object) { delete object; });
}

void Value::throw_not(Kind wanted) const {
  throw TypeError("the {} value {} was read as {}", kind_, *this, wanted);
}

std::vector<Scalar> detail::numbers_in(const Value& value) {
  std::vector<Scalar> numbers;
  const auto add = [&]<class List>(const List& list) {
    for (const typename List::value_type number : list) {
      numbers.emplace_back(number);
    }
  };
  switch (value.kind()) {
    case Kind::boolean:
    case Kind::integer:
    case Kind::floating:
    case Kind::complex: return {value.as<Scalar>()};
    case Kind::scalar_list: return value.as<std::vector<Scalar>>();
    case Kind::int_list: add(value.as<Dims>()); break;
    case Kind::sym_int_list: add(value.as<Shape>()); break;
    case Kind::float_list: add(value.as<std::vector<double>>()); break;
    case Kind::bool_list: add(value.as<std::vector<bool>>()); break;
    case Kind::int_lists: std::ranges::for_each(value.as<std::vector<Dims>>(), add); break;
    case Kind::sym_int_lists: std::ranges::for_each(value.as<std::vector<Shape>>(), add); break;
    default: break;
  }
  return numbers;
}

std::string_view to_string(Kind kind) {
  static constexpr std::array<std::string_view, 22> names = {
      "None",     "bool",     "int",          "float",     "complex", "ScalarType",
      "Device",   "Layout",   "MemoryFormat", "Tensor",    "str",     "Generator",
      "Callable", "int[]",    "SymInt[]",     "float[]",   "bool[]",  "Tensor[]",
      "str[]",    "Scalar[]", "int[][]",      "SymInt[][]"};
  return names.at(static_cast<size_t>(kind));
}

std::string to_string(const Value& value) {
  switch (value.kind()) {
    case Kind::boolean:
    case Kind::integer:
    case Kind::floating:
    case Kind::complex: return to_string(value.as<Scalar>());
    case Kind::dtype: return std::string(to_string(value.as<DType>()));
    case Kind::device: return to_string(value.as<Device>());
    case Kind::layout: return std::string(to_string(value.as<Layout>()));
    case Kind::memory_format: return std::string(to_string(value.as<MemoryFormat>()));
    case Kind::tensor:
      return fmt::format("{}{}", value.as<Tensor>().dtype(), value.as<Tensor>().sym_sizes());
    case Kind::string: return fmt::format("{:?}", value.as<std::string>());
    case Kind::int_list: return to_string(value.as<Dims>());
    case Kind::sym_int_list: return to_string(value.as<Shape>());
    case Kind::float_list: return list_text(value.as<std::vector<double>>());
    case Kind::bool_list: return list_text(value.as<std::vector<bool>>());
    case Kind::tensor_list: return list_text(value.as<std::vector<Tensor>>());
    case Kind::string_list: return list_text(value.as<std::vector<std::string>>());
    case Kind::scalar_list: return list_text(value.as<std::vector<Scalar>>());
    case Kind::int_lists: return list_text(value.as<std::vector<Dims>>());
    case Kind::sym_int_lists: return list_text(value.as<std::vector<Shape>>());
    case Kind::callable:
      return value.as<CallablePtr>() ? value.as<CallablePtr>()->describe() : "None";
    case Kind::none:
    case Kind::generator: break;
  }
  return std::string(to_string(value.kind()));
}

}  // namespace strata
