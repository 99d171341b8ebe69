#include <strata/dispatch/detail/assumptions.h>
#include <strata/graph/detail/admission.h>
#include <strata/graph/detail/executor.h>
#include <strata/graph/detail/host.h>
#include <strata/graph/graph.h>

#include <algorithm>
#include <unordered_map>

#include "body.h"
#include "interpreter.h"

namespace strata {
namespace {

using detail::for_each_port;

/// "aten::_to_copy" gives "to_copy", and "aten::add_" gives "add".
std::string_view node_name_for(const Op& op) {
  const std::string_view name = op.schema().bare_name();
  const size_t first = name.find_first_not_of('_');
  return first == std::string_view::npos
             ? "call"
             : name.substr(first, name.find_last_not_of('_') + 1 - first);
}

void fill_defaults(const Op& op, std::vector<Operand>& operands) {
  const std::vector<Parameter>& arguments = op.schema().arguments;
  while (operands.size() < arguments.size() && arguments[operands.size()].default_value) {
    operands.emplace_back(*arguments[operands.size()].default_value);
  }
  if (operands.size() != arguments.size()) {
    throw GraphError("{} operands were given for {}", operands.size(), op.schema());
  }
}

/// Replaces each subgraph among `operands` by `change(subgraph, position)`.
template <class Change>
void change_subgraphs(std::vector<Operand>& operands, const Change& change) {
  for (size_t i = 0; i < operands.size(); ++i) {
    const Value* const literal = operands[i].literal();
    if (const Subgraph* const subgraph = literal != nullptr ? Subgraph::find(*literal) : nullptr) {
      operands[i] = change(*subgraph, i).share();
    }
  }
}

void name_subgraphs(detail::GraphBody& body, const Op& op, std::vector<Operand>& operands) {
  change_subgraphs(operands, [&](const Subgraph& subgraph, size_t index) {
    return subgraph.with_name(body.subgraph_name(op.schema().arguments[index].name));
  });
}

/// Whether a call on `a` gives the same shapes and dtypes as one on `b`, as far as ports tell.
bool have_same_types(std::span<const Operand> a, std::span<const Operand> b) {
  const auto is_alike = [](const Port& one, const Port& other) {
    return one.spec() == nullptr || other.spec() == nullptr ||
           (one.spec()->dtype == other.spec()->dtype &&
            identical(one.spec()->shape, other.spec()->shape));
  };
  return std::ranges::equal(a, b, [&](const Operand& one, const Operand& other) {
    return one.literal() != nullptr || other.literal() != nullptr ||
           std::ranges::equal(one.ports(), other.ports(), is_alike);
  });
}

/// Call once `user` has `now` in the place of its operand `old`.
void follow_up(detail::GraphBody& body, const Node& user, const Operand& old, const Operand& now) {
  const std::span<const Port> ports = now.ports();
  const bool is_paired = old.literal() == nullptr && old.ports().size() == ports.size();
  for (size_t i = 0; i < ports.size(); ++i) {
    const Port before = is_paired ? old.ports()[i] : Port();
    if (ports[i].node != nullptr) {
      body.inherit(*ports[i].node, before.node != ports[i].node ? before.node : nullptr, false);
    }
    if (before != ports[i]) {
      body.note_operand(user, ports[i], before.spec());
    }
  }
  if (!is_paired || ports.empty()) {
    detail::GraphBody::Change& change = body.changes[&user];
    change.is_layout_only = false;
    change.has_new_literal = change.has_new_literal || now.literal() != nullptr;
  }
}

/// What stands for `from` once `to` has taken its place. A module whose signature is preserved must
/// still make its own result, or replacing that module would leave the result's readers as they
/// are.
Port made_within_calls(Graph& graph, const Port& from, const Port& to) {
  const auto edges = detail::GraphBody::of(*from.node).edges_at(*from.node);
  const auto loses_result = [&](const auto& edge) {
    return edge->side == CallOperands::Side::results && edge->names(from) &&
           edge->encloses(*from.node) && !edge->encloses(*to.node);
  };
  if (to.spec() == nullptr || std::ranges::none_of(edges, loses_result)) {
    return to;
  }
  const std::vector<Node*> order = graph.nodes();
  if (std::ranges::find(order, to.node) > std::ranges::find(order, from.node)) {
    return to;
  }
  Node& alias = graph.insert_call(*from.node, get_op("aten::alias"), {to});
  detail::GraphBody::of(alias).inherit(alias, nullptr, true);
  return alias;
}

}  // namespace

Graph::Graph(ShapeEnv env) : body_(std::make_shared<detail::GraphBody>(std::move(env))) {}

Graph Graph::clone() const {
  verify();
  Graph copy(body_->env);
  copy.body_->is_plain_trace = body_->is_plain_trace;
  std::unordered_map<const Node*, Node*> twins;
  for (const Node* const node : nodes()) {
    std::vector<Operand> operands = node->operands_;
    for_each_port(operands, [&](Port& port) { port.node = twins.at(port.node); });
    change_subgraphs(operands, [](const Subgraph& subgraph, size_t /*position*/) {
      return subgraph.with_graph(subgraph.graph().clone());
    });
    if (node == body_->output) {
      copy.set_outputs(std::move(operands));
      copy.output().metadata = node->metadata;
    } else {
      twins.emplace(node, &copy.insert_copy(copy.output(), *node, std::move(operands)));
    }
  }
  return copy;
}

const ShapeEnv& Graph::shape_env() const { return body_->env; }
const std::vector<Node*>& Graph::inputs() const { return body_->inputs; }
Node& Graph::output() const { return *body_->output; }

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> all;
  for (Node* node = body_->first; node != nullptr; node = node->next_) {
    all.push_back(node);
  }
  return all;
}

