#include <fmt/ranges.h>
#include <strata/higher_order/detail/without_rule.h>

#include <algorithm>

#include "conjugates.h"
#include "graph_writer.h"

// Strata's own operators in PyTorch's terms: the higher-order ones, and the primitives of layers.
namespace strata::pt2 {
namespace {

const Value& literal_at(const Node& node, size_t index) {
  const Value* const literal = node.operands()[index].literal();
  if (literal == nullptr) {
    throw IoError("its operand {} must be a literal", node.operands()[index]);
  }
  return *literal;
}

bool is_absent(const Operand& operand) {
  return operand.ports().empty() || operand.ports()[0].node == nullptr;
}

uint32_t result_count(const Node& node) {
  return static_cast<uint32_t>(std::get<std::vector<TensorSpec>>(node.results()[0]).size());
}

const TensorSpec& spec_of(const Port& port) {
  if (port.spec() == nullptr) {
    throw IoError("what {} gives is not known", port);
  }
  return *port.spec();
}

/// The positions of the operands that a call of a writing form writes to.
Dims written_positions(const Node& node) {
  return node.op().value().schema().is_mutating()
             ? literal_at(node, node.operands().size() - 1).as<Dims>()
             : Dims();
}

/// PyTorch's loops are told which operands their bodies write to, and its `cond` finds that out.
Json& declare_writes(const Dims& positions, Json& written) {
  if (!positions.empty()) {
    Array inputs = written["inputs"].items();
    inputs.push_back(node_input("mutated_arg_indices",
                                write_literal(fmt::format("{}", fmt::join(positions, ","))), true));
    written.at("inputs") = std::move(inputs);
  }
  return written;
}

/// Whether an attention node does no more than `scaled_dot_product_attention` can.
bool is_plain_attention(const Node& node) {
  bool reads_statistics = false;
  for (const Node* const user : node.users()) {
    detail::for_each_port(user->operands(), [&](const Port& port) {
      reads_statistics = reads_statistics || (port.node == &node && port.result > 0);
    });
  }
  return !reads_statistics && (is_absent(node.operands()[3]) || !literal_at(node, 4).as<bool>());
}

}  // namespace

bool GraphWriter::rewrite(Node& node, const Op& op) {
  static const std::map<std::string_view, void (GraphWriter::*)(Node&)> writers{
      {"higher_order::associative_scan", &GraphWriter::write_associative_scan},
      {"higher_order::checkpoint", &GraphWriter::write_checkpoint},
      {"higher_order::cond", &GraphWriter::write_cond},
      {"higher_order::custom_call", &GraphWriter::write_custom_call},
      {"higher_order::custom_root", &GraphWriter::write_custom_root},
      {"higher_order::map", &GraphWriter::write_map},
      {"higher_order::on_copies", &GraphWriter::write_on_copies},
      {"higher_order::scan", &GraphWriter::write_scan},
      {"higher_order::switch_case", &GraphWriter::write_switch},
      {"higher_order::while_loop", &GraphWriter::write_while_loop},
      {"strata::reinterpret", &GraphWriter::write_reinterpret},
      {"strata::standardize", &GraphWriter::write_standardize},
  };
  if (const auto found = writers.find(op.name()); found != writers.end()) {
    (this->*found->second)(node);
    return true;
  }
  if (is_lazy_conjugation(node)) {
    write_conjugate(node);
    return true;
  }
  if (op.name() == "strata::attention" && is_plain_attention(node)) {
    Object args;
    for (const Parameter& parameter : op.schema().arguments) {
      Json given = argument(node.operands()[args.size()]);
      args[parameter.name] = std::move(given);
    }
    define(node, add_call("aten::scaled_dot_product_attention", args, spec_of(node)));
    return true;
  }
  if (op.name() == "strata::softmax_to_float" || op.name() == "strata::log_softmax_to_float") {
    const Object args{{"self", argument(node.operands()[0])},
                      {"dim", argument(node.operands()[1])},
                      {"dtype", write_literal(spec_of(node).dtype)}};
    const bool is_log = op.name() == "strata::log_softmax_to_float";
    define(node,
           add_call(is_log ? "aten::log_softmax.int" : "aten::softmax.int", args, spec_of(node)));
    return true;
  }
  if (std::ranges::any_of(op.schema().arguments, [](const Parameter& parameter) {
        return parameter.type.base == Type::Base::callable;
      })) {
    throw IoError("{} takes a function, which a file cannot hold; define an operator for the call",
                  op);
  }
  return false;
}

void GraphWriter::write_standardize(Node& node) {
  if (precision_ == detail::PrecisionNote::none) {  // Autocast would run the whole in float32.
    precision_ = detail::PrecisionNote::part_of_wide;
  }
  const TensorSpec& out = spec_of({node, 0});
  const TensorSpec& statistic = spec_of({node, 1});
  const TensorSpec whole(out.shape, statistic.dtype);
  const bool is_half = out.dtype != whole.dtype;
  const auto mean_of = [&](const Json& x, const TensorSpec& spec) {
    return add_call(
        "aten::mean.dim",
        {{"self", x}, {"dim", write_literal(Dims{2, 3})}, {"keepdim", write_literal(true)}}, spec);
  };
  const auto binary = [&](const char* name, const Json& a, const Json& b, const TensorSpec& spec) {
    return add_call(name, {{"self", a}, {"other", b}}, spec);
  };
  const auto cast = [&](const Json& x, const TensorSpec& spec) {
    return add_call("aten::_to_copy", {{"self", x}, {"dtype", write_literal(spec.dtype)}}, spec);
  };
  // The results are contiguous, and later nodes may rely on that.
  Json x = add_call("aten::contiguous", {{"self", argument(node.operands()[0])}}, out);
  if (is_half) {
    x = cast(x, whole);
  }
  Json mean;
  if (literal_at(node, 3).as<bool>()) {
    mean = mean_of(x, statistic);
    x = binary("aten::sub.Tensor", x, mean, whole);
  }
  // The squares may not fit the dtype, though the result does.
  const TensorSpec wide_whole(whole.shape, DType::float64);
  const TensorSpec wide_statistic(statistic.shape, DType::float64);
  const Json wide = cast(x, wide_whole);
  const Json variance = mean_of(binary("aten::mul.Tensor", wide, wide, wide_whole), wide_statistic);
  const Json padded =
      binary("aten::add.Tensor", variance, argument(node.operands()[4]), wide_statistic);
  const Json scale = cast(add_call("aten::rsqrt", {{"self", padded}}, wide_statistic), statistic);
  if (!mean.is<Object>()) {
    mean = add_call("aten::zeros_like", {{"self", scale}}, statistic);
  }
  x = binary("aten::mul.Tensor", x, scale, whole);
  for (const size_t index : {1, 2}) {
    if (const Operand& parameter = node.operands()[index]; !is_absent(parameter)) {
      x = binary(index == 1 ? "aten::mul.Tensor" : "aten::add.Tensor", x, argument(parameter),
                 whole);
    }
  }
  define({node, 0}, is_half ? cast(x, out) : x);
  define({node, 1}, mean);
  define({node, 2}, scale);
}

void GraphWriter::pass_numbers(const Subgraph& body, GraphWriter& inner) {
  const std::span<Node* const> inputs =
      std::span(body.graph().inputs()).last(body.numbers().size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Scalar& outer = body.numbers()[i];
    const auto& own = std::get<Value>(inputs[i]->results()[0]).as<Scalar>();
    if (outer.is_integer()) {
      inner.spelling_.alias(own, spelling_.text(outer));
      inner.note_number(own, number(outer));
      continue;
    }
    // PyTorch's subgraphs take no float and no bool.
    const Json tensor = number_as_tensor(outer, dtype_for(outer.kind()));
    const Json item =
        file_.values.add("item", number_tag(own.kind()), inner.spelling_.number_meta(own));
    inner.add_node(target_for("aten::item"), Array(1, node_input("self", tensor)), Array(1, item));
    inner.note_number(own, item);
  }
}

Array GraphWriter::write_bodies(const Node& node, Array& operands,
                                const std::function<void(JsonGraph&)>& amend) {
  const std::vector<const Subgraph*> bodies = subgraphs_of(node);
  std::vector<JsonGraph> json_graphs(bodies.size());
  std::vector<JsonGraph*> written;
  for (const Subgraph* const body : bodies) {
    JsonGraph& json_graph = *written.emplace_back(&json_graphs[written.size()]);
    GraphWriter inner(body->graph(), file_, json_graph, modules_);
    inner.is_subgraph_ = true;
    inner.may_have_grad_ = may_have_grad_ && !without_grad_;
    const std::vector<Node*>& inputs = body->graph().inputs();
    for (Node* const input : std::span(inputs).first(inputs.size() - body->numbers().size())) {
      json_graph.inputs.push_back(inner.add_input(*input, "arg"));
    }
    pass_numbers(*body, inner);
    inner.write_nodes();
    for (const Operand& output : body->graph().output().operands()) {
      json_graph.outputs.push_back(inner.argument(output));
    }
    if (amend) {
      amend(json_graph);
    }
  }
  std::ranges::move(file_.values.close(written), std::back_inserter(operands));
  Array graphs;
  for (size_t i = 0; i < bodies.size(); ++i) {
    Json graph = file_.values.finish(std::move(json_graphs[i]));
    graph.at("strata_owns_results") = true;
    graph.at("is_single_tensor_return") =
        i == 0 && node.op().value().name() == "higher_order::while_loop";
    graphs.push_back(file_.values.subgraph(bodies[i]->name(), std::move(graph)));
  }
  return graphs;
}

Json& GraphWriter::add_higher_order(std::string_view name, const Array& args, Array outputs) {
  Array inputs;
  for (const Json& each : args) {
    inputs.push_back(node_input("", each));
  }
  Json& node = add_node(fmt::format("torch.ops.higher_order.{}", name), std::move(inputs),
                        std::move(outputs));
  node.at("is_hop_single_tensor_return") = false;
  return node;
}

Array GraphWriter::new_results(Node& node) {
  Array results;
  for (uint32_t item = 0; item < result_count(node); ++item) {
    results.push_back(new_result({node, 0, item}));
  }
  return results;
}

void GraphWriter::write_cond(Node& node) {
  const Json pred = typed_argument(node, 0);
  Array operands = arguments(node.operands()[3]);
  const Array bodies = write_bodies(node, operands);
  add_higher_order("cond", {pred, bodies.at(0), bodies.at(1), list_of(operands)},
                   new_results(node));
}

void GraphWriter::write_while_loop(Node& node) {
  const Json carried = list_of(arguments(node.operands()[2]));
  Array operands = arguments(node.operands()[3]);
  const Array bodies = write_bodies(node, operands);
  declare_writes(
      written_positions(node),
      add_higher_order("while_loop", {bodies.at(0), bodies.at(1), carried, list_of(operands)},
                       new_results(node)));
  separate_carry(node, result_count(node));
}

/// PyTorch's stacks every result, so those that are summed get a node for that.
void GraphWriter::write_map(Node& node) {
  const Array xs = arguments(node.operands()[1]);
  Array operands = arguments(node.operands()[2]);
  const Array bodies = write_bodies(node, operands);
  const auto stacked =
      static_cast<uint32_t>(result_count(node) - literal_at(node, 4).as<int64_t>());
  Array results;
  for (uint32_t item = 0; item < result_count(node); ++item) {
    const TensorSpec& spec = spec_of({node, 0, item});
    Shape rows = spec.shape;
    rows.insert(rows.begin(), spec_of(node.operands()[1].ports()[0]).shape[0]);
    results.push_back(item < stacked ? new_result({node, 0, item})
                                     : new_tensor("terms", {rows, spec.dtype}));
  }
  Json& written = declare_writes(
      written_positions(node),
      add_higher_order("map_impl", {bodies.at(0), list_of(xs), list_of(operands)}, results));
  if (const Value& batch_size = literal_at(node, 3); !batch_size.is_none()) {
    written.at("metadata").at("strata_batch_size") = std::to_string(batch_size.as<int64_t>());
  }
  for (uint32_t item = stacked; item < result_count(node); ++item) {
    const TensorSpec& spec = spec_of({node, 0, item});
    const Object args{{"self", results[item]},
                      {"dim", write_literal(Dims{0})},
                      {"dtype", write_literal(spec.dtype)}};
    define({node, 0, item}, add_call("aten::sum.dim_IntList", args, spec));
  }
}

/// PyTorch's runs forward only, so the rows of a reverse one are flipped on the way in and out.
void GraphWriter::write_scan(Node& node) {
  const bool is_reverse = literal_at(node, 4).as<bool>();
  const auto flipped = [&](const Port& port) {
    return add_call("aten::flip", {{"self", argument(port)}, {"dims", write_literal(Dims{0})}},
                    {spec_of(port).shape, spec_of(port).dtype});
  };
  const Array init = arguments(node.operands()[1]);
  Array xs;
  for (const Port& x : node.operands()[2].ports()) {
    xs.push_back(is_reverse ? flipped(x) : argument(x));
  }
  Dims written = written_positions(node);
  const Dims rows = rows_in_written_memory(node, written, is_reverse);
  Array operands = arguments(node.operands()[3]);
  const Array bodies = write_bodies(
      node, operands, [&](JsonGraph& body) { select_own_rows(body, init.size(), xs, rows); });
  if (!rows.empty()) {
    written = with_rows_as_operands(std::move(written), std::ssize(init), xs, operands);
    const SymInt length = spec_of(node.operands()[2].ports()[0]).shape[0];
    xs.push_back(add_call("aten::arange", {{"end", number(length)}}, {{length}, DType::int64}));
  }
  declare_writes(written, add_higher_order(
                              "scan", {bodies.at(0), list_of(init), list_of(xs), list_of(operands)},
                              new_results(node)));
  separate_carry(node, init.size());
  if (is_reverse) {
    for (const int64_t position : written_positions(node)) {
      if (const int64_t i = position - std::ssize(init);
          i >= 0 && i < std::ssize(node.operands()[2].ports())) {
        const Port& x = node.operands()[2].ports()[i];
        const Json back =
            add_call("aten::flip", {{"self", xs[i]}, {"dims", write_literal(Dims{0})}},
                     {spec_of(x).shape, spec_of(x).dtype});
        (void)add_call("aten::copy_", {{"self", argument(x)}, {"src", back}}, spec_of(x));
      }
    }
  }
  for (auto item = static_cast<uint32_t>(init.size()); is_reverse && item < result_count(node);
       ++item) {
    define({node, 0, item}, flipped({node, 0, item}));
  }
}

/// The format has no recomputation, so the body is inlined.
void GraphWriter::write_checkpoint(Node& node) {
  // A call that keeps its draws gives them last, for a backward pass that most graphs lack.
  const uint32_t count = result_count(node) - (literal_at(node, 3).as<bool>() ? 1 : 0);
  bool replays = !is_absent(node.operands()[2]);
  for (const Node* const user : node.users()) {
    detail::for_each_port(user->operands(), [&](const Port& port) {
      replays |=
          port.node == &node && count < result_count(node) && port.item.value_or(count) == count;
    });
  }
  if (replays) {
    throw IoError("it replays random draws, which a file cannot express; export it in eval mode");
  }
  write_inlined(node, Subgraph::of(literal_at(node, 0)), node.operands()[1].ports(), count);
}

/// The format has no rules either, so the function is inlined if it can do without its own.
void GraphWriter::write_custom_call(Node& node) {
  const std::optional<Subgraph> body =
      detail::body_without_rule(node, may_have_grad_ && !without_grad_);
  if (!body) {
    throw IoError(
        "{} has a hand-written rule, which a file cannot hold, and the loaded program would be "
        "differentiated or batched without it; define an operator for the call",
        node.operands()[1]);
  }
  write_inlined(node, *body, node.operands()[0].ports(), result_count(node));
}

/// PyTorch's graphs may write, so the copies and the call that writes to them stand in the graph.
void GraphWriter::write_on_copies(Node& node) {
  std::vector<Port> operands;
  detail::for_each_port(node.operands(), [&](const Port& port) { operands.push_back(port); });
  write_inlined(node, Subgraph::of(literal_at(node, 0)), operands, result_count(node));
}

void GraphWriter::write_inlined(Node& node, const Subgraph& body, std::span<const Port> operands,
                                uint32_t count) {
  GraphWriter inner(body.graph(), file_, json_graph_, modules_);
  inner.is_subgraph_ = true;
  inner.is_all_without_grad_ = without_grad_;
  inner.may_have_grad_ = may_have_grad_;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Port input = *body.graph().inputs().at(i);
    for (int64_t d = 0; d < spec_of(input).dim(); ++d) {
      if (const SymInt size = spec_of(input).shape[d]; is_symbol(size)) {
        inner.spelling_.alias(size, spelling_.text(spec_of(operands[i]).shape[d]));
      }
    }
    inner.define(input, argument(operands[i]));
  }
  pass_numbers(body, inner);
  inner.write_nodes();
  for (uint32_t item = 0; item < count; ++item) {
    define({node, 0, item}, inner.argument(body.graph().output().operands()[item]));
  }
}

}  // namespace strata::pt2
