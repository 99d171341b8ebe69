#include "graph_writer.h"

#include <strata/core/promotion.h>

#include <algorithm>
#include <set>

#include "modules.h"

namespace strata::pt2 {
namespace {

/// An operator that PyTorch runs in the place of one of Strata's, with the same arguments. A `view`
/// that suits the strides here may not suit those of PyTorch's results.
struct StandIn {
  std::string_view own;
  std::string_view written;
  /// Its name for the second argument.
  std::string_view second;
};

constexpr std::array<StandIn, 4> stand_ins{{
    {"aten::_unsafe_view", "aten::reshape", "shape"},
    {"aten::view", "aten::reshape", "shape"},
    {"strata::strided_copy", "aten::as_strided_copy", "size"},
    {"strata::with_elements", "aten::copy", "src"},
}};

/// Whether PyTorch lets a number fill a Tensor argument of `op`.
bool takes_numbers(const Op& op) {
  static const std::set<std::string_view> names{
      "aten::add", "aten::add_", "aten::copy",         "aten::copy_",
      "aten::div", "aten::div_", "aten::mul",          "aten::mul_",
      "aten::sub", "aten::sub_", "aten::floor_divide", "aten::floor_divide_"};
  return names.contains(op.name());
}

/// The number that `operand` is, be it a literal or a tensor that stands for one.
std::optional<Scalar> literal_number(const Operand& operand) {
  if (const Value* const literal = operand.literal()) {
    return literal->is_number() ? std::optional(literal->as<Scalar>()) : std::nullopt;
  }
  const Node* const source = operand.is_list() ? nullptr : operand.ports()[0].node;
  return source != nullptr && source->constant().defined() && source->constant().spec().is_number
             ? std::optional(source->constant().item())
             : std::nullopt;
}

/// The dtype in which a tensor does for `number` what the number does in `node`.
DType dtype_beside(const Scalar& number, const Node& node) {
  std::optional<DType> widest;
  for (const Operand& operand : node.operands()) {
    const TensorSpec* const spec = operand.ports().empty() ? nullptr : operand.ports()[0].spec();
    if (spec != nullptr && !literal_number(operand) &&
        (is_inexact(spec->dtype) || (is_integer(spec->dtype) && !is_inexact(number.dtype())))) {
      widest = promote_types(widest.value_or(spec->dtype), spec->dtype);
    }
  }
  if (!widest || number.is_bool()) {
    return number.dtype();
  }
  if (number.is_complex()) {
    return to_complex(*widest);
  }
  return number.is_symbolic() || number.fits(*widest) ? *widest : dtype_for(number.kind());
}

bool is_default(const Operand& operand, const Parameter& parameter) {
  const Value* const literal = operand.literal();
  if (!parameter.default_value) {
    return false;
  }
  if (literal == nullptr) {
    return !operand.is_list() && operand.ports()[0].node == nullptr &&
           parameter.default_value->is_none();
  }
  return literal->kind() == parameter.default_value->kind() &&
         to_string(*literal) == to_string(*parameter.default_value);
}

}  // namespace

GraphWriter::GraphWriter(Graph graph, FileParts& file, JsonGraph& json_graph, ModuleStack modules)
    : graph_(std::move(graph)),
      file_(file),
      json_graph_(json_graph),
      spelling_(file.ranges),
      default_modules_(modules),
      modules_(std::move(modules)) {}

Json GraphWriter::add_input(Node& input, std::string_view stem, bool requires_grad) {
  if (const TensorSpec* const spec = Port(input).spec()) {
    Json meta = spelling_.tensor_meta(*spec, requires_grad);
    const auto is_size = [&](SymInt stride) {
      return std::ranges::count(spec->shape, stride.word(), &SymInt::word) > 0;
    };
    if (is_subgraph_ && std::ranges::all_of(spec->strides, [&](SymInt stride) {
          return !is_symbol(stride) || is_size(stride);
        })) {
      meta.at("strata_fixed_strides") = true;
    }
    define(input, file_.values.add(stem, "as_tensor", std::move(meta)));
    return ports_.at(input);
  }
  const auto& value = std::get<Value>(input.results()[0]).as<Scalar>();
  if (!value.is_integer() || !is_symbol(value)) {
    throw IoError("its input {} is {}, but only an integer can be dynamic", input.name(), value);
  }
  Json own = file_.values.add(stem, "as_sym_int", spelling_.number_meta(value));
  note_number(value, own);
  return own;
}

Json GraphWriter::argument(const Port& port) {
  if (port.node == nullptr) {
    return write_literal({});
  }
  if (port.node->kind() == Node::Kind::constant && !ports_.contains(port)) {
    const Tensor& tensor = port.node->constant();
    auto known = std::ranges::find_if(
        file_.constants, [&](const auto& constant) { return constant.second.is_same(tensor); });
    if (known == file_.constants.end()) {
      known = file_.constants.insert(known, {new_tensor("c_lifted", tensor.spec()), tensor});
    }
    ports_[port] = known->first;
  }
  if (!ports_.contains(port)) {
    throw IoError("what {} gives is not known", port);
  }
  return ports_.at(port);
}

Array GraphWriter::arguments(const Operand& list) {
  Array items;
  for (const Port& port : list.ports()) {
    const auto* const whole =
        port.node != nullptr && !port.item && port.result < port.node->results().size()
            ? std::get_if<std::vector<TensorSpec>>(&port.node->results()[port.result])
            : nullptr;
    for (uint32_t item = 0; item < (whole != nullptr ? whole->size() : 1); ++item) {
      items.push_back(argument(whole != nullptr ? Port(*port.node, port.result, item) : port));
    }
  }
  return items;
}

Json GraphWriter::argument(const Operand& operand) {
  const Value* const literal = operand.literal();
  if (operand.is_list()) {
    throw IoError("the list {} stands where one value must", operand);
  }
  if (literal == nullptr) {
    return argument(operand.ports()[0]);
  }
  if (literal->is_number()) {
    return number(literal->as<Scalar>());
  }
  const std::vector<Scalar> numbers = detail::numbers_in(*literal);
  if (literal->kind() != Value::Kind::scalar_list &&
      std::ranges::none_of(numbers, &Scalar::is_symbolic)) {
    return write_literal(*literal);
  }
  if (literal->kind() != Value::Kind::sym_int_lists) {
    return number_list(numbers);
  }
  Array rows;
  for (const Shape& row : literal->as<std::vector<Shape>>()) {
    rows.emplace_back(named_numbers(detail::numbers_in(row)));
  }
  return tagged("as_nested_tensors", std::move(rows));
}

Json GraphWriter::argument(const Operand& operand, const std::string& call) {
  calls_ = {call};
  return argument(operand);
}

Json GraphWriter::typed_argument(const Node& node, size_t index) {
  const Op& op = node.op().value();
  const Type& type = op.schema().arguments[index].type;
  const Operand& operand = node.operands()[index];
  if (!type.holds_tensors() || (operand.literal() != nullptr && operand.literal()->is_none())) {
    return argument(operand);
  }
  if (type.is_list) {
    Array items = arguments(operand);
    const auto is_present = [](const Json& item) { return name_in(item) != nullptr; };
    return std::ranges::all_of(items, is_present) ? list_of(items)
                                                  : tagged("as_optional_tensors", std::move(items));
  }
  if (const std::optional<Scalar> value = literal_number(operand)) {
    return takes_numbers(op) ? number(*value)
                             : number_as_tensor(*value, dtype_beside(*value, node));
  }
  return argument(operand);
}

void GraphWriter::write_nodes() {
  // By position, so as not to depend on the list's staying where it is.
  for (size_t i = 0; i < graph_.shape_env().guards().size(); ++i) {
    const SymBool guard = graph_.shape_env().guards()[i];
    add_assertion(guard, fmt::format("the sizes must meet {}", guard))
        .at("metadata")
        .at("strata_guard") = "1";
  }
  for (Node* const node : graph_.nodes()) {
    if (node->kind() != Node::Kind::input && node->kind() != Node::Kind::constant) {
      concerning("node", node->name(), [&] { write(*node); });
    }
  }
}

void GraphWriter::write(Node& node) {
  without_grad_ = false;
  precision_ = detail::precision_note(node);
  move_to(node.modules.empty() ? default_modules_ : node.modules);
  detail::for_each_port(node.operands(), [&](const Port& port) { note_sources(port); });
  if (node.kind() == Node::Kind::assertion) {
    add_assertion(node.operands()[0].literal()->as<Scalar>(),
                  node.operands()[1].literal()->as<std::string>());
  } else if (const std::optional<Op>& op = node.op()) {
    without_grad_ = node.without_grad || is_all_without_grad_;
    if (node.results().size() != op->schema().results.size()) {
      throw IoError("its results are not known; give them to insert_call()");
    }
    if (!rewrite(node, *op)) {
      write_call(node, *op);
    }
  } else if (node.kind() != Node::Kind::output) {
    throw IoError("it belongs to the graph of a module; export that module instead");
  }
}

void GraphWriter::write_call(Node& node, const Op& op) {
  const std::vector<Parameter>& parameters = op.schema().arguments;
  const auto* const stand_in = std::ranges::find(stand_ins, op.full_name(), &StandIn::own);
  const bool is_replaced = stand_in != stand_ins.end();
  size_t positional = 0;
  for (size_t i = 0; i < parameters.size() && !parameters[i].is_keyword_only; ++i) {
    positional = is_default(node.operands()[i], parameters[i]) ? positional : i + 1;
  }
  Array inputs;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (i < positional || !is_default(node.operands()[i], parameters[i])) {
      inputs.push_back(node_input(is_replaced && i == 1 ? stand_in->second : parameters[i].name,
                                  typed_argument(node, i), parameters[i].is_keyword_only));
    }
  }
  if (op.has_tag(Tag::changes_metadata)) {  // The tensor's present sizes are about to be lost.
    for (const SymInt size : node.operands()[0].ports()[0].spec()->shape) {
      std::ranges::for_each(symbols_of(size), [&](const Scalar& symbol) { (void)number(symbol); });
    }
  }

