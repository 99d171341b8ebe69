#pragma once

#include <strata/core/tensor.h>

#include <concepts>
#include <initializer_list>
#include <optional>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// A number, or lists of them to any depth, as written in `tensor({{1, 2}, {3, 4}})`.
class NestedList {
 public:
  // NOLINTBEGIN(google-explicit-constructor): the braces of a literal convert level by level.
  NestedList() = default;
  NestedList(std::initializer_list<NestedList> items) : items_(items) {}
  NestedList(const std::convertible_to<Scalar> auto& value) : value_(value) {}
  template <std::convertible_to<NestedList> T>
  NestedList(const std::vector<T>& items)
      : items_(items.begin(), items.end()), holds_doubles_(holds_doubles<T>()) {}
  // NOLINTEND(google-explicit-constructor)

  /// Copies the numbers into a new CPU tensor, unseen by any mode. Without a `dtype` it is float64
  /// if any list is a `std::vector<double>`, else the default float if any number is a float, else
  /// int64 if any is an integer, else bool. A complex number makes it the complex dtype of that
  /// precision. Throws ShapeError if the lists are ragged, and ValueError if a number does not fit
  /// the dtype.
  [[nodiscard]] Tensor to_tensor(std::optional<DType> dtype = std::nullopt) const;

 private:
  template <class T>
  static constexpr bool holds_doubles() {
    if constexpr (requires { typename T::value_type; }) {
      return holds_doubles<typename T::value_type>();
    } else {
      return std::is_floating_point_v<T> && sizeof(T) >= sizeof(double);
    }
  }

  [[nodiscard]] bool has_doubles() const;
  void flatten(const Dims& sizes, Dims& position, std::vector<Scalar>& numbers) const;

  std::optional<Scalar> value_;
  std::vector<NestedList> items_;
  bool holds_doubles_ = false;
};

}  // namespace strata

#pragma GCC visibility pop
