#include "formula_steps.h"

#include <strata/io/detail/limits.h>

#include <algorithm>
#include <limits>
#include <set>
#include <vector>

#include "format.h"

namespace strata::pt2 {
namespace {

class FormulaSteps {
 public:
  using enum Scalar::Kind;

  /// A number in the file.
  struct Step {
    Json argument;
    Scalar::Kind kind;
  };

  explicit FormulaSteps(const StepWriter& writer) : writer_(writer) {}

  [[nodiscard]] Step write(const detail::Formula& formula) const {
    const std::string_view function = formula.function();
    if (function.empty()) {
      return number(formula.number());
    }
    std::vector<Step> operands;
    for (const detail::Formula& operand : formula.operands()) {
      operands.push_back(write(operand));
    }
    if (function == "if") {
      return choose(operands[0], operands[1], operands[2]);
    }
    Step result = operands.size() == 1 ? unary(function, operands[0]) : operands[0];
    for (size_t i = 1; i < operands.size(); ++i) {
      result = binary(function, result, operands[i]);
    }
    return convert(result, formula.kind());
  }

 private:
  [[nodiscard]] Step number(const Scalar& value) const {
    return {writer_.number(value), value.kind()};
  }

  [[nodiscard]] Step call(std::string_view target, std::initializer_list<Step> operands,
                          Scalar::Kind kind) const {
    Array inputs;
    for (const Step& operand : operands) {
      inputs.push_back(node_input(std::string(1, "abc"[inputs.size()]), operand.argument));
    }
    return {add_step(target, std::move(inputs), new_number(kind)), kind};
  }

  [[nodiscard]] Step call_on_tensor(std::string_view function, const Step& x) const {
    const Json meta = writer_.spelling.tensor_meta({{}, DType::float64});
    const Json tensor = add_step(
        target_for("aten::scalar_tensor"),
        {node_input("s", x.argument), node_input("dtype", write_literal(DType::float64), true)},
        writer_.values.add("step", "as_tensor", meta));
    const Json result = add_step(target_for(fmt::format("aten::{}", function)),
                                 Array(1, node_input("self", tensor)),
                                 writer_.values.add("step", "as_tensor", meta));
    return {add_step(target_for("aten::item"), Array(1, node_input("self", result)),
                     new_number(floating)),
            floating};
  }

  [[nodiscard]] Json new_number(Scalar::Kind kind) const {
    return writer_.values.add("step", number_tag(kind), writer_.spelling.step_meta(kind));
  }

  [[nodiscard]] Json add_step(std::string_view target, Array inputs, Json output) const {
    writer_.add_node(target, std::move(inputs), Array(1, output)).at("metadata").at("strata_step") =
        "1";
    return output;
  }

  [[nodiscard]] Step convert(const Step& value, Scalar::Kind kind) const {
    if (value.kind == kind) {
      return value;
    }
    if (kind == boolean) {
      return call("_operator.ne", {value, number(0)}, boolean);
    }
    if (value.kind == boolean) {
      return convert(call("torch.sym_ite", {value, number(1), number(0)}, integer), kind);
    }
    return call(kind == floating ? "torch.sym_float" : "math.trunc", {value}, kind);
  }

  /// PyTorch's symbolic bools have no arithmetic.
  [[nodiscard]] Step countable(const Step& value) const {
    return convert(value, std::max(value.kind, integer));
  }

  /// `sym_ite` cannot be traced with a constant beside a symbol, so it is the last resort.
  [[nodiscard]] Step choose(const Step& condition, const Step& a, const Step& b) const {
    const Scalar::Kind kind = std::max(a.kind, b.kind);
    const Step truth = convert(condition, boolean);
    if (kind == floating) {
      return call("torch.sym_ite", {truth, convert(a, kind), convert(b, kind)}, kind);
    }
    return convert(binary("add", b, binary("mul", binary("sub", a, b), truth)), kind);
  }