  Array outputs;
  for (uint32_t r = 0; r < node.results().size(); ++r) {
    const ResultSpec& result = node.results()[r];
    if (const auto* const list = std::get_if<std::vector<TensorSpec>>(&result)) {
      Array items;
      for (uint32_t item = 0; item < list->size(); ++item) {
        items.push_back(new_result({node, r, item}));
      }
      outputs.push_back(list_of(items));
    } else {
      outputs.push_back(new_result({node, r}));
    }
  }
  Json& written = add_node(target_for(is_replaced ? stand_in->written : op.full_name()),
                           std::move(inputs), std::move(outputs));
  if (is_replaced) {
    written.at("metadata").at("strata_operator") = op.full_name();
  }
}

Json GraphWriter::new_tensor(std::string_view stem, const TensorSpec& spec) {
  return file_.values.add(stem, "as_tensor", spelling_.tensor_meta(spec));
}

Json GraphWriter::new_result(const Port& port) {
  if (const TensorSpec* const spec = port.spec()) {
    define(port, new_tensor(port.node->name(), *spec));
  } else if (const auto& value = std::get<Value>(port.node->results()[port.result]);
             value.is_number()) {
    const auto& own = value.as<Scalar>();
    ports_[port] =
        file_.values.add(port.node->name(), number_tag(own.kind()), spelling_.number_meta(own));
    note_number(own, ports_[port]);
  } else {
    ports_[port] = write_literal({});
  }
  return ports_[port];
}

