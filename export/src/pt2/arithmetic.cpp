#include "arithmetic.h"

#include <strata/core/detail/sym_tree.h>
#include <strata/core/shape_env.h>
#include <strata/core/tensor_spec.h>
#include <strata/io/detail/limits.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <utility>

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
  std::string_view name;
  Result (*compute)(SymInt, SymInt);
};

constexpr auto binaries = std::to_array<Binary>({
    {"add", plain<std::plus<>>},
    {"sub", plain<std::minus<>>},
    {"mul", plain<std::multiplies<>>},
    {"floordiv", plain<std::divides<>>},
    {"mod", plain<std::modulus<>>},
    {"pow", power},
    {"lshift", shift<std::multiplies<>>},
    {"rshift", shift<std::divides<>>},
    {"min", [](SymInt a, SymInt b) { return Result(sym_min(a, b)); }},
    {"max", [](SymInt a, SymInt b) { return Result(sym_max(a, b)); }},
    {"eq", plain<std::equal_to<>>},
    {"ne", plain<std::not_equal_to<>>},
    {"lt", plain<std::less<>>},
    {"le", plain<std::less_equal<>>},
    {"gt", plain<std::greater<>>},
    {"ge", plain<std::greater_equal<>>},
});

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// The name that a `Formula` has for the function.
std::string_view own_function(std::string_view name) {
  static const std::map<std::string_view, std::string_view> synonyms{
      {"Abs", "abs"},
      {"Add", "add"},
      {"And", "and_"},
      {"CleanDiv", "floordiv"},
      {"Equality", "eq"},
      {"FloorDiv", "floordiv"},
      {"GreaterThan", "ge"},
      {"Identity", "pos"},
      {"Integer", "pos"},
      {"LShift", "lshift"},
      {"LessThan", "le"},
      {"Max", "max"},
      {"Min", "min"},
      {"Mod", "mod"},
      {"Mul", "mul"},
      {"Not", "not_"},
      {"Or", "or_"},
      {"Pow", "pow"},
      {"PowByNatural", "pow"},
      {"PythonMod", "mod"},
      {"RShift", "rshift"},
      {"StrictGreaterThan", "gt"},
      {"StrictLessThan", "lt"},
      {"Unequality", "ne"},
      {"cast_symbool_to_symint_guardless", "trunc"},
      {"int", "trunc"},
      {"ite", "if"},
      {"not", "not_"},
      {"sum", "add"}};
  for (const std::string_view prefix : {"sym_", "_sym_", "OpaqueUnaryFn_"}) {
    name.remove_prefix(name.starts_with(prefix) ? prefix.size() : 0);
  }
  const auto found = synonyms.find(name);
  return found != synonyms.end() ? found->second : name;
}

Result unary(std::string_view function, const Scalar& value) {
  if (value.is_bool()) {
    return function == "not_" ? Result(!value.to_sym_bool()) : std::nullopt;
  }
  const SymInt a = value.to_sym_int();
  if (function == "neg") {
    return -a;
  }
  if (function == "abs") {
    return sym_max(a, -a);
  }
  return is_one_of(function, {"trunc", "floor", "ceil", "round"}) ? Result(a) : std::nullopt;
}

Result binary(std::string_view function, const Scalar& a, const Scalar& b) {
  if (a.is_bool() && b.is_bool()) {
    if (is_one_of(function, {"and_", "and"})) {
      return a.to_sym_bool() & b.to_sym_bool();
    }
    return is_one_of(function, {"or_", "or"}) ? Result(a.to_sym_bool() | b.to_sym_bool())
                                              : std::nullopt;
  }
  const auto* const found = std::ranges::find(binaries, function, &Binary::name);
  return found != binaries.end() && a.is_integer() && b.is_integer()
             ? found->compute(a.to_sym_int(), b.to_sym_int())
             : std::nullopt;
}

