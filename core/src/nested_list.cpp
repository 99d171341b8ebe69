#include <strata/core/detail/stored_elements.h>
#include <strata/core/nested_list.h>
#include <strata/core/promotion.h>

#include <algorithm>

namespace strata {

void NestedList::flatten(const Dims& sizes, Dims& position, std::vector<Scalar>& numbers) const {
  const bool wants_number = position.size() == sizes.size();
  if (wants_number != value_.has_value() ||
      (!wants_number && std::ssize(items_) != sizes[position.size()])) {
    throw ShapeError(
        "tensor: the lists are ragged: the first ones give shape {}, but item {} is {}", sizes,
        position, value_ ? "a number" : fmt::format("a list of {}", items_.size()));
  }
  if (value_) {
    numbers.push_back(*value_);
    return;
  }
  position.push_back(0);
  for (const NestedList& item : items_) {
    item.flatten(sizes, position, numbers);
    ++position.back();
  }
  position.pop_back();
}

bool NestedList::has_doubles() const {
  return holds_doubles_ || std::ranges::any_of(items_, &NestedList::has_doubles);
}

Tensor NestedList::to_tensor(std::optional<DType> dtype) const {
  Dims sizes;
  for (const NestedList* list = this; list != nullptr && !list->value_;
       list = list->items_.empty() ? nullptr : list->items_.data()) {
    sizes.push_back(std::ssize(list->items_));
  }
  Dims position;
  std::vector<Scalar> numbers;
  flatten(sizes, position, numbers);

  Promotion promotion;
  for (const Scalar& number : numbers) {
    promotion.add(number);
  }
  DType inferred = numbers.empty() ? default_dtype : promotion.result();
  inferred = has_doubles() ? promote_types(inferred, DType::float64) : inferred;
  Tensor result = Tensor::allocate({sizes, dtype.value_or(inferred)});
  const DType stored = result.dtype();
  std::byte* element = result.borrowed_raw_data();
  for (const Scalar& number : numbers) {
    // A float too large for its dtype overflows as in any cast.
    if (is_integer(stored) && !number.fits(stored)) {
      throw ValueError("tensor: the number {} does not fit dtype {}", number, stored);
    }
    detail::store_element(element, stored, number);
    element += element_size(stored);
  }
  return result;
}

}  // namespace strata
