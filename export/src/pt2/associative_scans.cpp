#include <strata/graph/detail/numbers.h>
#include <strata/higher_order/detail/pointwise_flow.h>

#include <algorithm>

#include "graph_reader.h"
#include "graph_writer.h"

// PyTorch's associative_scan hands its function many rows at once, with no `vmap`, so it gives
// other numbers unless that function is pointwise. Any other is written as a marked `scan`, whose
// carry is a count of the steps and the running total:
//
//     total = cond(steps, combine(total, row), row)
namespace strata::pt2 {
namespace {

/// PyTorch differentiates a `scan` only if all of its carry is floating.
TensorSpec step_count_spec() { return {{}, DType::float32}; }

/// Whether `body` means the same if its first `2 * count` inputs have a dimension in front.
bool takes_many_rows(const Subgraph& body, size_t count) {
  const Graph& graph = body.graph();
  const std::span<Node* const> rows = std::span(graph.inputs()).first(2 * count);
  const auto rank_of = [](Node* row) { return Port(*row).spec()->dim(); };
  // A size would be read from the wrong dimension.
  const auto reads_sizes = [](const Node* node) { return !detail::symbols_used_by(*node).empty(); };
  return detail::pointwise_reach(body, rows) == std::vector<bool>(count, true) &&
         std::ranges::all_of(rows, [&](Node* row) { return rank_of(row) == rank_of(rows[0]); }) &&
         std::ranges::none_of(graph.nodes(), reads_sizes) && graph.shape_env().guards().empty();
}

Array arguments_in_turn(Array first, const Array& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

Array GraphWriter::write_clones(std::span<const Json> tensors) {
  Array clones;
  clones.reserve(tensors.size());
  for (const Json& tensor : tensors) {
    clones.push_back(
        file_.values.add("clone", "as_tensor", file_.values.meta_of(*name_in(tensor))));
    add_node(target_for("aten::clone"), Array(1, node_input("self", tensor)),
             Array(1, clones.back()));
  }
  return clones;
}

Json GraphWriter::write_running_total(const Json& combine, size_t count) {
  ValueTable& values = file_.values;
  const Array& inputs = combine["as_graph"]["graph"]["inputs"].items();
  JsonGraph start{.inputs = inputs, .nodes = {}, .outputs = {}};
  start.outputs = GraphWriter(Graph(), file_, start, modules_)
                      .write_clones(std::span(inputs).subspan(count, count));

  const Json steps = new_tensor("steps", step_count_spec());
  JsonGraph step{.inputs = arguments_in_turn(Array(1, steps), inputs), .nodes = {}, .outputs = {}};
  GraphWriter writer(Graph(), file_, step, modules_);
  Array totals(count);
  for (size_t i = 0; i < count; ++i) {
    totals[i] = values.add("total", "as_tensor", values.meta_of(*name_in(inputs[i])));
  }
  writer.add_higher_order(
      "cond",
      {steps, combine, values.subgraph("start", values.finish(std::move(start))), list_of(inputs)},
      totals);
  const Array next(
      1, writer.add_call("aten::add.Scalar", {{"self", steps}, {"other", write_literal(1)}},
                         step_count_spec()));
  step.outputs = arguments_in_turn(arguments_in_turn(next, totals), writer.write_clones(totals));
  return values.subgraph("running_total", values.finish(std::move(step)));
}

void GraphWriter::write_associative_scan(Node& node) {
  const Array xs = arguments(node.operands()[1]);
  Array operands = arguments(node.operands()[2]);
  const Json combine = write_bodies(node, operands).at(0);
  if (takes_many_rows(*subgraphs_of(node).at(0), xs.size())) {
    add_higher_order("associative_scan", {combine, list_of(xs), list_of(operands)},
                     new_results(node));
    return;
  }
  Array init;
  Array last;
  const auto carry = [&](const Json& like, const TensorSpec& spec) {
    const Object args{{"self", like},
                      {"size", argument(Operand(spec.shape))},
                      {"dtype", write_literal(spec.dtype)}};
    init.push_back(add_call("aten::new_zeros", args, spec));
    json_graph_.nodes.back().at("metadata").at("strata_step") = "1";
    last.push_back(new_tensor("last", spec));
  };
  carry(xs.at(0), step_count_spec());
  for (const TensorSpec& all : std::get<std::vector<TensorSpec>>(node.results()[0])) {
    carry(xs.at(init.size() - 1), {Shape(std::span(all.shape).subspan(1)), all.dtype});
  }
  const Array args{write_running_total(combine, xs.size()), list_of(init), list_of(xs),
                   list_of(operands)};
  add_higher_order("scan", args, arguments_in_turn(last, new_results(node)))
      .at("metadata")
      .at("strata_associative") = "1";
}

void GraphReader::add_associative_scan(const Json& node, size_t xs_position, const Json& holder,
                                       size_t body_position, const Array& outputs) {
  const std::vector<Operand> xs = carried(argument_at(node, xs_position));
  const std::vector<Operand> shared = items_of(argument_at(node, xs_position + 1));
  if (outputs.size() != xs.size()) {
    throw IoError("it has {} results for {} tensors", outputs.size(), xs.size());
  }
  add_higher_order("higher_order::associative_scan", tagged("outputs", outputs),
                   {read_body(holder, body_position, joined(joined(xs, xs), shared)),
                    tensors_among(xs), tensors_among(shared)});
}

void GraphReader::read_associative_scan(const Json& node) {
  add_associative_scan(node, 1, node, 0, node["outputs"].items());
}

void GraphReader::read_running_total(const Json& node) {
  const Array& steps = argument_at(node, 0)["as_graph"]["graph"]["nodes"].items();
  const Array& outputs = node["outputs"].items();
  if (steps.empty() || outputs.size() % 2 == 0) {
    throw IoError("it is marked as an associative scan, but does not have that form");
  }
  const auto totals = outputs.end() - (std::ssize(outputs) / 2);
  define_as_unused({outputs.begin(), totals});
  add_associative_scan(node, 2, steps[0], 1, {totals, outputs.end()});
}

}  // namespace strata::pt2
