#include <algorithm>
#include <array>

#include "arithmetic.h"
#include "free_layout.h"
#include "graph_reader.h"

// The nodes that compute with numbers. Arithmetic on sizes becomes an expression. That on floats
// from data is done on tensors of rank 0, which modes and traces can follow, and read with `item`.
namespace strata::pt2 {
namespace {

struct Function {
  std::string_view target;
  /// What does the same for tensors. Nothing if it only converts its argument.
  std::string_view tensor_form = {};
};

constexpr std::array<Function, 35> functions{{
    {"_operator.abs", "aten::abs"},
    {"_operator.add", "aten::add.Tensor"},
    {"_operator.and_", "aten::bitwise_and.Tensor"},
    {"_operator.eq", "aten::eq.Tensor"},
    {"_operator.floordiv", "aten::floor_divide"},
    {"_operator.ge", "aten::ge.Tensor"},
    {"_operator.gt", "aten::gt.Tensor"},
    {"_operator.le", "aten::le.Tensor"},
    {"_operator.lshift", "aten::bitwise_left_shift.Tensor"},
    {"_operator.lt", "aten::lt.Tensor"},
    {"_operator.mod", "aten::remainder.Tensor"},
    {"_operator.mul", "aten::mul.Tensor"},
    {"_operator.ne", "aten::ne.Tensor"},
    {"_operator.neg", "aten::neg"},
    {"_operator.not_", "aten::logical_not"},
    {"_operator.or_", "aten::bitwise_or.Tensor"},
    {"_operator.pos"},
    {"_operator.pow", "aten::pow.Tensor_Tensor"},
    {"_operator.rshift", "aten::bitwise_right_shift.Tensor"},
    {"_operator.sub", "aten::sub.Tensor"},
    {"_operator.truediv", "aten::div.Tensor"},
    {"builtins.round", "aten::round"},
    {"math.ceil", "aten::ceil"},
    {"math.floor", "aten::floor"},
    {"math.trunc"},
    {"torch._sym_sqrt", "aten::sqrt"},
    {"torch.fx.experimental.symbolic_shapes.cast_symbool_to_symint_guardless"},
    {"torch.sym_float"},
    {"torch.sym_int"},
    {"torch.sym_ite", "aten::where.self"},
    {"torch.sym_max", "aten::maximum"},
    {"torch.sym_min", "aten::minimum"},
    {"torch.sym_not", "aten::logical_not"},
    {"torch.sym_sqrt", "aten::sqrt"},
    {"torch.sym_sum", "aten::add.Tensor"},
}};

const Function* find_function(std::string_view target) {
  const auto* const found = std::ranges::find(functions, target, &Function::target);
  return found != functions.end() ? found : nullptr;
}

const Json& only_output(const Json& node) {
  const Array& outputs = node["outputs"].items();
  if (outputs.size() != 1) {
    throw IoError("it has {} results, but must have one", outputs.size());
  }
  return outputs[0];
}

Scalar::Kind kind_of(const Json& output) {
  const std::optional<Scalar::Kind> kind = number_kind(output.choice().first);
  if (!kind || name_in(output) == nullptr) {
    throw IoError("{} stands where a symbolic number must", in_quotes(output.dump()));
  }
  return *kind;
}

}  // namespace

GraphReader::Read GraphReader::number_reader_for(const std::string& name) {
  if (name == "aten::sym_size.int" || name == "aten::sym_numel" || reads_layout(name)) {
    return &GraphReader::read_size;
  }
  if (name == "aten::_assert_scalar") {
    return &GraphReader::read_assertion;
  }
  if (name == "aten::sym_constrain_range" || name == "aten::sym_constrain_range_for_size") {
    return &GraphReader::read_range;
  }
  return find_function(name) != nullptr ? &GraphReader::read_arithmetic : nullptr;
}

void GraphReader::read_size(const Json& node) {
  const std::string op_name = operator_name(node["target"].string());
  const std::vector<Operand> operands = bind_arguments(get_op(op_name), node);
  const Port tensor = port_in(operands[0]);
  const TensorSpec& spec = *tensor.spec();
  const std::optional<int64_t> dim =
      operands.size() > 1 ? number_in(operands[1]).to_sym_int().known() : 0;
  if (!dim || (operands.size() > 1 && (*dim < -spec.dim() || *dim >= spec.dim()))) {
    throw IoError("a tensor of rank {} has no dim {}", spec.dim(), operands[1]);
  }
  Shape factors = spec.shape;
  if (reads_layout(op_name)) {
    // The file's word for any other layout need not hold here.
    if (tensor.node->kind() != Node::Kind::input || !detail::has_free_layout(spec)) {
      read_call(node);
      return;
    }
    factors = operands.size() > 1 ? spec.strides : Shape{spec.offset};
  }
  if (operands.size() > 1) {
    factors = Shape{factors[wrap_dim(*dim, spec.dim())]};
  }
  std::vector<Scalar> args{1, 1};
  args.insert(args.end(), factors.begin(), factors.end());
  // A module that is handed the tensor can ask it for a size that no input decides.
  if (const std::optional<Scalar> size = fold("mul", args); !size || !example_of(*size)) {
    read_call(node);
  } else if (const std::string* const name = name_in(only_output(node))) {
    define(*name, *size);
  }
}

void GraphReader::read_arithmetic(const Json& node) {
  const Function& function = *find_function(node["target"].string());
  const std::string_view name = function.target.substr(function.target.rfind('.') + 1);
  const Json& output = only_output(node);
  if (name_in(output) == nullptr) {
    return;  // Its users hold the constant that it came to.
  }
  const Scalar::Kind kind = kind_of(output);
  const auto define_number = [&](const Scalar& number) {
    // Later sizes may hold it, in a notation that is not read.
    if (const Json& meta = meta_of(output); detail::is_formula(number) && number.is_integer() &&
                                            meta.find("as_expr") != nullptr &&
                                            !symbols_.evaluate(text_of(meta))) {
      symbols_.remember(text_of(meta), number);
    }
    define(*name_in(output), number);
  };
  if (const std::string& text = metadata_of(node, "strata_formula"); !text.empty()) {
    const std::optional<Formula> formula = parse_formula(
        text, [&](std::string_view value) { return number_in(named(std::string(value))); });
    if (!formula || formula->kind() != kind) {
      throw IoError("its formula {} cannot be read", in_quotes(text));
    }
    define_number(formula->value());
    return;
  }
  std::vector<Scalar> args;
  for (const Json& input : node["inputs"].items()) {
    const Json& argument = input["arg"];
    for (const Operand& item : argument.choice().second.is<Array>()
                                   ? items_of(argument)
                                   : std::vector{operand(argument)}) {
      args.push_back(number_in(item));
    }
  }
  if (const std::optional<Scalar> number = compute(name, args); number && number->kind() == kind) {
    define_number(*number);
    return;
  }

  const std::optional<Op> op =
      function.tensor_form.empty() ? std::nullopt : std::optional(get_op(function.tensor_form));
  const size_t arity =
      op ? std::ranges::count_if(op->schema().arguments,
                                 [](const Parameter& each) { return each.type.holds_tensors(); })
         : 1;
  if (args.size() < arity || (args.size() > arity && name != "sym_sum")) {
    throw IoError("it has {} arguments, but must have {}", args.size(), arity);
  }
  const DType wide = dtype_for(std::max(kind, std::ranges::max(args, {}, &Scalar::kind).kind()));
  const bool compares = kind == Scalar::Kind::boolean && name != "sym_ite";
  Port result = cast(as_tensor(args[0]), name == "sym_ite" ? DType::boolean : wide);
  for (size_t next = 1; op;) {
    std::vector<Operand> operands{result};
    while (operands.size() < arity) {
      operands.emplace_back(cast(as_tensor(args[next++]), wide));
    }
    result = add_call(*op, std::move(operands), {TensorSpec({}, compares ? DType::boolean : wide)});
    if (next == args.size()) {
      break;
    }
  }
  define_item(output, result);
}

void GraphReader::read_assertion(const Json& node) {
  const std::vector<Operand> operands = bind_arguments(get_op("aten::_assert_scalar"), node);
  const Scalar truth = number_in(operands[0]);
  if (truth.is_floating() || operands[1].literal() == nullptr) {
    throw IoError("it must test a bool, and give a message");
  }
  const SymBool condition = truth.is_bool() ? truth.to_sym_bool() : truth.to_sym_int() != 0;
  const auto& message = operands[1].literal()->as<std::string>();
  if (metadata_of(node, "strata_guard").empty()) {
    add_assertion(condition, message);
  } else {
    require(condition, message);
  }
}

void GraphReader::read_range(const Json& node) {
  const SymInt size = number_in(operand(argument_at(node, 0))).to_sym_int();
  if (node["target"].string().find("for_size") != std::string::npos) {
    add_assertion(size >= 0, {});
  }
  for (const Json& input : node["inputs"].items()) {
    if (const Json* const bound = input["arg"].find("as_int")) {
      const std::string& name = input["name"].string();
      add_assertion(name == "max" ? size <= bound->integer() : size >= bound->integer(), {});
    }
  }
}

void GraphReader::require(SymBool condition, const std::string& message) {
  if (!add_guard(condition)) {
    add_assertion(condition, message);
  } else if (symbols_.env().guards().size() > limits::guards) {
    throw IoError("it has more than {} guards, which is the limit", limits::guards);
  }
}

void GraphReader::add_assertion(SymBool condition, const std::string& message) {
  if (!is_known(condition)) {
    graph_.insert_assertion(graph_.output(), {condition, message}).modules = modules_;
  }
}

Port GraphReader::as_tensor(const Operand& value) {
  if (value.literal() == nullptr) {
    return port_in(value);
  }
  const DType dtype = dtype_for(number_in(value).kind());
  return add_call(get_op("aten::scalar_tensor"), {value, dtype}, {TensorSpec({}, dtype)});
}

void GraphReader::define_item(const Json& output, Port tensor) {
  const Op item = get_op("aten::_local_scalar_dense");
  const Scalar number = new_number(output, item);
  add_call(item, {cast(tensor, dtype_for(number.kind()))}, {Value(number)}, {number});
  define(*name_in(output), number);
}

Scalar GraphReader::new_number(const Json& output, const Op& origin) {
  const Scalar number = symbols_.env().new_unbacked_number(origin.name(), kind_of(output));
  if (const Json& meta = meta_of(output);
      meta.find("as_expr") != nullptr && !symbols_.evaluate(text_of(meta))) {
    symbols_.remember(text_of(meta), number);
  }
  return number;
}

}  // namespace strata::pt2
