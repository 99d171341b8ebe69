#include "spelling.h"

#include <fmt/ranges.h>
#include <strata/core/shape_env.h>

#include <array>

#include "format.h"

namespace strata::pt2 {
namespace {

using detail::SymTree;

struct Operation {
  const char* target;
  const char* constructor;
};

/// In the order of `SymOp`. No tree holds a subtraction.
constexpr std::array<Operation, 11> operations{{
    {"_operator.add", "Add"},
    {"_operator.sub", ""},
    {"_operator.mul", "Mul"},
    {"_operator.floordiv", "FloorDiv"},
    {"_operator.mod", "PythonMod"},
    {"torch.sym_min", "Min"},
    {"torch.sym_max", "Max"},
    {"_operator.eq", "Equality"},
    {"_operator.lt", "StrictLessThan"},
    {"_operator.and_", "And"},
    {"_operator.or_", "Or"},
}};

Operation operation_of(const SymTree& tree) {
  return tree.form == SymTree::Form::negation ? Operation{"torch.sym_not", "Not"}
                                              : operations.at(static_cast<size_t>(tree.op));
}

}  // namespace

std::string Spelling::declare(Scalar::Kind kind, bool is_backed, SymRange range,
                              Object constraint) {
  const bool is_float = kind == Scalar::Kind::floating;
  const char* const prefix = is_backed ? (is_float ? "zf" : "s") : (is_float ? "zuf" : "u");
  const std::string name = fmt::format("{}{}", prefix, ranges_.members().size());
  range = kind == Scalar::Kind::boolean ? SymRange{0, 1} : range;
  constraint["min_val"] = range.min == INT64_MIN ? Json() : Json(range.min);
  constraint["max_val"] = range.max == INT64_MAX ? Json() : Json(range.max);
  ranges_.at(name) = std::move(constraint);
  const std::string text =
      fmt::format("Symbol('{}', {}=True)", name, is_float ? "real" : "integer");
  return kind == Scalar::Kind::boolean ? fmt::format("Equality({}, Integer(1))", text) : text;
}

std::string Spelling::declare(const Scalar& symbol) {
  return declare(symbol.kind(), example_of(symbol).has_value(),
                 symbol.is_integer() ? range_of(symbol.to_sym_int()) : SymRange::all(),
                 {{"strata_name", to_string(symbol)}});
}

Json Spelling::step_meta(Scalar::Kind kind) {
  return tagged("as_expr", tagged("expr_str", declare(kind, true, SymRange::all(), {})));
}

std::string Spelling::text(const Scalar& value) { return text(steps_of(value)); }

std::string Spelling::text(const SymTree& tree) {
  if (tree.form != SymTree::Form::leaf) {
    std::vector<std::string> operands;
    operands.reserve(tree.operands.size());
    for (const SymTree& operand : tree.operands) {
      operands.push_back(text(operand));
    }
    return fmt::format("{}({})", operation_of(tree).constructor, fmt::join(operands, ", "));
  }
  if (!tree.leaf.is_symbolic()) {
    return fmt::format("Integer({})", tree.leaf.to<int64_t>());
  }
  std::string& known = texts_[tree.leaf.word()];
  return known.empty() ? known = declare(tree.leaf) : known;
}

Json Spelling::number_meta(const Scalar& value) {
  if (!value.is_symbolic()) {
    return write_literal(value);
  }
  Json expression = tagged("expr_str", text(value));
  if (const std::optional<Scalar> example = value.is_integer() ? example_of(value) : std::nullopt) {
    expression.at("hint") = write_literal(*example);
  }
  return tagged("as_expr", std::move(expression));
}

Json Spelling::tensor_meta(const TensorSpec& spec, bool requires_grad) {
  const auto list = [&](const Shape& numbers) {
    Array metas;
    for (const SymInt number : numbers) {
      metas.push_back(number_meta(number));
    }
    return metas;
  };
  return Object{{"dtype", write_dtype(spec.dtype)},
                {"sizes", list(spec.shape)},
                {"strides", list(spec.strides)},
                {"storage_offset", number_meta(spec.offset.is_symbolic() ? 0 : spec.offset)},
                {"requires_grad", requires_grad},
                {"device", write_literal(Device()).choice().second},
                {"layout", write_literal(Layout::strided).choice().second}};
}

SymTree steps_of(const Scalar& value) {
  constexpr int64_t most_leaves = 4096;
  std::optional<SymTree> tree = detail::tree_of(value, most_leaves);
  if (!tree) {
    throw IoError("one of its sizes is an expression of more than {} terms", most_leaves);
  }
  return std::move(*tree);
}

const char* target_of(const SymTree& tree) { return operation_of(tree).target; }

Scalar::Kind kind_of(const SymTree& tree) {
  if (tree.form == SymTree::Form::leaf) {
    return tree.leaf.kind();
  }
  const bool is_condition = tree.form == SymTree::Form::negation || tree.op >= detail::SymOp::equal;
  return is_condition ? Scalar::Kind::boolean : Scalar::Kind::integer;
}

}  // namespace strata::pt2
