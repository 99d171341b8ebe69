#include "precision/conversion.h"

#include <strata/core/promotion.h>
#include <strata/dispatch/key_scope.h>
#include <strata/graph/detail/admission.h>
#include <strata/graph/detail/body_holder.h>
#include <strata/graph/detail/ports.h>
#include <strata/higher_order/body.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/nn/any_module.h>

#include <cmath>
#include <limits>
#include <unordered_map>

namespace strata {
namespace detail {
namespace {

ResultSpec widened_result(const Conversion& conversion, ResultSpec result) {
  if (auto* const single = std::get_if<TensorSpec>(&result)) {
    single->dtype = conversion.widened(single->dtype);
  } else if (auto* const list = std::get_if<std::vector<TensorSpec>>(&result)) {
    for (TensorSpec& spec : *list) {
      spec.dtype = conversion.widened(spec.dtype);
    }
  }
  return result;
}

Node& copy_widened(const Conversion& conversion, Graph& graph, const Node& node,
                   std::vector<Operand> operands) {
  if (node.kind() == Node::Kind::input) {
    return graph.add_input(widened_result(conversion, node.results()[0]), node.name());
  }
  if (node.kind() == Node::Kind::constant) {
    return graph.add_constant(conversion.constant(node.constant(), node.constant().dtype()));
  }
  if (!node.op()) {
    return graph.insert_copy(graph.output(), node, std::move(operands));
  }
  if (reinterprets_bits(node)) {
    return graph.insert_copy(graph.output(), node, std::move(operands));
  }
  for (Operand& operand : operands) {
    const Value* const literal = operand.literal();
    if (literal != nullptr && literal->kind() == Value::Kind::dtype) {
      operand = conversion.widened(literal->as<DType>());
    } else if (literal != nullptr && literal->kind() == Value::Kind::callable) {
      operand = edit_body(*literal, std::bind_front(&Conversion::body, conversion));
    }
  }
  std::vector<ResultSpec> results;
  for (const ResultSpec& result : node.results()) {
    results.push_back(widened_result(conversion, result));
  }
  const std::span<const Scalar> defined = node.defined_symbols();
  Node& copy = graph.record_call(*node.op(), std::move(operands), std::move(results),
                                 {defined.begin(), defined.end()});
  copy.modules = node.modules;
  copy.without_grad = node.without_grad;
  return copy;
}

/// The dtype that an argument must have for an input that was exported in `dtype`. That is `given`
/// if it will do.
DType wanted_dtype(DType dtype, DType given, const std::optional<Conversion>& conversion) {
  if (!is_floating(dtype)) {
    return conversion && given == conversion->widened(dtype) ? given : dtype;
  }
  if (conversion && (dtype == conversion->from || given == conversion->to)) {
    dtype = conversion->to;
  }
  const auto is_cast = [](DType each) { return is_floating(each) && each != DType::float64; };
  return current_mode(Key::autocast) != nullptr && is_cast(dtype) && is_cast(given) ? given : dtype;
}

}  // namespace

DType Conversion::widened(DType dtype) const {
  return may_follow(dtype) ? promote_types(dtype, to) : dtype;
}

Tensor Conversion::constant(const Tensor& tensor, DType dtype) const {
  if (!may_follow(dtype) || tensor.spec().is_number) {
    return tensor;
  }
  const CleanStateScope unseen;
  if (tensor.dim() == 0 && tensor.has_data() && !is_complex(dtype)) {
    if (const auto value = tensor.item<double>();
        std::abs(value) == largest_number(tensor.dtype())) {
      return full({}, std::copysign(largest_number(to), value), {widened(dtype), tensor.device()});
    }
  }
  return tensor.to(widened(dtype));
}

Subgraph Conversion::body(const Subgraph& original) const {
  if (widened(from) == from && widened(DType::float32) == DType::float32) {
    return original;
  }
  Graph graph(original.graph().shape_env());
  std::unordered_map<const Node*, Node*> twins;
  for (const Node* const node : original.graph().nodes()) {
    std::vector<Operand> operands = map_ports(node->operands(), [&](const Port& port) {
      return Port(*twins.at(port.node), port.result, port.item);
    });
    if (node->kind() == Node::Kind::output) {
      graph.set_outputs(std::move(operands));
    } else {
      twins[node] = &copy_widened(*this, graph, *node, std::move(operands));
    }
  }
  return original.with_graph(std::move(graph));
}

bool is_reinterpreting(const Op& op) {
  return op.full_name() == "aten::view.dtype" || op.full_name() == "aten::view_copy.dtype" ||
         op.name() == "strata::reinterpret";
}

bool reinterprets_bits(const Node& node) {
  if (!is_reinterpreting(node.op().value())) {
    return false;
  }
  const std::span<const Port> self = node.operands()[0].ports();
  const Value* const dtype = node.operands()[1].literal();
  return self.empty() || self[0].spec() == nullptr || dtype == nullptr ||
         to_real(self[0].spec()->dtype) != to_real(dtype->as<DType>());
}

DType exported_dtype(const ExportedProgram& program) {
  for (Node* const input : program.graph.inputs()) {
    if (const TensorSpec* const spec = Port(*input).spec();
        spec != nullptr && is_floating(spec->dtype)) {
      return spec->dtype;
    }
  }
  return default_dtype;
}

std::optional<Conversion> conversion_of(const ExportedProgram& program) {
  if (!program.converted_to) {
    return std::nullopt;
  }
  return Conversion{exported_dtype(program), *program.converted_to};
}

void check_graph_conversion(DType dtype) {
  if (!is_floating(dtype)) {
    throw TypeError("an exported model can be converted only to a floating dtype, not to {}{}",
                    dtype,
                    is_complex(dtype) ? "; convert the module first, and then export it" : "");
  }
}

double largest_number(DType dtype) {
  switch (dtype) {
    case DType::float16: return 0x1.ffcp15;
    case DType::bfloat16: return 0x1.fep127;
    case DType::float32: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

Tensor as_exported(const Node& input, const Tensor& tensor) {
  const auto* const example = std::get_if<TensorSpec>(input.results().data());
  return example != nullptr && is_inexact(example->dtype) &&
                 dtype_traits(example->dtype).category == dtype_traits(tensor.dtype()).category
             ? example_tensor({tensor.sym_sizes(), example->dtype})
             : tensor;
}

std::optional<std::string> misfit(const Node& input, const Value& given, Bindings& bindings,
                                  const std::optional<Conversion>& conversion) {
  const auto* const example = std::get_if<TensorSpec>(input.results().data());
  if (example == nullptr || !given.is_tensor()) {
    return misfit(input, given, bindings);
  }
  const auto& tensor = given.as<Tensor>();
  const DType wanted = wanted_dtype(example->dtype, tensor.dtype(), conversion);
  if (wanted == example->dtype) {
    return misfit(input, given, bindings);
  }
  if (wanted != tensor.dtype()) {
    return fmt::format("it is {}, but must be {}{}, since the model has been converted", given,
                       wanted, example->shape);
  }
  return misfit(input, as_exported(input, tensor), bindings);
}

}  // namespace detail

void ExportedProgram::to(DType dtype) {
  detail::check_graph_conversion(dtype);
  verify();
  nn::AnyModule holder;
  std::vector<std::pair<Tensor*, DType>> lifted;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const InputSpec& input = signature.inputs[i];
    if (input.kind == InputSpec::Kind::constant) {
      lifted.emplace_back(&constants.at(input.path), Port(*graph.inputs()[i]).spec()->dtype);
    } else if (input.kind != InputSpec::Kind::user) {
      holder.add_module(std::to_string(i), nn::AnyModule()).add_buffer("tensor", tensor_for(input));
    }
  }
  holder.to(dtype);
  converted_to = dtype;
  const detail::Conversion conversion{detail::exported_dtype(*this), dtype};
  for (const auto& [constant, exported] : lifted) {
    *constant = conversion.constant(*constant, exported);
  }
}

}  // namespace strata