std::vector<Node*> Graph::calls_of(std::string_view op_name) const {
  std::vector<Node*> calls = nodes();
  std::erase_if(calls, [&](const Node* node) {
    return !node->op() || (node->op()->name() != op_name && node->op()->full_name() != op_name);
  });
  return calls;
}

std::shared_ptr<const detail::Interpreter> Graph::interpreter() const {
  const std::scoped_lock lock(body_->interpreter_mutex);
  if (!body_->interpreter) {
    verify();
    if (body_->executor) {
      body_->executor->start_over(*this);
    }
    body_->interpreter = std::make_shared<detail::Interpreter>(*this);
  }
  if (detail::Assumptions* const compiled = detail::Assumptions::current()) {
    compiled->add(body_->interpreter.get(),
                  [unedited = std::weak_ptr(body_->interpreter)] { return !unedited.expired(); });
  }
  return body_->interpreter;
}

void Graph::set_executor(std::shared_ptr<detail::Executor> executor) {
  body_->executor = std::move(executor);
  body_->interpreter.reset();
}

const detail::Executor* Graph::executor() const { return body_->executor.get(); }

Values Graph::call(Arguments args) const {
  body_->check_places(args);
  const auto interpret = [plain = interpreter()](Arguments given) { return plain->call(given); };
  return body_->executor ? body_->executor->run(*this, args, std::ref(interpret)) : interpret(args);
}

Values Graph::run(Values args, Bindings& bindings, detail::GraphHost* host) const {
  if (args.size() != inputs().size()) {
    throw GuardError("the graph has {} inputs, but was given {}", inputs().size(), args.size());
  }
  body_->check_places(args);
  const auto plain = interpreter();
  const auto conduct = [&](Values given, Bindings& sizes) {
    const auto interpret = [&](Values same) { return plain->run(std::move(same), sizes, host); };
    return host != nullptr ? host->conduct(std::move(given), std::ref(interpret))
                           : interpret(std::move(given));
  };
  if (!body_->executor || (host != nullptr && !host->is_repeatable())) {
    return conduct(std::move(args), bindings);
  }
  const auto rebound = [&](Arguments given) {
    Bindings own(shape_env());  // The executor may give it fakes of other sizes.
    for (size_t i = 0; i < given.size(); ++i) {
      detail::bind_input(*inputs()[i], given[i], own);
    }
    return conduct(Values(given), own);
  };
  return body_->executor->run(*this, args, std::ref(rebound));
}

Node& Graph::add_input(ResultSpec example, std::string_view name) {
  Node& position = inputs().empty() ? *body_->first : *inputs().back()->next_;
  Node& node = body_->insert(position, Node::Kind::input, name, {});
  node.results_.push_back(std::move(example));
  body_->inputs.push_back(&node);
  body_->input_places.emplace_back();
  return node;
}

