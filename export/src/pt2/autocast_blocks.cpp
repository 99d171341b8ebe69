#include "autocast_blocks.h"

#include <strata/graph/detail/ports.h>

#include <algorithm>

#include "graph_reader.h"
#include "training/statistics.h"

// A file has no nodes for the casts of an autocast block, but the dtype of each result shows where
// they were. That holds for any device's list of operators, and for any version of PyTorch.
namespace strata::pt2 {
namespace {

using detail::PrecisionNote;

bool is_castable(DType dtype) { return is_floating(dtype) && dtype != DType::float64; }

bool is_castable(const Port& port) {
  return port.spec() != nullptr && is_castable(port.spec()->dtype);
}

bool names_dtype(std::span<const Operand> operands) {
  return std::ranges::any_of(operands, [](const Operand& operand) {
    return operand.literal() != nullptr && operand.literal()->kind() == Value::Kind::dtype;
  });
}

/// That of the first result that autocast could have changed.
std::optional<DType> castable_result(std::span<const ResultSpec> results) {
  for (const ResultSpec& result : results) {
    if (const auto* const spec = std::get_if<TensorSpec>(&result);
        spec != nullptr && is_castable(spec->dtype)) {
      return spec->dtype;
    }
  }
  return std::nullopt;
}

/// Whether a call that gave `dtype` got that by casts, or gives the same with them.
bool computes_in(DType dtype, const Op& op, std::span<const Operand> operands) {
  bool has_dtype = false;
  detail::for_each_port(operands, [&](const Port& port) {
    has_dtype = has_dtype || (is_castable(port) && port.spec()->dtype == dtype);
  });
  if (!has_dtype || op.has_tag(Tag::autocast_narrow)) {
    return true;
  }
  // These take a mix as it is: a normalization has float32 weights for a narrow input.
  return !op.has_tag(Tag::pointwise) &&
         (dtype == DType::float32 || !op.schema().find_argument("eps"));
}

/// PyTorch runs an LSTM without projections on oneDNN, in the narrow dtype. It exports one by
/// other code, so the file has the wrong dtypes for it and for what is computed from it.
bool is_fused_lstm(const Op& op, std::span<const ResultSpec> results) {
  const auto width = [&](size_t i) {
    const auto* const spec = std::get_if<TensorSpec>(&results[i]);
    return spec != nullptr && spec->dim() > 0 ? spec->shape.back().word() : -1;
  };
  return op.full_name() == "aten::lstm.input" && width(1) == width(2);
}

/// The narrow dtype that a float32 call truly has, if it follows from an LSTM's.
std::optional<DType> true_dtype(const Node& call, const detail::PortMap<DType>& narrow) {
  const Op& op = call.op().value();
  if (detail::precision_note(call) == PrecisionNote::autocast_cast && !call.operands().empty() &&
      !call.operands()[0].ports().empty()) {
    const Port& source = call.operands()[0].ports()[0];
    if (source.node != nullptr && source.node->op() && is_castable(source) &&
        source.node->op()->full_name() == "aten::lstm.input") {
      return source.spec()->dtype;
    }
  }
  std::optional<DType> dtype;
  bool has_wide = false;
  detail::for_each_port(call.operands(), [&](const Port& port) {
    if (const auto found = narrow.find(port); found != narrow.end()) {
      dtype = found->second;
    } else if (is_castable(port)) {
      has_wide = has_wide || (port.spec()->dtype == DType::float32 && port.spec()->dim() > 0);
    }
  });
  const bool is_loss = op.schema().find_argument("reduction").has_value();
  return has_wide || is_loss || names_dtype(call.operands()) ? std::nullopt : dtype;
}

void narrow_lstm_outputs(ExportedProgram& program) {
  Graph& graph = program.graph;
  detail::PortMap<DType> narrow;
  for (Node* const node : graph.nodes()) {
    const std::optional<DType> dtype = node->op() ? true_dtype(*node, narrow) : std::nullopt;
    for (uint32_t r = 0; dtype && r < node->results().size(); ++r) {
      const auto* const list = std::get_if<std::vector<TensorSpec>>(&node->results()[r]);
      for (uint32_t item = 0; item < (list != nullptr ? list->size() : 1); ++item) {
        const Port port(*node, r, list != nullptr ? std::optional(item) : std::nullopt);
        if (port.spec() != nullptr && port.spec()->dtype == DType::float32) {
          narrow.emplace(port, *dtype);
        }
      }
    }
  }
  if (narrow.empty()) {
    return;
  }
  graph.set_outputs(detail::map_ports(graph.output().operands(), [&](const Port& port) -> Port {
    if (!narrow.contains(port)) {
      return port;
    }
    Node& cast = graph.record_call(get_op("aten::_to_copy"), {port, narrow.at(port)},
                                   {TensorSpec(port.spec()->shape, narrow.at(port))}, {});
    cast.modules = {{"", program.modules[0].type}};
    detail::set_precision_note(cast, PrecisionNote::autocast_cast);
    return cast;
  }));
}

/// Where the elements of a floating tensor come from, through views and casts.
Port origin_of(Port port) {
  constexpr int most_steps = 32;
  for (int step = 0; step < most_steps && port.node->op() && is_castable(port); ++step) {
    const Op& op = *port.node->op();
    const bool passes_on = op.schema().returns_views() || op.has_tag(Tag::hides_view) ||
                           op.name() == "aten::_to_copy" || op.name() == "aten::clone";
    if (!passes_on || port.node->operands()[0].ports().empty() ||
        port.node->operands()[0].ports()[0].node == nullptr) {
      break;
    }
    port = port.node->operands()[0].ports()[0];
  }
  return port;
}

/// A rotary embedding multiplies positions by a buffer of frequencies with autocast off, as
/// bfloat16 cannot count past 256. But `transformers` enters that block only if autocast is on, so
/// an export lacks it.
void protect_positions(const ExportedProgram& program) {
  const detail::BufferPaths buffers = detail::buffer_paths(program);
  for (Node* const node : program.graph.nodes()) {
    if (!node->op() || !node->op()->has_tag(Tag::autocast_narrow)) {
      continue;
    }
    std::vector<Port> origins;
    detail::for_each_port(node->operands(),
                          [&](const Port& port) { origins.push_back(origin_of(port)); });
    const auto is_integers = [](const Port& port) {
      return port.spec() != nullptr && is_integer(port.spec()->dtype);
    };
    const auto is_buffer = [&](const Port& port) { return buffers.contains(port.node); };
    if (origins.size() == 2 && std::ranges::any_of(origins, is_integers) &&
        std::ranges::any_of(origins, is_buffer)) {
      detail::set_precision_note(*node, PrecisionNote::no_autocast);
    }
  }
}

}  // namespace

void GraphReader::read_autocast_region(const Json& node) {
  Scope inner{nullptr, modules_, scope_.without_grad, scope_.autocasts};
  std::optional<DType>& narrow = inner.autocasts[argument_at(node, 0)["as_string"].string()];
  narrow = std::nullopt;
  if (argument_at(node, 2)["as_bool"].boolean()) {
    const Value dtype = read_literal(argument_at(node, 1));
    narrow = dtype.kind() == Value::Kind::dtype ? dtype.as<DType>() : DType::bfloat16;
  }
  read_inline(node, 4, std::move(inner));
}

const GraphReader::Autocasts::value_type* GraphReader::autocast_for(const Json& node) const {
  if (scope_.autocasts.empty()) {
    return nullptr;
  }
  for (const Json& output : node["outputs"].items()) {
    if (output.find("as_tensor") != nullptr) {
      const Json* const device = meta_of(output).find("device");
      const auto found =
          scope_.autocasts.find(device != nullptr ? (*device)["type"].string() : "cpu");
      return found != scope_.autocasts.end() ? &*found : nullptr;
    }
  }
  return nullptr;
}

PrecisionNote GraphReader::note_for(const Json& node) const {
  if (const std::string& own = metadata_of(node, "strata_precision"); !own.empty()) {
    return detail::parse_precision_note(own);
  }
  // "float_1;method_descriptor.float" for `x.float()`.
  const std::string& source = metadata_of(node, "torch_fn");
  const std::string_view method = std::string_view(source).substr(source.rfind('.') + 1);
  if (method == "float" || method == "double" || method == "half" || method == "bfloat16") {
    return PrecisionNote::named_dtype;
  }
  return autocast_for(node) != nullptr ? PrecisionNote::no_autocast : PrecisionNote::none;
}

void GraphReader::autocast(const Json& node, const Op& op, std::vector<Operand>& operands,
                           std::vector<ResultSpec>& results) {
  const auto* const block = autocast_for(node);
  std::optional<DType> dtype = castable_result(results);
  if (block == nullptr || !block->second || !dtype || names_dtype(operands) ||
      op.schema().is_mutating() || op.schema().returns_views()) {
    return;
  }
  if (block->first == "cpu" && is_castable(*block->second) && is_fused_lstm(op, results)) {
    dtype = block->second;
    for (ResultSpec& result : results) {
      if (auto* const spec = std::get_if<TensorSpec>(&result)) {
        spec->dtype = *dtype;
      }
    }
  }
  if (computes_in(*dtype, op, operands)) {
    detail::for_each_port(
        operands, [&](Port& port) { port = is_castable(port) ? autocast(port, *dtype) : port; });
  }
}

Port GraphReader::autocast(Port tensor, DType dtype) {
  const PrecisionNote own = std::exchange(precision_, PrecisionNote::autocast_cast);
  tensor = cast(tensor, dtype);
  precision_ = own;
  return tensor;
}

void complete_autocast(ExportedProgram& program) {
  narrow_lstm_outputs(program);
  protect_positions(program);
}

}  // namespace strata::pt2
