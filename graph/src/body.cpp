#include "body.h"

#include <strata/graph/detail/edit_count.h>

#include <algorithm>

namespace strata {
namespace {

void add_symbols(const Value& literal, std::vector<Scalar>& symbols) {
  (void)detail::map_numbers(literal, [&](const Scalar& number) {
    std::ranges::copy(symbols_of(number), std::back_inserter(symbols));
    return number;
  });
}

}  // namespace

const TensorSpec* Port::spec() const {
  if (node == nullptr || result >= node->results().size()) {
    return nullptr;
  }
  const ResultSpec& whole = node->results()[result];
  if (!item) {
    return std::get_if<TensorSpec>(&whole);
  }
  const auto* const list = std::get_if<std::vector<TensorSpec>>(&whole);
  return list != nullptr && *item < list->size() ? &(*list)[*item] : nullptr;
}

Operand::Operand(Port port) : contents_(port) {}
Operand::Operand(Node& node) : contents_(Port(node)) {}
Operand::Operand(std::vector<Port> ports) : contents_(std::move(ports)) {}

const Value* Operand::literal() const { return std::get_if<Value>(&contents_); }

bool Operand::is_list() const { return std::holds_alternative<std::vector<Port>>(contents_); }

std::span<Port> Operand::ports() {
  if (auto* const port = std::get_if<Port>(&contents_)) {
    return {port, 1};
  }
  auto* const list = std::get_if<std::vector<Port>>(&contents_);
  return list != nullptr ? *list : std::span<Port>();
}

std::span<const Port> Operand::ports() const {
  return const_cast<Operand&>(*this).ports();  // NOLINT(cppcoreguidelines-pro-type-const-cast)
}

std::span<const Operand> Node::operands() const { return operands_; }

std::span<Node* const> Node::users() const { return users_; }

std::span<const ResultSpec> Node::results() const { return results_; }

std::span<const Scalar> Node::defined_symbols() const { return defined_symbols_; }

namespace detail {

GraphBody::GraphBody(ShapeEnv shape_env) : env(std::move(shape_env)) {
  auto node = std::make_unique<Node>();
  node->kind_ = Node::Kind::output;
  node->owner_ = this;
  node->name_ = unique_name("return");
  first = output = node.release();
}

GraphBody::~GraphBody() {
  while (first != nullptr) {
    delete std::exchange(first, first->next_);
  }
}

std::string GraphBody::unique_name(std::string_view wanted) {
  std::string name(wanted);
  for (int& count = name_counts[name]; count++ > 0;) {
    name = fmt::format("{}_{}", wanted, count - 1);
    if (name_counts.emplace(name, 1).second) {
      break;
    }
  }
  return name;
}

std::string GraphBody::subgraph_name(std::string_view argument) {
  const std::string stem = fmt::format("{}_graph", argument);
  return unique_name(fmt::format("{}_{}", stem, name_counts[stem]++));
}

void GraphBody::require_own(const Node& node) const {
  if (node.owner_ != this) {
    throw GraphError("the node '{}' belongs to another graph", node.name());
  }
}

void GraphBody::require_own(std::span<const Operand> operands) const {
  for_each_port(operands, [&](const Port& port) { require_own(*port.node); });
  for (const Operand& operand : operands) {
    if (operand.literal() != nullptr && !operand.literal()->tensors().empty()) {
      throw GraphError(
          "a tensor cannot be an operand; pass the node that add_constant() gives for it");
    }
  }
}

Node& GraphBody::insert(Node& position, Node::Kind kind, std::string_view name,
                        std::vector<Operand> operands) {
  require_own(position);
  auto made = std::make_unique<Node>();
  made->kind_ = kind;
  made->owner_ = this;
  made->name_ = unique_name(name);
  set_operands(*made, std::move(operands));
  Node* const node = made.release();
  node->next_ = &position;
  node->previous_ = std::exchange(position.previous_, node);
  (node->previous_ != nullptr ? node->previous_->next_ : first) = node;
  if (!subgraphs_of(*node).empty()) {
    subgraph_revisions[node] = revision_of_subgraphs(*node);
  }
  return *node;
}

void GraphBody::remove(Node& node) {
  set_operands(node, {});
  newcomers.erase(&node);
  edges.erase(&node);
  changes.erase(&node);
  subgraph_revisions.erase(&node);
  node.next_->previous_ = node.previous_;
  (node.previous_ != nullptr ? node.previous_->next_ : first) = node.next_;
  delete &node;
}

void GraphBody::set_operands(Node& node, std::vector<Operand> operands) {
  require_own(node);
  require_own(operands);
  interpreter.reset();
  ++edits;
  uint32_t* place = node.places_.data();
  for_each_port(node.operands_, [&](const Port& port) { unlink(*port.node, *place++); });
  node.operands_ = std::move(operands);
  node.places_.clear();
  for_each_port(node.operands_, [&](const Port&) { node.places_.emplace_back(); });
  place = node.places_.data();
  for_each_port(node.operands_, [&](Port& port) { link(node, {&port, place++}); });
}

void GraphBody::redirect_uses(Node& source, const Node* spared,
                              const std::function<Port(Port)>& change) {
  interpreter.reset();
  ++edits;
  // From the back, since `unlink` fills its gap from there.
  for (auto place = static_cast<uint32_t>(source.users_.size()); place-- > 0;) {
    Node& user = *source.users_[place];
    const Node::Use use = source.uses_[place];
    if (const Port changed = change(*use.port); &user != spared && changed != *use.port) {
      const TensorSpec* const before = use.port->spec();
      unlink(source, place);
      *use.port = changed;
      link(user, use);
      note_operand(user, *use.port, before);
    }
  }
}

uint64_t edit_count(const Graph& graph) { return GraphBody::of(graph.output()).edits; }

void GraphBody::link(Node& user, Node::Use use) {
  Node& source = *use.port->node;
  *use.place = static_cast<uint32_t>(source.users_.size());
  source.users_.push_back(&user);
  source.uses_.push_back(use);
}

void GraphBody::unlink(Node& source, uint32_t place) {
  source.users_[place] = source.users_.back();
  source.uses_[place] = source.uses_.back();
  *source.uses_[place].place = place;
  source.users_.pop_back();
  source.uses_.pop_back();
}

std::vector<Scalar> symbols_used_by(const Node& node) {
  std::vector<Scalar> symbols;
  for (const Operand& operand : node.operands()) {
    if (const Value* const literal = operand.literal()) {
      add_symbols(*literal, symbols);
    }
  }
  return symbols;
}

std::vector<Scalar> symbols_given_by(const Node& input) {
  std::vector<Scalar> symbols;
  if (const TensorSpec* const spec = std::get_if<TensorSpec>(input.results().data())) {
    for (const Value& part : {Value(spec->shape), Value(spec->strides), Value(spec->offset)}) {
      add_symbols(part, symbols);
    }
  } else {
    add_symbols(std::get<Value>(input.results()[0]), symbols);
  }
  return symbols;
}

}  // namespace detail

}  // namespace strata