  [[nodiscard]] Step unary(std::string_view function, const Step& operand) const {
    if (function == "bool" || function == "not_") {
      const Step truth = convert(operand, boolean);
      return function == "bool" ? truth : call("torch.sym_not", {truth}, boolean);
    }
    Step x = countable(operand);
    if (function == "float" || function == "trunc") {
      return x;  // The caller converts it.
    }
    if (function == "neg") {
      return call("_operator.neg", {x}, x.kind);
    }
    if (function == "abs") {
      return binary("max", x, unary("neg", x));
    }
    if (function == "invert") {
      return binary("sub", number(-1), x);
    }
    if (function == "floor") {
      return convert(binary("floordiv", x, number(1)), integer);
    }
    if (function == "ceil") {
      return unary("neg", unary("floor", unary("neg", x)));
    }
    if (function == "round") {
      const Step below = unary("floor", x);
      const Step twice = binary("mul", binary("sub", x, below), number(2));
      const Step halves = unary("floor", twice);
      // Their sum is 2 for a tie, and more only past one.
      return nearest(below, binary("add", halves, unary("ceil", twice)), number(4));
    }
    if (function == "isnan") {
      return binary("ne", x, x);
    }
    if (function == "isinf" || function == "isfinite") {
      const Step size = unary("abs", x);
      return binary(function == "isinf" ? "gt" : "le", size,
                    number(std::numeric_limits<double>::max()));
    }
    return call_on_tensor(function, convert(x, floating));
  }

  /// The integer nearest to `below + rest / unit`, and the even one in a tie. All are integers.
  [[nodiscard]] Step nearest(const Step& below, const Step& rest, const Step& unit) const {
    const Step twice = binary("mul", rest, number(2));
    const Step tipped = binary("add", twice, binary("mod", below, number(2)));
    const Step top = binary("add", tipped, binary("sub", unit, number(1)));
    return binary("add", below, binary("floordiv", top, binary("mul", unit, number(2))));
  }

  /// In Python's integers, which have no limit, since scaling by ten would round.
  [[nodiscard]] Step round_to(const Step& x, const Step& places) const {
    const auto ten_to = [&](const Step& power) {
      return binary("pow", number(10), binary("max", power, number(0)));
    };
    const Step up = ten_to(places);
    const Step down = ten_to(unary("neg", places));
    const Step scale = binary("pow", number(2), number(x.kind == floating ? 256 : 0));
    const Step whole = convert(binary("mul", x, scale), integer);
    const Step scaled = binary("mul", whole, up);
    const Step unit = binary("mul", scale, down);
    const Step below = binary("floordiv", scaled, unit);
    const Step digits = binary("mul", nearest(below, binary("mod", scaled, unit), unit), down);
    return binary(x.kind == floating ? "truediv" : "floordiv", digits, up);
  }

  [[nodiscard]] Step binary(std::string_view function, const Step& first,
                            const Step& second) const {
    if (function == "and" || function == "or") {
      return function == "and" ? choose(first, second, first) : choose(first, first, second);
    }
    const Step a = countable(first);
    const Step b = countable(second);
    if (function == "round") {
      return round_to(a, b);
    }
    if (function == "xor") {
      const Step either = binary("or_", a, b);
      return binary("sub", either, binary("and_", a, b));
    }
    const Scalar::Kind kind = std::max(a.kind, b.kind);
    if (function == "min" || function == "max") {
      return call(fmt::format("torch.sym_{}", function), {a, b}, kind);
    }
    static const std::set<std::string_view> comparisons{"eq", "ne", "lt", "le", "gt", "ge"};
    const Json* const exponent = function == "pow" ? b.argument.find("as_int") : nullptr;
    const bool divides = function == "truediv" || (exponent != nullptr && exponent->integer() < 0);
    return call(fmt::format("_operator.{}", function), {a, b},
                comparisons.contains(function) ? boolean
                : divides                      ? floating
                                               : kind);
  }

  const StepWriter& writer_;
};

}  // namespace

Json write_formula(const Scalar& value, const StepWriter& writer) {
  const detail::Formula formula(value);
  // Each level of a formula's text may be an operator within parentheses.
  if (2 * formula.depth() >= detail::limits::expression_nesting) {
    throw IoError(
        "one of its numbers is a formula nested {} deep, which could not be loaded; compute it "
        "with tensors",
        formula.depth());
  }
  const std::string text =
      formula.text([&](const Scalar& operand) { return *name_in(writer.number(operand)); });
  const Json last = FormulaSteps(writer).write(formula).argument;
  const bool is_bool = formula.kind() == Scalar::Kind::boolean;
  // It leaves the value as it is.
  Array inputs{node_input("a", last), node_input("b", is_bool ? last : write_literal(1))};
  Json result =
      writer.values.add("formula", number_tag(formula.kind()), writer.spelling.number_meta(value));
  writer.add_node(is_bool ? "_operator.and_" : "_operator.mul", std::move(inputs), Array(1, result))
      .at("metadata")
      .at("strata_formula") = text;
  return result;
}

}  // namespace strata::pt2
