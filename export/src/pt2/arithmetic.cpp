#include "arithmetic.h"

#include <strata/core/detail/sym_tree.h>
#include <strata/io/detail/limits.h>

#include <algorithm>
#include <array>
#include <functional>

namespace strata::pt2 {
namespace {

using Result = std::optional<Scalar>;

Result if_small(const Result& value) {
  return value && detail::tree_of(*value, detail::limits::expression_leaves) ? value : std::nullopt;
}

Result power(SymInt base, SymInt exponent) {
  if (exponent.word() < 0 || exponent.word() > 62) {  // A symbolic word is negative.
    return std::nullopt;
  }
  Result product = 1;
  for (int64_t i = 0; i < exponent.word() && product; ++i) {
    product = if_small(product->to_sym_int() * base);
  }
  return product;
}

template <class Operation>
Result plain(SymInt a, SymInt b) {
  return Operation()(a, b);
}

template <class Operation>
Result shift(SymInt a, SymInt bits) {
  const Result factor = power(2, bits);
  return factor ? plain<Operation>(a, factor->to_sym_int()) : std::nullopt;
}

struct Binary {
  std::array<std::string_view, 3> names;
  Result (*compute)(SymInt, SymInt);
};

constexpr std::array<Binary, 17> binaries{{
    {{"add", "Add", "sym_sum"}, plain<std::plus<>>},
    {{"sub"}, plain<std::minus<>>},
    {{"mul", "Mul"}, plain<std::multiplies<>>},
    {{"floordiv", "FloorDiv", "CleanDiv"}, plain<std::divides<>>},
    {{"CeilDiv"}, [](SymInt a, SymInt b) { return Result(-(-a / b)); }},
    {{"mod", "Mod", "PythonMod"}, plain<std::modulus<>>},
    {{"pow", "Pow", "PowByNatural"}, power},
    {{"lshift", "LShift"}, shift<std::multiplies<>>},
    {{"rshift", "RShift"}, shift<std::divides<>>},
    {{"min", "Min", "sym_min"}, [](SymInt a, SymInt b) { return Result(sym_min(a, b)); }},
    {{"max", "Max", "sym_max"}, [](SymInt a, SymInt b) { return Result(sym_max(a, b)); }},
    {{"eq", "Equality"}, plain<std::equal_to<>>},
    {{"ne", "Unequality"}, plain<std::not_equal_to<>>},
    {{"lt", "StrictLessThan"}, plain<std::less<>>},
    {{"le", "LessThan"}, plain<std::less_equal<>>},
    {{"gt", "StrictGreaterThan"}, plain<std::greater<>>},
    {{"ge", "GreaterThan"}, plain<std::greater_equal<>>},
}};

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

Result unary(std::string_view function, const Scalar& value) {
  if (value.is_bool()) {
    return is_one_of(function, {"not_", "Not", "sym_not"}) ? Result(!value.to_sym_bool())
                                                           : std::nullopt;
  }
  const SymInt a = value.to_sym_int();
  if (function == "neg") {
    return -a;
  }
  if (is_one_of(function, {"abs", "Abs"})) {
    return sym_max(a, -a);
  }
  const bool keeps_integers = is_one_of(function, {"Integer", "Identity", "pos", "sym_int", "trunc",
                                                   "floor", "ceil", "round", "sym_sum"});
  return keeps_integers ? Result(a) : std::nullopt;
}

Result binary(std::string_view function, const Scalar& a, const Scalar& b) {
  if (a.is_bool() && b.is_bool()) {
    if (is_one_of(function, {"and_", "And"})) {
      return a.to_sym_bool() & b.to_sym_bool();
    }
    return is_one_of(function, {"or_", "Or"}) ? Result(a.to_sym_bool() | b.to_sym_bool())
                                              : std::nullopt;
  }
  const auto* const found = std::ranges::find_if(binaries, [&](const Binary& each) {
    return std::ranges::find(each.names, function) != each.names.end();
  });
  return found != binaries.end() && a.is_integer() && b.is_integer()
             ? found->compute(a.to_sym_int(), b.to_sym_int())
             : std::nullopt;
}

}  // namespace

std::optional<Scalar> fold(std::string_view function, std::span<const Scalar> args) {
  if (function.empty() || args.empty() || std::ranges::any_of(args, &Scalar::is_floating)) {
    return std::nullopt;
  }
  try {
    Result result = args.size() == 1 ? if_small(unary(function, args[0])) : args[0];
    for (size_t i = 1; i < args.size() && result; ++i) {
      result = if_small(binary(function, *result, args[i]));
    }
    return result;
  } catch (const Error&) {  // It overflows, or divides by zero.
    return std::nullopt;
  }
}

}  // namespace strata::pt2
