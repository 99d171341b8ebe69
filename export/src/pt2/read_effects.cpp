#include "graph_reader.h"

// PyTorch orders effects by a token, an empty tensor that each `with_effects(token, op, ...)` takes
// and gives. A graph keeps its calls in order anyway, so the token just passes by the plain call.
namespace strata::pt2 {
namespace {

constexpr std::string_view with_effects_target = "torch.ops.higher_order.with_effects";

}  // namespace

const std::string& effective_target(const Json& node) {
  const std::string& target = node["target"].string();
  return target == with_effects_target ? argument_at(node, 1)["as_operator"].string() : target;
}

Node& GraphReader::add_token(const std::string& name) {
  Node& token = add_call(get_op("aten::zeros"), {Dims{0}}, {TensorSpec({0}, default_dtype)});
  define(name, token);
  return token;
}

void GraphReader::read_with_effects(const Json& node) {
  const std::string& target = effective_target(node);
  const Array& outputs = node["outputs"].items();
  if (outputs.empty() || target == with_effects_target) {
    throw IoError("its with_effects node must give a token, and wrap another operator");
  }
  Array inputs(node["inputs"].items().begin() + 2, node["inputs"].items().end());
  const std::optional<Op> op = find_op(operator_name(target));
  for (size_t i = 0; op && i < std::min(inputs.size(), op->schema().arguments.size()); ++i) {
    if (inputs[i]["name"].string().empty()) {
      inputs[i].at("name") = op->schema().arguments[i].name;
    }
  }
  Json plain = Object{{"target", target}};
  plain.at("inputs") = std::move(inputs);
  plain.at("outputs") = Array(outputs.begin() + 1, outputs.end());
  if (const Json* const metadata = node.find("metadata")) {
    plain.at("metadata") = *metadata;
  }
  (this->*reader_for(target))(plain);
  if (const std::string* const token = name_in(outputs[0])) {
    define(*token, operand(argument_at(node, 0)));
  }
}

}  // namespace strata::pt2
