#include "graph_reader.h"

#include <fmt/ranges.h>
#include <strata/graph/detail/ports.h>
#include <strata/transforms/detail/functional_twin.h>

#include <algorithm>

#include "modules.h"

namespace strata::pt2 {
namespace {

/// The list that `items` make as an argument of this type.
Operand as_list(const std::vector<Operand>& items, const Type& type) {
  if (type.holds_tensors()) {
    std::vector<Port> ports;
    for (const Operand& item : items) {
      const bool is_absent = item.literal() != nullptr && item.literal()->is_none();
      ports.push_back(is_absent ? Port() : port_in(item));
    }
    return ports;
  }
  if (type.base == Type::Base::scalar || type.base == Type::Base::string ||
      type.accepts(Value::Kind::int_lists)) {
    Values literals;
    for (const Operand& item : items) {
      literals.push_back(item.literal() != nullptr ? *item.literal() : Value());
    }
    if (std::optional<Value> list = detail::make_list(literals, type.base)) {
      return std::move(*list);
    }
    throw IoError("[{}] stands where a {} must", fmt::join(items, ", "), type);
  }
  const bool takes_floats = type.base == Type::Base::floating || type.base == Type::Base::sym_float;
  const bool takes_flags = type.base == Type::Base::boolean || type.base == Type::Base::sym_bool;
  const bool takes_sizes = !takes_floats && !takes_flags;
  Shape sizes;
  std::vector<double> floats;
  std::vector<bool> flags;
  for (const Operand& item : items) {
    const Scalar number = number_in(item);
    if (takes_sizes && number.is_integer()) {
      sizes.push_back(number.to_sym_int());
    } else if (takes_sizes || number.is_symbolic()) {
      throw IoError("its list cannot hold {}", number);
    }
    if (!takes_sizes) {
      floats.push_back(number.to<double>());
      flags.push_back(number.to<bool>());
    }
  }
  return takes_floats ? Operand(floats) : takes_flags ? Operand(flags) : Operand(sizes);
}

/// Python lets a bool and an integer stand for each other.
Operand as_single(Operand operand, const Type& type) {
  const Value* const literal = operand.literal();
  if (literal == nullptr || !literal->is_number() || type.accepts(literal->kind()) ||
      type.holds_tensors() || type.is_list) {
    return operand;
  }
  const auto& number = literal->as<Scalar>();
  if (number.is_integer() && type.accepts(Value::Kind::boolean)) {
    return number.to_sym_int() != 0;
  }
  return number.is_bool() && !number.is_symbolic() ? Operand(number.to<int64_t>()) : operand;
}

bool is_list(const Json& argument) { return argument.choice().second.is<Array>(); }

/// The operator that runs for the one called `name` in a file.
std::string own_name(const std::string& name) {
  if (const std::optional<Op> twin = detail::find_twin(name)) {
    return twin->full_name();
  }
  if (name == "aten::_neg_view") {  // A negation that PyTorch puts off, in `imag` of a conjugate.
    return "aten::neg";
  }
  // Every mixture of experts in transformers calls this, and it means the same.
  return name == "transformers::grouped_mm_fallback" && !find_op(name) ? "aten::_grouped_mm" : name;
}

/// A symbolic number in a Tensor's place would be fixed if the program were traced again. This
/// gives the overload that takes it as a Scalar, if there is one.
Op overload_for(const Op& op, const std::vector<Operand>& operands) {
  const std::string prefix = op.name() + ".Tensor";
  const Value* const other = operands.size() > 1 ? operands[1].literal() : nullptr;
  if (other == nullptr || !other->is_number() || !other->as<Scalar>().is_symbolic() ||
      !op.name().starts_with("aten::") || !op.full_name().starts_with(prefix) ||
      !op.schema().arguments[1].type.holds_tensors()) {
    return op;
  }
  const std::optional<Op> twin =
      find_op(op.name() + ".Scalar" + op.full_name().substr(prefix.size()));
  return twin && twin->schema().arguments.size() == operands.size() ? *twin : op;
}

}  // namespace

GraphReader::GraphReader(const Json& graph, ModuleStack modules, Lookup outside)
    : symbols_(std::move(outside)),
      graph_(symbols_.env()),
      scope_{.graph = &graph, .modules = modules},
      modules_(std::move(modules)) {}

GraphReader::Read GraphReader::reader_for(const std::string& target) {
  const std::string name = operator_name(target);
  for (const Read special : {number_reader_for(name), higher_order_reader_for(name)}) {
    if (special != nullptr) {
      return special;
    }
  }
  return name != target && find_op(own_name(name)) ? &GraphReader::read_call : nullptr;
}

void GraphReader::count_unsupported(const Json& graph, std::map<std::string, int64_t>& counts,
                                    size_t depth) {
  if (depth > limits::subgraph_nesting) {
    throw IoError("its subgraphs are nested more than {} deep, which is the limit",
                  limits::subgraph_nesting);
  }
  for (const Json& node : graph["nodes"].items()) {
    if (const std::string& target = effective_target(node); reader_for(target) == nullptr) {
      ++counts[operator_name(target)];
    }
    for (const Json& input : node["inputs"].items()) {
      if (const Json* const subgraph = input["arg"].find("as_graph")) {
        count_unsupported((*subgraph)["graph"], counts, depth + 1);
      }
    }
  }
}

const Json& GraphReader::meta_of(const Json& argument) const {
  const std::string* const name = name_in(argument);
  if (name == nullptr) {
    throw IoError("{} stands where a tensor or a symbolic number must", in_quotes(argument.dump()));
  }
  const std::optional<Scalar::Kind> kind = number_kind(argument.choice().first);
  return (*scope_.graph)[kind ? number_table(*kind) : "tensor_values"][*name];
}

void GraphReader::define(const std::string& name, Operand value) {
  if (!scope_.values.emplace(name, std::move(value)).second) {
    throw IoError("the value {} is defined twice", in_quotes(name));
  }
}

void GraphReader::define_as_unused(const Array& outputs) {
  for (const Json& output : outputs) {
    if (const Json* const tensor = output.find("as_tensor")) {
      define((*tensor)["name"].string(), Value());
    }
  }
}

bool GraphReader::is_defined(const std::string& name) const { return scope_.values.contains(name); }

const Operand& GraphReader::named(const std::string& name) const {
  const auto found = scope_.values.find(name);
  if (found == scope_.values.end()) {
    throw IoError("the value {} is used before it is defined", in_quotes(name));
  }
  return found->second;
}

Operand GraphReader::operand(const Json& argument) const {
  if (const std::string* const name = name_in(argument)) {
    return named(*name);
  }
  const auto& [tag, value] = argument.choice();
  return tag == "as_optional_tensor" || number_kind(tag) ? operand(value) : read_literal(argument);
}

std::vector<Operand> GraphReader::items_of(const Json& list) const {
  const auto& [plural, items] = list.choice();
  const std::string tag = plural.substr(0, plural.size() - 1);
  std::vector<Operand> operands;
  for (const Json& item : items.items()) {
    if (plural != "as_int_lists" && plural != "as_nested_tensors") {
      operands.push_back(operand(tagged(tag, item)));
      continue;
    }
    // PyTorch writes rows of symbolic sizes, and empty rows, as it does those of tensors.
    const Json row = tagged(plural == "as_int_lists" ? "as_ints" : "as_tensors", item);
    operands.push_back(as_list(items_of(row), {.base = Type::Base::sym_int, .is_list = true}));
  }
  return operands;
}

void GraphReader::read_nodes() {
  scope_.has_unsigned = has_unsigned_tensors(*scope_.graph);
  const std::string* stack_text = nullptr;  // Most nodes are in the same module as the one before.
  ModuleStack stack;
  for (const Json& node : (*scope_.graph)["nodes"].items()) {
    if (!metadata_of(node, "strata_step").empty()) {
      define_as_unused(node["outputs"].items());
      continue;  // Part of a formula or a scan, which a later node holds whole.
    }
    if (const std::string& same = metadata_of(node, "strata_same_as"); !same.empty()) {
      for (const Json& output : node["outputs"].items()) {
        define(output["as_tensor"]["name"].string(), named(same));
      }
      continue;  // Only PyTorch needs the call.
    }
    concerning("a call of", operator_name(effective_target(node)), [&] {
      if (const std::string& text = metadata_of(node, "nn_module_stack");
          stack_text == nullptr || text != *stack_text) {
        stack = read_stack(text);
        stack_text = &text;
      }
      modules_ = stack.empty() || is_shared_ ? scope_.modules : stack;
      without_grad_ = scope_.without_grad || !metadata_of(node, "strata_without_grad").empty();
      precision_ = note_for(node);
      (this->*reader_for(node["target"].string()))(node);
    });
  }
}

std::vector<const Json*> GraphReader::arguments_of(const Op& op, const Json& node) {
  std::vector<const Json*> given(op.schema().arguments.size());
  // The arguments of a custom operator, or of a stand-in, may have other names in the file.
  const bool may_rename = !operator_name(node["target"].string()).starts_with("aten::") ||
                          !metadata_of(node, "strata_operator").empty();
  size_t position = 0;
  for (const Json& input : node["inputs"].items()) {
    const size_t index = op.schema()
                             .find_argument(input["name"].string())
                             .value_or(may_rename ? position : given.size());
    if (index >= given.size() || given[index] != nullptr) {
      throw IoError("the argument {} does not fit {}", in_quotes(input["name"].string()),
                    op.schema());
    }
    given[index] = &input["arg"];
    ++position;
  }
  return given;
}

std::vector<Operand> GraphReader::bind_arguments(const Op& op, const Json& node) const {
  const std::vector<const Json*> given = arguments_of(op, node);
  std::vector<Operand> operands;
  for (const Parameter& parameter : op.schema().arguments) {
    if (const Json* const argument = given[operands.size()]) {
      operands.push_back(concerning("argument", parameter.name, [&] {
        return is_list(*argument) ? as_list(items_of(*argument), parameter.type)
                                  : as_single(operand(*argument), parameter.type);
      }));
    } else if (parameter.default_value) {
      operands.emplace_back(*parameter.default_value);
    } else {
      throw IoError("the argument '{}' of {} is missing", parameter.name, op.schema());
    }
  }
  return operands;
}

ResultSpec GraphReader::describe(const Json& output, const Op& op, std::vector<Scalar>& defined) {
  if (const Json* const list = output.find("as_tensors")) {
    std::vector<TensorSpec> specs;
    for (const Json& item : list->items()) {
      specs.push_back(symbols_.result_spec(meta_of(tagged("as_tensor", item)), op.name(), defined));
    }
    return specs;
  }
  if (output.find("as_tensor") != nullptr) {
    return symbols_.result_spec(meta_of(output), op.name(), defined);
  }
  return name_in(output) != nullptr ? Value(defined.emplace_back(new_number(output, op))) : Value();
}

void GraphReader::read_call(const Json& node) {
  const std::string& original = metadata_of(node, "strata_operator");
  const Op op =
      get_op(original.empty() ? own_name(operator_name(node["target"].string())) : original);
  if (scope_.has_unsigned) {
    read_unsigned_call(node, op, bind_arguments(op, node));
  } else {
    read_bound_call(node, op, bind_arguments(op, node));
  }
}

void GraphReader::read_bound_call(const Json& node, const Op& op, std::vector<Operand> operands) {
  const std::vector<Parameter>& promised = op.schema().results;
  const Array& outputs = node["outputs"].items();
  if (outputs.size() != promised.size() && !promised.empty()) {
    throw IoError("it has {} results, unlike {}", outputs.size(), op.schema());
  }
  std::vector<ResultSpec> results;
  std::vector<Scalar> defined;
  for (const Parameter& result : promised) {
    const ResultSpec& spec = results.emplace_back(describe(outputs[results.size()], op, defined));
    const auto* const value = std::get_if<Value>(&spec);
    const bool is_single = std::holds_alternative<TensorSpec>(spec);
    if (value != nullptr ? value->is_number() && result.type.holds_tensors()
                         : !result.type.holds_tensors() || result.type.is_list == is_single) {
      throw IoError("its results do not fit {}", op.schema());
    }
  }
  const std::vector<ResultSpec> recorded = results;
  autocast(node, op, operands, results);

  const Op called = overload_for(op, operands);
  Node& call = add_call(called, std::move(operands), std::move(results), std::move(defined));
  for (uint32_t r = 0; r < promised.size(); ++r) {
    if (const Json* const list = outputs[r].find("as_tensors")) {
      for (uint32_t item = 0; item < list->items().size(); ++item) {
        define(list->items()[item]["name"].string(), Port(call, r, item));
      }
    } else if (const std::string* const name = name_in(outputs[r])) {
      const auto* const number = std::get_if<Value>(&call.results()[r]);
      const auto* const spec = std::get_if<TensorSpec>(&recorded[r]);
      define(*name, number != nullptr ? Operand(*number) : autocast(Port(call, r), spec->dtype));
    }
  }
}

Port GraphReader::cast(Port tensor, DType dtype) {
  if (tensor.spec()->dtype == dtype) {
    return tensor;
  }
  return add_call(get_op("aten::_to_copy"), {tensor, dtype},
                  {TensorSpec(tensor.spec()->shape, dtype)});
}

Node& GraphReader::add_call(const Op& op, std::vector<Operand> operands,
                            std::vector<ResultSpec> results, std::vector<Scalar> defined) {
  Node& node = graph_.record_call(op, std::move(operands), std::move(results), std::move(defined));
  node.modules = modules_;
  node.without_grad = without_grad_;
  detail::set_precision_note(node, precision_);
  return node;
}

const Json& argument_at(const Json& node, size_t position) {
  const Array& inputs = node["inputs"].items();
  if (position >= inputs.size()) {
    throw IoError("it has {} arguments, which is too few", inputs.size());
  }
  return inputs[position]["arg"];
}

const std::string& metadata_of(const Json& node, std::string_view key) {
  static const std::string none;
  const Json* const metadata = node.find("metadata");
  const Json* const entry = metadata != nullptr ? metadata->find(key) : nullptr;
  return entry != nullptr ? entry->string() : none;
}

Scalar number_in(const Operand& operand) {
  if (operand.literal() == nullptr || !operand.literal()->is_number()) {
    throw IoError("{} stands where a number must", operand);
  }
  return operand.literal()->as<Scalar>();
}

Port port_in(const Operand& operand) {
  if (operand.is_list() || operand.ports().empty()) {
    throw IoError("{} stands where a tensor must", operand);
  }
  return operand.ports()[0];
}

}  // namespace strata::pt2
