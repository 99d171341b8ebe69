#include "graph_writer.h"

// The format has no place for a list of subgraphs, so PyTorch cannot save its own `switch`. This
// writes a balanced tree of `cond`s, in which every subgraph takes the operands and then the index.
namespace strata::pt2 {
namespace {

/// New values like those of `arguments`.
Array values_like(const Array& arguments, std::string_view stem, ValueTable& values) {
  Array copies;
  copies.reserve(arguments.size());
  for (const Json& argument : arguments) {
    copies.push_back(values.add(stem, argument.choice().first, values.meta_of(*name_in(argument))));
  }
  return copies;
}

}  // namespace

void GraphWriter::write_switch(Node& node) {
  Array operands = arguments(node.operands()[1]);
  Array bodies = write_bodies(node, operands);
  // A new tensor, since the index may be an operand too, and PyTorch refuses two that alias.
  const TensorSpec spec({}, DType::int64);
  const Object args{{"self", argument(node.operands()[0])}, {"dtype", write_literal(spec.dtype)}};
  operands.push_back(add_call("aten::sum", args, spec));
  for (Json& body : bodies) {
    Json& graph = body.at("as_graph").at("graph");
    const std::string name = *name_in(graph.at("inputs").append(new_tensor("index", spec)));
    graph.at("tensor_values").at(name) = file_.values.meta_of(name);
  }
  write_cases(bodies, 0, operands, new_results(node));
}

void GraphWriter::write_cases(std::span<const Json> bodies, int64_t first, const Array& operands,
                              const Array& results) {
  const auto subgraph_for = [&](std::span<const Json> some, int64_t start) {
    if (some.size() == 1) {
      return some[0];
    }
    JsonGraph json_graph{.inputs = values_like(operands, "arg", file_.values),
                         .nodes = {},
                         .outputs = values_like(results, "chosen", file_.values)};
    GraphWriter(Graph(), file_, json_graph, modules_)
        .write_cases(some, start, json_graph.inputs, json_graph.outputs);
    Json graph = file_.values.finish(std::move(json_graph));
    graph.at("strata_owns_results") = true;
    graph.at("is_single_tensor_return") = false;
    return file_.values.subgraph("cases", std::move(graph));
  };
  const size_t half = bodies.size() / 2;
  const int64_t middle = first + static_cast<int64_t>(half);
  const Object args{{"self", operands.back()}, {"other", write_literal(middle)}};
  const Array inputs{add_call("aten::lt.Scalar", args, {{}, DType::boolean}),
                     subgraph_for(bodies.first(half), first),
                     subgraph_for(bodies.subspan(half), middle), list_of(operands)};
  add_higher_order("cond", inputs, results);
}

}  // namespace strata::pt2
