#include <strata/higher_order/detail/writing_form.h>

#include <algorithm>

#include "graph_reader.h"

// The nodes that hold subgraphs. Strata's operators take and give tensors alone, so a number that
// is carried or returned travels in a tensor of rank 0, and any other is one of the `Subgraph`'s.
namespace strata::pt2 {

std::vector<Operand> joined(std::vector<Operand> first, const std::vector<Operand>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<Port> tensors_among(const std::vector<Operand>& operands) {
  std::vector<Port> ports;
  for (const Operand& operand : operands) {
    if (operand.literal() == nullptr) {
      ports.push_back(port_in(operand));
    }
  }
  return ports;
}

namespace {

const Json& subgraph_at(const Json& node, size_t position, size_t operand_count) {
  const Json& graph = argument_at(node, position)["as_graph"]["graph"];
  if (graph["inputs"].items().size() != operand_count) {
    throw IoError("its subgraph has {} inputs, but is given {}", graph["inputs"].items().size(),
                  operand_count);
  }
  return graph;
}

bool is_none(const Json& argument) { return argument.find("as_none") != nullptr; }

size_t body_result_count(const Operand& subgraph) {
  return Subgraph::of(*subgraph.literal()).graph().output().operands().size();
}

/// The kernels index a subgraph's results without looking, since a captured one has the right
/// number.
Operand with_results(Operand subgraph, size_t count, std::string_view what) {
  if (body_result_count(subgraph) != count) {
    throw IoError("its {} has {} results, but must have {}", what, body_result_count(subgraph),
                  count);
  }
  return subgraph;
}

/// Gives `op`, or else its writing form, for which it completes `operands`. The bodies say what is
/// written, since the node of a `cond` does not.
Op with_declared_writes(const Op& op, std::vector<Operand>& operands) {
  std::vector<const Subgraph*> bodies;
  std::vector<Port> listed;
  for (const Operand& operand : operands) {
    if (operand.is_list()) {
      std::ranges::copy(operand.ports(), std::back_inserter(listed));
    } else if (const Subgraph* const body =
                   operand.literal() != nullptr ? Subgraph::find(*operand.literal()) : nullptr) {
      bodies.push_back(body);
    }
  }
  const Dims positions = detail::written_operands(bodies);
  if (positions.empty()) {
    return op;
  }
  for (const Parameter& omitted : std::span(op.schema().arguments).subspan(operands.size())) {
    operands.emplace_back(omitted.default_value.value());
  }
  std::vector<Port> written(positions.size());
  std::ranges::transform(positions, written.begin(), [&](int64_t at) { return listed.at(at); });
  operands.emplace_back(std::move(written));
  operands.emplace_back(positions);
  return detail::writing_form_of(op);
}

}  // namespace

/// A subgraph that is being read. It has symbols of its own, so it assumes nothing of its caller.
class GraphReader::Body {
 public:
  Body(GraphReader& caller, const Json& graph)
      : caller_(caller),
        json_(graph),
        reader_(graph, caller.modules_, [this](std::string_view name) { return outside(name); }) {
    reader_.scope_.autocasts = caller.scope_.autocasts;
    reader_.is_shared_ = caller.is_shared_;
  }

  static Operand read(GraphReader& caller, const Json& node, size_t position,
                      const std::vector<Operand>& operands) {
    Body body(caller, subgraph_at(node, position, operands.size()));
    body.add_inputs(operands);
    body.reader_.read_nodes();
    body.reader_.check_copied_views();
    body.set_outputs();
    body.reader_.graph_.verify();
    return Subgraph(body.reader_.graph_, body.numbers_).share();
  }

 private:
  [[nodiscard]] const ShapeEnv& env() const { return reader_.symbols_.env(); }

  [[nodiscard]] SymInt new_symbol(std::optional<int64_t> example, SymRange range) const {
    return example >= range.min ? env().new_symbol(example.value_or(0), range)
                                : env().new_unbacked_int("the enclosing program", range);
  }

  /// The symbol that stands for a number of the caller's.
  Scalar import(const Scalar& outer) {
    if (!outer.is_symbolic()) {
      return outer;
    }
    const auto [known, is_new] = imports_.try_emplace(outer.word());
    if (is_new) {
      const std::optional<Scalar> example = outer.is_integer() ? example_of(outer) : std::nullopt;
      known->second = example ? new_symbol(example->to<int64_t>(), SymRange::all())
                              : env().new_unbacked_number("the enclosing program", outer.kind());
      reader_.graph_.add_input(Value(known->second), fmt::format("number{}", numbers_.size()));
      numbers_.push_back(outer);
    }
    return known->second;
  }

  std::optional<Scalar> outside(std::string_view name) {
    const auto outer = has_tensors_ ? caller_.symbols_.named(name) : std::nullopt;
    return outer ? std::optional(import(*outer)) : std::nullopt;
  }

  TensorSpec tensor_input(const Json& meta) {
    Symbols& symbols = reader_.symbols_;
    TensorSpec spec = symbols.spec(meta, [&](const Json& size) {
      symbols.remember(
          text_of(size),
          symbols.named(expression_name(text_of(size))).value_or(new_symbol(hint_of(size), {})));
      return symbols.find(size).value_or(0);
    });
    // PyTorch's bodies take their operands as they lie.
    if (!meta.flag("strata_fixed_strides")) {
      std::ranges::generate(spec.strides, [&] { return new_symbol(1, SymRange::all()); });
    }
    spec.offset = new_symbol(0, SymRange::all());
    return spec;
  }

  void add_inputs(const std::vector<Operand>& operands) {
    const Array& inputs = json_["inputs"].items();
    std::vector<Port> ports(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (operands[i].literal() == nullptr) {
        const bool is_tensor = inputs[i].find("as_tensor") != nullptr;
        ports[i] = reader_.graph_.add_input(
            is_tensor ? tensor_input(reader_.meta_of(inputs[i]))
                      : TensorSpec({}, {}, port_in(operands[i]).spec()->dtype,
                                   new_symbol(0, SymRange::all())),
            fmt::format("arg{}", reader_.graph_.inputs().size()));
      }
    }
    has_tensors_ = true;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::string* const name = name_in(inputs[i]);
      const Value* const literal = operands[i].literal();
      if (name == nullptr) {
        continue;
      }
      if (literal != nullptr) {
        const Json& meta = reader_.meta_of(inputs[i]);
        const Scalar number = import(number_in(operands[i]));
        if (meta.find("as_expr") != nullptr) {
          reader_.symbols_.remember(text_of(meta), number);
        }
        reader_.define(*name, number);
      } else if (inputs[i].find("as_tensor") != nullptr) {
        reader_.define(*name, ports[i]);
      } else {
        reader_.define_item(inputs[i], ports[i]);
      }
    }
  }

  /// Whether `port` is sure to be dense, in memory that nothing else has.
  static bool is_fresh(const Port& port) {
    const std::optional<Op>& op = port.node->op();
    return op && !op->is_composite() && !op->has_tag(Tag::hides_view) &&
           !op->schema().results[port.result].alias && !op->has_tag(Tag::adopts_constant) &&
           op->name() != "aten::empty_strided";
  }

  void set_outputs() {
    reader_.modules_ = reader_.scope_.modules;
    reader_.without_grad_ = false;
    std::vector<Port> ports;
    for (const Json& output : json_["outputs"].items()) {
      if (is_none(output)) {
        continue;
      }
      Port port = reader_.as_tensor(reader_.operand(output));
      if (!json_.flag("strata_owns_results") &&
          (!is_fresh(port) || std::ranges::count(ports, port) > 0)) {
        port = reader_.add_call(get_op("aten::clone"), {port},
                                {TensorSpec(port.spec()->shape, port.spec()->dtype)});
      }
      ports.push_back(port);
    }
    reader_.graph_.set_outputs({ports.begin(), ports.end()});
  }

  GraphReader& caller_;
  const Json& json_;
  GraphReader reader_;
  /// Numbers come last among the inputs, so none is imported before this.
  bool has_tensors_ = false;
  std::vector<Scalar> numbers_;
  std::map<int64_t, Scalar> imports_;
};

GraphReader::Read GraphReader::higher_order_reader_for(const std::string& name) {
  static const std::map<std::string_view, Read> readers{
      {"higher_order::associative_scan", &GraphReader::read_associative_scan},
      {"higher_order::custom_root", &GraphReader::read_custom_root},
      {"higher_order::cond", &GraphReader::read_cond},
      {"higher_order::flex_attention", &GraphReader::read_flex_attention},
      {"higher_order::invoke_subgraph", &GraphReader::read_shared_region},
      {"higher_order::map_impl", &GraphReader::read_map},
      {"higher_order::scan", &GraphReader::read_scan},
      {"higher_order::while_loop", &GraphReader::read_while_loop},
      {"higher_order::with_effects", &GraphReader::read_with_effects},
      {"higher_order::wrap_with_autocast", &GraphReader::read_autocast_region},
      {"higher_order::wrap_with_set_grad_enabled", &GraphReader::read_grad_region},
  };
  const auto found = readers.find(name);
  return found != readers.end() ? found->second : nullptr;
}

Operand GraphReader::read_body(const Json& node, size_t position,
                               const std::vector<Operand>& operands) {
  return Body::read(*this, node, position, operands);
}

std::vector<Operand> GraphReader::carried(const Json& list) {
  std::vector<Operand> operands = items_of(list);
  for (Operand& operand : operands) {
    operand = as_tensor(operand);
  }
  return operands;
}

void GraphReader::read_cond(const Json& node) {
  const Port pred = as_tensor(operand(argument_at(node, 0)));
  const std::vector<Operand> operands = items_of(argument_at(node, 3));
  const Operand on_true = Body::read(*this, node, 1, operands);
  add_higher_order("higher_order::cond", node,
                   {pred, on_true,
                    with_results(Body::read(*this, node, 2, operands), body_result_count(on_true),
                                 "second branch"),
                    tensors_among(operands)});
}

void GraphReader::read_map(const Json& node) {
  const std::vector<Operand> xs = carried(argument_at(node, 1));
  const std::vector<Operand> shared = items_of(argument_at(node, 2));
  const std::string& batch_size = metadata_of(node, "strata_batch_size");
  add_higher_order(
      "higher_order::map", node,
      {Body::read(*this, node, 0, joined(xs, shared)), tensors_among(xs), tensors_among(shared),
       batch_size.empty() ? Value() : Value(Json::parse(batch_size).integer())});
}

void GraphReader::read_scan(const Json& node) {
  if (!metadata_of(node, "strata_associative").empty()) {
    read_running_total(node);
    return;
  }
  const std::vector<Operand> init = carried(argument_at(node, 1));
  const std::vector<Operand> xs = carried(argument_at(node, 2));
  const std::vector<Operand> shared = items_of(argument_at(node, 3));
  add_higher_order("higher_order::scan", node,
                   {Body::read(*this, node, 0, joined(joined(init, xs), shared)),
                    tensors_among(init), tensors_among(xs), tensors_among(shared)});
}

void GraphReader::read_while_loop(const Json& node) {
  const std::vector<Operand> carry = carried(argument_at(node, 2));
  const std::vector<Operand> shared = items_of(argument_at(node, 3));
  const std::vector<Operand> all = joined(carry, shared);
  add_higher_order("higher_order::while_loop", node,
                   {with_results(Body::read(*this, node, 0, all), 1, "test"),
                    with_results(Body::read(*this, node, 1, all), carry.size(), "body"),
                    tensors_among(carry), tensors_among(shared)});
}

void GraphReader::add_higher_order(std::string_view name, const Json& node,
                                   std::vector<Operand> operands) {
  Array outputs;
  for (const Json& output : node["outputs"].items()) {
    if (const Json* const list = output.find("as_tensors")) {
      std::ranges::transform(list->items(), std::back_inserter(outputs),
                             [](const Json& item) { return tagged("as_tensor", item); });
    } else if (!is_none(output)) {
      outputs.push_back(output);
    }
  }
  std::vector<TensorSpec> specs;
  std::vector<Scalar> defined;
  for (const Json& output : outputs) {
    TensorSpec spec({},
                    dtype_for(number_kind(output.choice().first).value_or(Scalar::Kind::integer)));
    if (output.find("as_tensor") != nullptr) {
      spec = symbols_.result_spec(meta_of(output), name, defined);
    }
    specs.emplace_back(spec.shape, spec.dtype);
  }
  const Op op = with_declared_writes(get_op(name), operands);
  Node& call = add_call(op, std::move(operands), {specs}, std::move(defined));
  if (const size_t count = subgraphs_of(call).back()->graph().output().operands().size();
      count != outputs.size()) {
    throw IoError("it has {} results, but its subgraph has {}", outputs.size(), count);
  }
  for (uint32_t i = 0; i < outputs.size(); ++i) {
    if (const Json* const tensor = outputs[i].find("as_tensor")) {
      define((*tensor)["name"].string(), Port(call, 0, i));
    } else if (name_in(outputs[i]) != nullptr) {
      define_item(outputs[i], Port(call, 0, i));
    }
  }
}

void GraphReader::read_grad_region(const Json& node) {
  const bool is_enabled = argument_at(node, 0)["as_bool"].boolean();
  read_inline(node, 1, {nullptr, modules_, !is_enabled, scope_.autocasts});
}

/// The subgraph stands at `position`, and its operands follow it.
void GraphReader::read_inline(const Json& node, size_t position, Scope inner) {
  (void)argument_at(node, position);
  inner.graph = &subgraph_at(node, position, node["inputs"].items().size() - position - 1);
  for (const Json& input : (*inner.graph)["inputs"].items()) {
    Operand value = operand(argument_at(node, ++position));
    if (const std::string* const name = name_in(input)) {
      inner.values.emplace(*name, std::move(value));
    }
  }
  std::swap(scope_, inner);
  read_nodes();
  std::vector<Operand> results;
  for (const Json& output : (*scope_.graph)["outputs"].items()) {
    results.push_back(operand(output));
  }
  scope_ = std::move(inner);

  const Array& outputs = node["outputs"].items();
  for (size_t i = 0; i < std::min(outputs.size(), results.size()); ++i) {
    if (const std::string* const name = name_in(outputs[i])) {
      define(*name, results[i]);
    }
  }
}

}  // namespace strata::pt2
