#pragma once

#include <strata/graph/subgraph.h>

#include <algorithm>
#include <vector>

// The numbers inside an argument that is no tensor: itself, its elements, or those of its subgraph.
namespace strata::detail {

/// A copy of `value` with each number replaced by `f(number)`.
template <class F>
[[nodiscard]] Value map_numbers(const Value& value, const F& f) {
  if (value.is_number()) {
    return f(value.as<Scalar>());
  }
  const auto map_sizes = [&](Shape sizes) {
    for (SymInt& size : sizes) {
      size = f(Scalar(size)).to_sym_int();
    }
    return sizes;
  };
  if (value.kind() == Value::Kind::sym_int_list) {
    return map_sizes(value.as<Shape>());
  }
  if (value.kind() == Value::Kind::sym_int_lists) {
    auto rows = value.as<std::vector<Shape>>();
    std::ranges::transform(rows, rows.begin(), map_sizes);
    return rows;
  }
  if (value.kind() == Value::Kind::scalar_list) {
    auto numbers = value.as<std::vector<Scalar>>();
    std::ranges::transform(numbers, numbers.begin(), f);
    return numbers;
  }
  if (const Subgraph* const body = Subgraph::find(value);
      body != nullptr && !body->numbers().empty()) {
    std::vector<Scalar> numbers(body->numbers().size());
    std::ranges::transform(body->numbers(), numbers.begin(), f);
    return body->with_numbers(std::move(numbers)).share();
  }
  return value;
}

/// The symbols in the literals of `node`.
[[nodiscard]] std::vector<Scalar> symbols_used_by(const Node& node);

/// The symbols that get their values from the argument for `input`.
[[nodiscard]] std::vector<Scalar> symbols_given_by(const Node& input);

}  // namespace strata::detail
