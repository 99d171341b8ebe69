#include "python_numbers.h"

#include <strata/core/error.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <compare>
#include <functional>
#include <string>

namespace strata::symbolic::python {
namespace {

using In = const Number&;

constexpr int exact_bits = 126;
constexpr Integer least_huge = Integer{1} << exact_bits;
constexpr double least_huge_float = 0x1p126;

[[noreturn]] void throw_too_large() {
  throw ValueError("size arithmetic overflows: an integer reaches 2^{}", exact_bits);
}

Number exact(Integer value) {
  return value >= least_huge || value <= -least_huge ? Number(Huge{value < 0}) : Number(value);
}

Number truth(bool value) { return Integer{value ? 1 : 0}; }

bool is_float(In number) { return std::holds_alternative<double>(number); }

Integer to_integer(In number) {
  if (is_float(number)) {
    throw ValueError("size arithmetic needs an integer, but got {}", std::get<double>(number));
  }
  if (std::holds_alternative<Huge>(number)) {
    throw_too_large();
  }
  return std::get<Integer>(number);
}

Integer magnitude_of(Integer value) { return value < 0 ? -value : value; }

/// `value` has no fraction.
Number from_whole_float(double value) {
  if (!std::isfinite(value)) {
    throw ValueError("size arithmetic cannot turn {} into an integer", value);
  }
  return std::abs(value) < least_huge_float ? Number(static_cast<Integer>(value))
                                            : Number(Huge{value < 0});
}

/// Exact, also between an integer and a float.
std::partial_ordering compare(In a, In b) {
  if (a.index() > b.index()) {
    return 0 <=> compare(b, a);
  }
  if (const auto* const huge = std::get_if<Huge>(&b)) {
    const double near = is_float(a) ? std::get<double>(a) : 0;
    if (std::holds_alternative<Huge>(a) ||
        (std::isfinite(near) && std::abs(near) >= least_huge_float)) {
      throw_too_large();
    }
    return near <=> (huge->is_negative ? -least_huge_float : least_huge_float);
  }
  if (is_float(a)) {
    return std::get<double>(a) <=> std::get<double>(b);
  }
  const Integer x = std::get<Integer>(a);
  if (!is_float(b)) {
    return x <=> std::get<Integer>(b);
  }
  const double y = std::get<double>(b);
  if (!(std::abs(y) < least_huge_float)) {
    return 0.0 <=> y;
  }
  const auto whole = static_cast<Integer>(y);
  return x != whole ? std::partial_ordering(x <=> whole) : std::trunc(y) <=> y;
}

bool is_below_zero(In number) { return std::is_lt(compare(number, Integer{0})); }

template <class Operation>
Number additive(In a, In b) {
  return is_float(a) || is_float(b) ? Number(Operation()(to_float(a), to_float(b)))
                                    : exact(Operation()(to_integer(a), to_integer(b)));
}

template <class Operation>
Number bitwise(In a, In b) {
  return exact(Operation()(to_integer(a), to_integer(b)));
}

Number product(In a, In b) {
  if (is_float(a) || is_float(b)) {
    return to_float(a) * to_float(b);
  }
  if (!is_true(a) || !is_true(b)) {
    return Integer{0};
  }
  const auto* const x = std::get_if<Integer>(&a);
  const auto* const y = std::get_if<Integer>(&b);
  if (x == nullptr || y == nullptr || magnitude_of(*x) > least_huge / magnitude_of(*y)) {
    return Huge{is_below_zero(a) != is_below_zero(b)};
  }
  return exact(*x * *y);
}

void require_divisor(In divisor) {
  if (!is_true(divisor)) {
    throw ValueError("size arithmetic divides by zero");
  }
}

Number quotient(In a, In b) {
  require_divisor(b);
  if (is_float(a) || is_float(b) || !is_true(a)) {
    return to_float(a) / to_float(b);
  }
  // Long division, since converting large integers first would round twice.
  const Integer divisor = magnitude_of(to_integer(b));
  Integer digits = magnitude_of(to_integer(a)) / divisor;
  Integer rest = magnitude_of(to_integer(a)) % divisor;
  int exponent = 0;
  for (; digits < Integer{1} << 56; --exponent) {
    rest *= 2;
    digits = (digits * 2) + (rest >= divisor ? 1 : 0);
    rest -= rest >= divisor ? divisor : 0;
  }
  const double result = std::ldexp(static_cast<double>(digits | (rest != 0 ? 1 : 0)), exponent);
  return is_below_zero(a) != is_below_zero(b) ? -result : result;
}

/// The floor of the quotient, and the remainder with the sign of `b`.
std::pair<Number, Number> divmod(In a, In b) {
  require_divisor(b);
  if (!is_float(a) && !is_float(b)) {
    const Integer x = to_integer(a);
    const Integer y = to_integer(b);
    const Integer floored = (x / y) - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
    return {floored, x - (floored * y)};
  }
  const double x = to_float(a);
  const double y = to_float(b);
  const double rest = std::fmod(x, y);
  const bool is_past = rest != 0 && (rest < 0) != (y < 0);
  const double nearly_whole = ((x - rest) / y) - (is_past ? 1 : 0);
  const double floored = std::floor(nearly_whole);
  return {nearly_whole - floored > 0.5 ? floored + 1 : floored, is_past ? rest + y : rest};
}

/// Python raises where C gives NaN or an infinity for finite arguments.
double in_domain(double result, double x, double y = 0) {
  if ((std::isnan(result) && !std::isnan(x) && !std::isnan(y)) ||
      (std::isinf(result) && std::isfinite(x) && std::isfinite(y))) {
    throw ValueError("size arithmetic leaves the domain or the range of a function at {}", x);
  }
  return result;
}

Number raised(In base, In exponent) {
  if (is_float(base) || is_float(exponent) || is_below_zero(exponent)) {
    const double x = to_float(base);
    const double y = to_float(exponent);
    return in_domain(std::pow(x, y), x, y);
  }
  Number result = Integer{1};
  Number square = base;
  for (Integer left = to_integer(exponent); left > 0; left /= 2) {
    result = left % 2 != 0 ? product(result, square) : result;
    square = product(square, square);
  }
  return result;
}

Integer shift_count(In bits) {
  if (to_integer(bits) < 0) {
    throw ValueError("size arithmetic shifts by a negative count");
  }
  return std::min<Integer>(to_integer(bits), exact_bits);
}

Number shifted_left(In a, In bits) {
  return product(to_integer(a), exact(Integer{1} << shift_count(bits)));
}

Number negated(In a, In /*unused*/) { return product(a, Integer{-1}); }

template <double (*Round)(double)>
Number rounded(In a, In /*unused*/) {
  return is_float(a) ? from_whole_float(Round(std::get<double>(a))) : a;
}

/// To `places` decimal places, with a tie going to the even neighbour.
Number rounded_to(In a, In places) {
  constexpr int most_places = 400;  // More than any double has that matter.
  const auto count = static_cast<int>(std::clamp<Integer>(to_integer(places), -99, most_places));
  if (is_float(a) ? !std::isfinite(std::get<double>(a)) : count >= 0) {
    return a;
  }
  if (count >= 0) {  // Printing rounds the exact binary value, which scaling would not.
    const std::string text = fmt::format("{:.{}f}", std::get<double>(a), count);
    double result = 0;
    std::from_chars(text.data(), text.data() + text.size(), result);
    return result;
  }
  const Integer unit = to_integer(raised(Integer{10}, Integer{-count}));
  const Integer below = to_integer(divmod(rounded<std::floor>(a, a), unit).first);
  const std::partial_ordering side = compare(a, exact((below * unit) + (unit / 2)));
  const bool goes_up = std::is_gt(side) || (std::is_eq(side) && below % 2 != 0);
  const Number result = exact((below + (goes_up ? 1 : 0)) * unit);
  return is_float(a) ? Number(to_float(result)) : result;
}

template <double (*Real)(double)>
Number real(In a, In /*unused*/) {
  return in_domain(Real(to_float(a)), to_float(a));
}

using enum Function::Gives;
constexpr size_t many = Function::many;

constexpr auto functions = std::to_array<Function>({
    {"add", "+", many, arithmetic, additive<std::plus<>>},
    {"sub", "-", many, arithmetic, additive<std::minus<>>},
    {"mul", "*", many, arithmetic, product},
    {"truediv", "/", many, floating, quotient},
    {"floordiv", "//", many, arithmetic, [](In a, In b) { return divmod(a, b).first; }},
    {"mod", "%", many, arithmetic, [](In a, In b) { return divmod(a, b).second; }},
    {"pow", "**", 2, arithmetic, raised},
    {"neg", "-", 1, arithmetic, negated},
    {"abs", "", 1, arithmetic, [](In a, In) { return is_below_zero(a) ? negated(a, a) : a; }},
    {"min", "", many, widest, [](In a, In b) { return std::is_lt(compare(b, a)) ? b : a; }},
    {"max", "", many, widest, [](In a, In b) { return std::is_gt(compare(b, a)) ? b : a; }},

    {"lshift", "<<", many, integer, shifted_left},
    {"rshift", ">>", many, integer,
     [](In a, In b) { return exact(to_integer(a) >> shift_count(b)); }},
    {"and_", "&", many, widest, bitwise<std::bit_and<>>},
    {"or_", "|", many, widest, bitwise<std::bit_or<>>},
    {"xor", "^", many, widest, bitwise<std::bit_xor<>>},
    {"invert", "~", 1, integer, [](In a, In) { return exact(~to_integer(a)); }},

    {"eq", "==", 2, boolean, [](In a, In b) { return truth(std::is_eq(compare(a, b))); }},
    {"ne", "!=", 2, boolean, [](In a, In b) { return truth(std::is_neq(compare(a, b))); }},
    {"lt", "<", 2, boolean, [](In a, In b) { return truth(std::is_lt(compare(a, b))); }},
    {"le", "<=", 2, boolean, [](In a, In b) { return truth(std::is_lteq(compare(a, b))); }},
    {"gt", ">", 2, boolean, [](In a, In b) { return truth(std::is_gt(compare(a, b))); }},
    {"ge", ">=", 2, boolean, [](In a, In b) { return truth(std::is_gteq(compare(a, b))); }},
    {"not_", "not ", 1, boolean, [](In a, In) { return truth(!is_true(a)); }},
    {"and", "and", many, widest, nullptr},
    {"or", "or", many, widest, nullptr},
    {"if", "if", 3, widest, nullptr},

    {"bool", "", 1, boolean, [](In a, In) { return truth(is_true(a)); }},
    {"float", "", 1, floating, [](In a, In) { return Number(to_float(a)); }},
    {"trunc", "", 1, integer, rounded<std::trunc>},
    {"floor", "", 1, integer, rounded<std::floor>},
    {"ceil", "", 1, integer, rounded<std::ceil>},
    {"round", "", 1, integer, rounded<std::nearbyint>},
    {"round", "", 2, arithmetic, rounded_to},
    {"isnan", "", 1, boolean, [](In a, In) { return truth(std::isnan(to_float(a))); }},
    {"isinf", "", 1, boolean, [](In a, In) { return truth(std::isinf(to_float(a))); }},
    {"isfinite", "", 1, boolean, [](In a, In) { return truth(std::isfinite(to_float(a))); }},

    // Each of these has the name of the operator that does the same for tensors.
    {"sqrt", "", 1, floating, real<std::sqrt>},
    {"exp", "", 1, floating, real<std::exp>},
    {"log", "", 1, floating, real<std::log>},
    {"log2", "", 1, floating, real<std::log2>},
    {"log10", "", 1, floating, real<std::log10>},
    {"sin", "", 1, floating, real<std::sin>},
    {"cos", "", 1, floating, real<std::cos>},
    {"tan", "", 1, floating, real<std::tan>},
    {"asin", "", 1, floating, real<std::asin>},
    {"acos", "", 1, floating, real<std::acos>},
    {"atan", "", 1, floating, real<std::atan>},
    {"sinh", "", 1, floating, real<std::sinh>},
    {"cosh", "", 1, floating, real<std::cosh>},
    {"tanh", "", 1, floating, real<std::tanh>},
    {"asinh", "", 1, floating, real<std::asinh>},
});

}  // namespace

const Function* find_function(std::string_view name, size_t operand_count) {
  const auto* const found = std::ranges::find_if(functions, [&](const Function& each) {
    return each.name == name &&
           (each.arity == many ? operand_count >= 2 : operand_count == each.arity);
  });
  return found != functions.end() ? found : nullptr;
}

bool is_true(const Number& number) { return std::is_neq(compare(number, Integer{0})); }

double to_float(const Number& number) {
  return is_float(number) ? std::get<double>(number) : static_cast<double>(to_integer(number));
}

int64_t to_int64(const Number& number) {
  const Integer value = to_integer(number);
  if (value < INT64_MIN || value > INT64_MAX) {
    throw ValueError("size arithmetic overflows: {} does not fit in 64 bits", to_float(number));
  }
  return static_cast<int64_t>(value);
}

}  // namespace strata::symbolic::python
