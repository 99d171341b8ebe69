#include <strata/core/sym_int.h>

namespace strata {

void detail::throw_reserved_integer(int64_t value) {
  throw ShapeError("{} is too far below zero to be a size, stride or index", value);
}

std::string to_string(SymInt value) {
  return value.is_symbolic() ? detail::sym_text(value.word()) : std::to_string(value.word());
}

std::string to_string(SymBool value) {
  if (value.is_symbolic()) {
    return detail::sym_text(value.word());
  }
  return value ? "True" : "False";
}

}  // namespace strata