/// 1 if each stride is the product of the sizes whose strides sort before it, and otherwise 0.
/// `operands` are the sizes and then the strides.
std::optional<Formula> dense_indicator(std::span<const Formula> operands) {
  const size_t rank = operands.size() / 2;
  if (operands.size() % 2 != 0 || std::cmp_greater(rank, max_rank)) {
    return std::nullopt;
  }
  const std::span<const Formula> strides = operands.subspan(rank);
  const Formula one = Scalar(1);
  std::vector<Formula> tests{Scalar(true), Scalar(true)};
  for (size_t d = 0; d < rank; ++d) {
    std::vector<Formula> inner{one, one};
    for (size_t other = 0; other < rank; ++other) {
      const Formula is_before = Formula::of(other < d ? "le" : "lt", {strides[other], strides[d]});
      inner.push_back(Formula::of("if", {is_before, operands[other], one}));
    }
    tests.push_back(
        Formula::of("or", {Formula::of(rank == 1 ? "le" : "eq", {operands[d], one}),
                           Formula::of("eq", {strides[d], Formula::of("mul", std::move(inner))})}));
  }
  return Formula::of("trunc", {Formula::of("and", std::move(tests))});
}

/// The most sizes that it multiplies together, up to 3.
int degree_of(const Formula& formula) {
  int highest = formula.number().is_symbolic() ? 1 : 0;
  for (const Formula& operand : formula.operands()) {
    const int own = degree_of(operand);
    highest = formula.function() == "mul" ? highest + own : std::max(highest, own);
  }
  return std::min(formula.function() == "pow" ? 3 * highest : highest, 3);
}

/// Whether `and` or `or` may keep it from a division by zero.
bool shields_a_division(const Formula& formula, bool is_shielded = false) {
  const std::span<const Formula> operands = formula.operands();
  if (is_shielded && is_one_of(formula.function(), {"floordiv", "mod"}) &&
      std::ranges::any_of(operands.subspan(1),
                          [](const Formula& divisor) { return degree_of(divisor) > 0; })) {
    return true;
  }
  is_shielded = is_shielded || is_one_of(formula.function(), {"and", "or"});
  return std::ranges::any_of(
      operands, [&](const Formula& operand) { return shields_a_division(operand, is_shielded); });
}

}  // namespace

std::optional<Formula> formula_for(std::string_view function, std::vector<Formula> operands) {
  function = own_function(function);
  std::optional<Formula> formula;
  if (is_one_of(function, {"pos", "add"}) && operands.size() == 1) {
    formula = operands[0];
  } else if (function == "CeilDiv" && operands.size() == 2) {
    operands[0] = Formula::of("neg", {operands[0]});
    formula = Formula::of("neg", {Formula::of("floordiv", std::move(operands))});
  } else if (function == "IsNonOverlappingAndDenseIndicator") {
    formula = dense_indicator(operands);
  } else {
    formula = Formula::call(function, std::move(operands));
  }
  const bool fits = formula && formula->size() <= detail::limits::formula_parts &&
                    formula->depth() <= detail::limits::expression_nesting;
  return fits ? formula : std::nullopt;
}

std::optional<Scalar> fold(const Formula& formula) {
  if (formula.function().empty()) {
    return formula.number().is_floating() && !formula.number().is_symbolic()
               ? std::nullopt
               : Result(formula.number());
  }
  std::vector<Scalar> args;
  for (const Formula& operand : formula.operands()) {
    const Result value = fold(operand);
    if (!value) {
      return std::nullopt;
    }
    args.push_back(*value);
  }
  return fold(formula.function(), args);
}

std::optional<Scalar> fold(std::string_view function, std::span<const Scalar> args) {
  if (args.empty() || std::ranges::any_of(args, &Scalar::is_floating)) {
    return std::nullopt;
  }
  function = own_function(function);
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

std::optional<Scalar> compute(std::string_view function, std::span<const Scalar> args) {
  if (const Result folded = fold(function, args)) {
    return folded;
  }
  if (std::ranges::any_of(args, [](const Scalar& x) { return x.is_floating() && is_symbol(x); })) {
    return std::nullopt;
  }
  const std::optional<Formula> formula = formula_for(function, {args.begin(), args.end()});
  return formula && formula->size() <= detail::limits::expression_leaves
             ? if_small(formula->value())
             : std::nullopt;
}

SymBool condition_of(const Formula& guard) {
  // A SymInt has 64 bits, which a product of three sizes can pass, and it skips no operand.
  const Result folded = degree_of(guard) < 3 && !shields_a_division(guard) ? fold(guard) : Result();
  if (folded && folded->is_bool()) {
    return folded->to_sym_bool();
  }
  const bool is_condition = guard.kind() == Scalar::Kind::boolean;
  return (is_condition ? guard : Formula::of("bool", {guard})).value().to_sym_bool();
}

}  // namespace strata::pt2