Node& Graph::add_constant(Tensor tensor) {
  TensorSpec spec = tensor.spec();
  if (tensor.impl().is_symbolic) {  // Its symbols are those of an enclosing trace.
    spec.shape = Shape(tensor.sizes());
    spec.strides = Shape(tensor.strides());
    spec.offset = example_of(spec.offset).value_or(0).to_sym_int();
  }
  Node& position = inputs().empty() ? *body_->first : *inputs().back()->next_;
  Node& node = body_->insert(position, Node::Kind::constant, "constant", {});
  node.results_.emplace_back(std::move(spec));
  std::construct_at(&node.constant_, std::move(tensor));  // A trace takes assignments for stores.
  return node;
}

Node& Graph::insert_call(Node& position, const Op& op, std::vector<Operand> operands) {
  body_->require_own(operands);
  fill_defaults(op, operands);
  std::vector<ResultSpec> results = detail::infer_results(body_->env, op, operands);
  Node& node = insert_call(position, op, std::move(operands), std::move(results));
  body_->changes.erase(&node);
  return node;
}

Node& Graph::place_call(Node& position, const Op& op, std::vector<Operand> operands,
                        std::vector<ResultSpec> results, std::vector<Scalar> defined_symbols) {
  fill_defaults(op, operands);
  name_subgraphs(*body_, op, operands);
  Node& node = body_->insert(position, Node::Kind::call, node_name_for(op), std::move(operands));
  node.op_ = op;
  node.results_ = std::move(results);
  node.defined_symbols_ = std::move(defined_symbols);
  body_->welcome(node);
  return node;
}

Node& Graph::insert_call(Node& position, const Op& op, std::vector<Operand> operands,
                         std::vector<ResultSpec> results, std::vector<Scalar> defined_symbols) {
  Node& node =
      place_call(position, op, std::move(operands), std::move(results), std::move(defined_symbols));
  body_->changes[&node].is_layout_only = false;
  return node;
}

Node& Graph::record_call(const Op& op, std::vector<Operand> operands,
                         std::vector<ResultSpec> results, std::vector<Scalar> defined_symbols) {
  Node& node =
      place_call(output(), op, std::move(operands), std::move(results), std::move(defined_symbols));
  body_->changes.erase(&node);
  body_->newcomers.erase(&node);
  return node;
}

Node& Graph::insert_assertion(Node& position, const Assertion& assertion) {
  Node& node = body_->insert(position, Node::Kind::assertion, "check",
                             {assertion.condition, assertion.message});
  body_->welcome(node);
  return node;
}

Node& Graph::insert_attribute(Node& position, std::string path, TensorSpec example) {
  Node& node = body_->insert(position, Node::Kind::attribute, path, {});
  node.target_ = std::move(path);
  node.results_.emplace_back(std::move(example));
  return node;
}

Node& Graph::insert_module_call(Node& position, std::string path, std::vector<Operand> operands,
                                std::vector<ResultSpec> results,
                                std::vector<Scalar> defined_symbols) {
  Node& node = body_->insert(position, Node::Kind::module_call, path, std::move(operands));
  node.target_ = std::move(path);
  node.results_ = std::move(results);
  node.defined_symbols_ = std::move(defined_symbols);
  return node;
}

Node& Graph::insert_copy(Node& position, const Node& original, std::vector<Operand> operands) {
  if (original.kind_ == Node::Kind::output) {
    throw GraphError("a graph has one output node; use set_outputs()");
  }
  if (operands.size() != original.operands_.size()) {
    throw GraphError("{} operands were given for a copy of '{}', which has {}", operands.size(),
                     original.name_, original.operands_.size());
  }
  if (original.op_) {
    name_subgraphs(*body_, *original.op_, operands);
  }
  Node& node = original.kind_ == Node::Kind::input
                   ? add_input(original.results_[0], original.name_)
                   : body_->insert(position, original.kind_, original.name_, std::move(operands));
  if (original.kind_ == Node::Kind::input) {
    body_->input_places.back() = detail::GraphBody::of(original).place_of(original);
  }
  node.op_ = original.op_;
  node.target_ = original.target_;
  node.results_ = original.results_;
  node.defined_symbols_ = original.defined_symbols_;
  std::construct_at(&node.constant_, original.constant_);
  node.modules = original.modules;
  node.without_grad = original.without_grad;
  node.depends_on_aliasing = original.depends_on_aliasing;
  node.aliased_input = original.aliased_input;
  node.metadata = original.metadata;
  if (node.op_ && (body_->is_complete || !have_same_types(original.operands_, node.operands_))) {
    body_->changes[&node].is_layout_only = false;
  }
  if (node.op_ || node.kind_ == Node::Kind::assertion) {
    body_->welcome(node);
  }
  return node;
}

