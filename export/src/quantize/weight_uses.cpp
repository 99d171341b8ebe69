#include "quantize/weight_uses.h"

#include <set>

namespace strata::detail {

std::optional<bool> passes_matrix_on(const Node& node) {
  static const std::set<std::string_view> views = {
      "aten::t",     "aten::transpose", "aten::permute", "aten::numpy_T",   "aten::mT",
      "aten::alias", "aten::detach",    "aten::to",      "aten::contiguous"};
  if (!node.op() || !views.contains(node.op()->name()) || node.results().empty()) {
    return std::nullopt;
  }
  const TensorSpec* const given = node.operands()[0].ports()[0].spec();
  const auto* const result = std::get_if<TensorSpec>(node.results().data());
  if (given == nullptr || result == nullptr || given->dim() != 2 || given->dtype != result->dtype) {
    return std::nullopt;
  }
  const std::string_view name = node.op()->schema().bare_name();
  const auto literal = [&](size_t position) { return *node.operands()[position].literal(); };
  if (name == "transpose") {
    return wrap_dim(literal(1).as<int64_t>(), 2) != wrap_dim(literal(2).as<int64_t>(), 2);
  }
  if (name == "permute") {
    return wrap_dim(literal(1).as<Dims>()[0], 2) == 1;
  }
  if (name == "to" || name == "contiguous") {
    const std::optional<size_t> copy = node.op()->schema().find_argument("copy");
    const bool stays = identical(given->strides, result->strides) &&
                       !(copy && literal(*copy).as<bool>()) &&
                       (name == "contiguous" || node.op()->schema().overload == "dtype");
    return stays ? std::optional(false) : std::nullopt;
  }
  return name != "alias" && name != "detach";
}

std::optional<WeightUse> weight_use_of(const Node& node) {
  if (!node.op()) {
    return std::nullopt;
  }
  const std::string& name = node.op()->full_name();
  const auto is = [&](size_t position, int number) {
    const Value* const literal = node.operands()[position].literal();
    return literal != nullptr && literal->as<Scalar>().is(number);
  };
  if (name == "aten::linear") {
    return WeightUse{.weight = 1, .input = 0, .bias = 2};
  }
  if (name == "aten::mm" || name == "aten::matmul") {
    return WeightUse{.weight = 1, .input = 0, .goes_by_rows = false};
  }
  if (name == "aten::addmm" && is(3, 1) && is(4, 1)) {
    return WeightUse{.weight = 2, .input = 1, .bias = 0, .goes_by_rows = false};
  }
  if (name == "aten::embedding") {
    return WeightUse{.weight = 0, .input = 1, .is_lookup = true};
  }
  if (name == "aten::index_select" && is(1, 0)) {
    const TensorSpec* const index = node.operands()[2].ports()[0].spec();
    if (index != nullptr && index->dim() == 1) {
      return WeightUse{.weight = 0, .input = 2, .is_lookup = true};
    }
  }
  return std::nullopt;
}

}  // namespace strata::detail
