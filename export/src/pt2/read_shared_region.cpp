#include <algorithm>
#include <utility>

#include "graph_reader.h"

// `invoke_subgraph`, which `nested_compile_region` leaves, is a plain call, so its graph is
// inlined. PyTorch traces that graph once and repeats it for every call. Its symbols and module
// stacks are thus the first call's, and say nothing of another's.
namespace strata::pt2 {
namespace {

/// Has the symbolic sizes in `meta`, or the number that it is, stand for those of `value`.
void name_sizes(Symbols& symbols, const Json& meta, const Operand& value) {
  const auto name = [&](const Json& size, const Scalar& actual) {
    if (size.find("as_expr") != nullptr && !symbols.evaluate(text_of(size))) {
      symbols.remember(text_of(size), actual);
    }
  };
  const Json* const sizes = meta.find("sizes");
  if (sizes == nullptr) {
    name(meta, number_in(value));
    return;
  }
  const TensorSpec& spec = *port_in(value).spec();
  if (sizes->items().size() != spec.shape.size()) {
    throw IoError("{} has rank {}, but stands for a tensor of rank {}", value, spec.dim(),
                  sizes->items().size());
  }
  for (size_t d = 0; d < spec.shape.size(); ++d) {
    name(sizes->items()[d], spec.shape[d]);
  }
}

}  // namespace

void GraphReader::read_shared_region(const Json& node) {
  constexpr size_t first_operand = 2;  // After the graph and its name.
  const Json& graph = argument_at(node, 0)["as_graph"]["graph"];
  const Array& inputs = graph["inputs"].items();
  const Array& outputs = node["outputs"].items();
  if (inputs.size() + first_operand != node["inputs"].items().size() ||
      graph["outputs"].items().size() != outputs.size()) {
    throw IoError("its subgraph takes {} values and gives {}, which does not fit the call",
                  inputs.size(), graph["outputs"].items().size());
  }
  std::vector<Operand> values;
  values.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    values.push_back(operand(argument_at(node, first_operand + i)));
  }
  const auto define_all = [&](const Array& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (const std::string* const name = name_in(arguments[i])) {
        name_sizes(symbols_, meta_of(arguments[i]), values[i]);
        define(*name, values[i]);
      }
    }
  };

  Scope outer = std::exchange(scope_, {&graph, modules_, without_grad_, scope_.autocasts});
  Symbols outer_symbols = std::exchange(symbols_, symbols_.unnamed());
  const bool was_shared = std::exchange(is_shared_, true);
  define_all(inputs);
  read_nodes();
  values.clear();
  for (const Json& output : graph["outputs"].items()) {
    values.push_back(operand(output));
  }
  is_shared_ = was_shared;
  symbols_ = std::move(outer_symbols);
  scope_ = std::move(outer);
  define_all(outputs);
}

}  // namespace strata::pt2