void GraphWriter::define(const Port& port, Json tensor) {
  ports_[port] = std::move(tensor);
  note_sources(port);
}

Json& GraphWriter::add_node(std::string_view target, Array inputs, Array outputs) {
  Json node = Object{{"target", target},
                     {"name", file_.values.new_name("node")},
                     {"metadata", tagged("nn_module_stack", write_stack(modules_))}};
  node.at("inputs") = std::move(inputs);
  node.at("outputs") = std::move(outputs);
  if (without_grad_) {
    node.at("metadata").at("strata_without_grad") = "1";
  }
  if (precision_ != detail::PrecisionNote::none) {
    node.at("metadata").at("strata_precision") = to_string(precision_);
  }
  return json_graph_.nodes.emplace_back(std::move(node));
}

Json GraphWriter::add_call(std::string_view op_name, const Object& args, const TensorSpec& result) {
  const Op op = get_op(op_name);
  Array inputs;
  for (const Parameter& parameter : op.schema().arguments) {
    if (const auto given = args.find(parameter.name); given != args.end()) {
      inputs.push_back(
          node_input(parameter.name, given->second, parameter.default_value.has_value()));
    }
  }
  Json output = new_tensor(op.schema().bare_name(), result);
  add_node(target_for(op_name), std::move(inputs), Array(1, output));
  return output;
}

}  // namespace strata::pt2