void Graph::set_operand(Node& node, size_t index, Operand operand) {
  if (index >= node.operands_.size()) {
    throw GraphError("the node '{}' has {} operands, so none at index {}", node.name(),
                     node.operands_.size(), index);
  }
  std::vector<Operand> operands = node.operands_;
  const Operand old = std::exchange(operands[index], std::move(operand));
  body_->set_operands(node, std::move(operands));
  follow_up(*body_, node, old, node.operands_[index]);
  if (!subgraphs_of(node).empty()) {
    body_->subgraph_revisions.try_emplace(&node, 0);
  }
}

void Graph::set_outputs(std::vector<Operand> outputs) {
  const std::vector<Operand> old = output().operands_;
  body_->set_operands(output(), std::move(outputs));
  if (std::exchange(body_->is_complete, true)) {
    const std::span<const Operand> now = output().operands();
    for (size_t i = 0; i < now.size(); ++i) {
      follow_up(*body_, output(), old.size() == now.size() ? old[i] : Operand(Value()), now[i]);
    }
  }
}

void Graph::replace_uses(Port from, Port to) {
  if (from.node == nullptr || to.node == nullptr) {
    throw GraphError("replace_uses needs two ports that are not null");
  }
  body_->require_own(*from.node);
  body_->require_own(*to.node);
  body_->inherit(*to.node, from.node != to.node ? from.node : nullptr, true);
  const Node* const spared = to.node;
  to = made_within_calls(*this, from, to);
  body_->redirect_uses(*from.node, spared, [&](Port port) { return port == from ? to : port; });
  body_->redirect_edges(*from.node, [&](const detail::CallEdge& edge, Port port) {
    // A call's arguments are made outside it, and its results inside.
    const bool fits = edge.encloses(*to.node) == (edge.side == CallOperands::Side::results);
    return port == from && fits ? to : port;
  });
}

void Graph::replace(Node& old, Node& replacement) {
  body_->require_own(old);
  body_->require_own(replacement);
  if (&old == &replacement || old.kind() == Node::Kind::input ||
      std::ranges::find(old.users(), &replacement) != old.users().end()) {
    throw GraphError("'{}' cannot be erased in favour of '{}'; use replace_uses()", old.name(),
                     replacement.name());
  }
  body_->inherit(replacement, &old, true);
  if (!old.defined_symbols_.empty()) {  // The symbols are found through the old description.
    replacement.results_ = old.results_;
    replacement.defined_symbols_ = old.defined_symbols_;
    body_->changes[&replacement].is_layout_only = false;
  }
  detail::PortMap<Port> heirs;
  const auto heir_of = [&](Port port) {
    const auto known = heirs.find(port);
    return known != heirs.end() ? known->second
                                : heirs[port] = made_within_calls(
                                      *this, port, {replacement, port.result, port.item});
  };
  body_->redirect_uses(old, nullptr, heir_of);
  body_->redirect_edges(old, [&](const detail::CallEdge&, Port port) { return heir_of(port); });
  erase(old);
}

void Graph::erase(Node& node) {
  body_->require_own(node);
  if (node.kind() == Node::Kind::input || node.kind() == Node::Kind::output) {
    throw GraphError("'{}' cannot be erased: it is part of the graph's signature", node.name());
  }
  if (!node.users().empty()) {
    throw GraphError("'{}' cannot be erased: '{}' still uses it", node.name(),
                     node.users()[0]->name());
  }
  if (const auto edges = body_->edges_at(node); !edges.empty()) {
    throw GraphError("'{}' cannot be erased: the call signature of {:?} names it; use replace()",
                     node.name(), edges[0]->call.path);
  }
  body_->remove(node);
}

}  // namespace strata
