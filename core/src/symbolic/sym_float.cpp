#include <strata/core/detail/formula.h>
#include <strata/core/sym_float.h>

namespace strata {
namespace {

/// A formula is a tree, so each reuse of a result may double it.
Scalar bounded_value(const detail::Formula& formula) {
  constexpr int64_t most_parts = 2048;
  constexpr int64_t most_depth = 256;
  if (formula.size() > most_parts || formula.depth() > most_depth) {
    throw ValueError(
        "a symbolic float would have {} parts nested {} deep, where the limits are {} and {}; "
        "compute it with tensors, and take item() at the end",
        formula.size(), formula.depth(), most_parts, most_depth);
  }
  return formula.value();
}

Scalar as_floating(const Scalar& value) {
  if (value.is_floating()) {
    return value;
  }
  return value.is_symbolic() ? detail::Formula::of("float", {value}).value()
                             : Scalar(value.to<double>());
}

}  // namespace

SymFloat::SymFloat(const Scalar& value) : Scalar(as_floating(value)) {}

Scalar SymFloat::apply(std::string_view function, const SymFloat& a) {
  return bounded_value(detail::Formula::of(function, {a}));
}

Scalar SymFloat::apply(std::string_view function, const SymFloat& a, const SymFloat& b) {
  return bounded_value(detail::Formula::of(function, {a, b}));
}

}  // namespace strata
