#include "rewrite/terms.h"

#include <strata/graph/detail/numbers.h>
#include <strata/graph/detail/precision_note.h>
#include <strata/graph/subgraph.h>

#include <algorithm>

#include "training/mode_calls.h"

namespace strata::rewriting {
namespace {

size_t count_between(const std::vector<size_t>& positions, size_t first, size_t last) {
  return std::ranges::upper_bound(positions, last) - std::ranges::lower_bound(positions, first);
}

bool gives_view(const Op& op) { return op.has_tag(Tag::view) || op.has_tag(Tag::hides_view); }

bool has_order(const Node& node, const Op& op) {
  const auto has_effects = [](const Operand& operand) {
    const Value* const literal = operand.literal();
    if (literal == nullptr || literal->kind() != Value::Kind::callable) {
      return false;
    }
    const Subgraph* const body = Subgraph::find(*literal);
    return body == nullptr || body->has_effects();
  };
  return op.has_tag(Tag::random) || op.functional_form().value_or(op).has_tag(Tag::random) ||
         op.has_tag(Tag::effectful) || op.schema().results.empty() ||
         std::ranges::any_of(node.operands(), has_effects);
}

const Node* first_source(const Node& node) {
  return node.operands().empty() || node.operands()[0].ports().empty()
             ? nullptr
             : node.operands()[0].ports()[0].node;
}

}  // namespace

const Item* Term::passed_on() const {
  const bool is_light =
      gives_view(op) || op.name() == "aten::clone" || op.name() == "aten::_to_copy";
  return is_light && !operands[0].items.empty() ? operands[0].items[0] : nullptr;
}

bool Term::commutes() const {
  if (op.name() == "aten::add" && operands.size() == 3) {
    const std::optional<Value>& alpha = operands[2].literal;
    return alpha && alpha->is_number() && alpha->as<Scalar>().is(1);
  }
  return op.name() == "aten::mul" && operands.size() == 2;
}

Terms::Terms(const Graph& graph, const TermOptions& options)
    : env_(graph.shape_env()),
      places_(graph, options.device, options.inputs),
      expands_(options.expands) {
  for (Node* const node : graph.nodes()) {
    positions_.emplace(node, steps_.size());
    steps_.push_back({node});
    if (node->op()) {
      add_call(*node);
    } else {
      add_other(*node, options);
    }
  }
}

const Item* Terms::item_of(const Port& port) const {
  const auto found = by_port_.find(port);
  return found != by_port_.end() ? found->second : nullptr;
}

bool Terms::is_written(const Memory& memory, size_t first, size_t last) const {
  return count_between(memory.writes, first, last) > 0 ||
         (memory.is_outside && count_between(outside_writes_, first, last) > 0);
}

size_t Terms::ordered_between(size_t first, size_t last) const {
  return count_between(ordered_, first, last);
}

Item& Terms::add_item(const Port& port, Memory* shared) {
  Item& item = items_.emplace_back();
  if (const TensorSpec* const spec = port.spec()) {
    item.example = places_.example_of(*steps_.back().node, *spec);
  }
  item.memory = shared != nullptr ? shared : &memories_.emplace_back();
  by_port_[port] = &item;
  return item;
}

Item& Terms::item_at(const Port& port) {
  if (const auto found = by_port_.find(port); found != by_port_.end()) {
    return *found->second;
  }
  // A whole list, or a result that was never described, may lie anywhere.
  for (const Port& each : result_ports(*port.node)) {
    by_port_.at(each)->memory->is_outside = by_port_.at(each)->memory->is_exposed = true;
  }
  detail::for_each_port(port.node->operands(),
                        [&](const Port& each) { item_at(each).memory->is_outside = true; });
  Item& item = add_item(port, nullptr);
  item.memory->is_outside = true;
  return item;
}

void Terms::write(Memory& memory) {
  has_writes_ = true;
  memory.writes.push_back(steps_.size() - 1);
  if (memory.is_outside) {
    outside_writes_.push_back(steps_.size() - 1);
  }
}

void Terms::note_ordered() {
  if (ordered_.empty() || ordered_.back() != steps_.size() - 1) {
    ordered_.push_back(steps_.size() - 1);
  }
}

/// The operator of a call that does not write, or the functional form of one whose write shows only
/// in its result.
std::optional<Op> Terms::pure_form(const Node& node) {
  const Op& op = node.op().value();
  if (!op.schema().is_mutating()) {
    return op;
  }
  const std::optional<Op> pure = op.functional_form();
  if (!pure || op.record().written != 1 || op.has_tag(Tag::changes_metadata) ||
      pure->schema().arguments.size() != op.schema().arguments.size()) {
    return std::nullopt;
  }
  for (const Node* source = first_source(node);
       source != nullptr && source->op() && source->users().size() == 1 &&
       source->without_grad == node.without_grad;  // Else the tensor keeps its old history.

       source = first_source(*source)) {
    const Op& maker = *source->op();
    const auto known = is_fresh_.find(source);
    if (known != is_fresh_.end()
            ? known->second
            : !gives_view(maker) && !maker.schema().returns_views() &&
                  !maker.schema().is_mutating() && source->results().size() == 1) {
      is_fresh_[&node] = true;
      return pure;
    }
    if (!gives_view(maker) && !maker.schema().returns_views()) {
      break;
    }
  }
  return std::nullopt;
}

Term& Terms::make_term(const Node& node, const Op& op) {
  Node* const owner = steps_.back().node;
  Term& term = terms_.emplace_back(Term{.op = op,
                                        .node = owner,
                                        .position = steps_.size() - 1,
                                        .serial = terms_.size(),
                                        .without_grad = node.without_grad || owner->without_grad,
                                        .note = detail::precision_note(node),
                                        .is_ordered = has_order(node, op)});
  for (const Operand& operand : node.operands()) {
    TermOperand& own = term.operands.emplace_back();
    for (const Port& port : operand.ports()) {
      own.items.push_back(port.node != nullptr ? &item_at(port) : nullptr);
    }
    // An absent tensor and a number may each be written in two ways.
    if (operand.literal() != nullptr) {
      own.literal = *operand.literal();
    } else if (!operand.is_list() && own.items[0] == nullptr) {
      own = {Value(), {}};
    } else if (!operand.is_list() && own.items[0]->held.defined() &&
               own.items[0]->held.spec().is_number) {
      own = {Value(own.items[0]->held.item()), {}};
    }
  }
  return term;
}

/// `hidden_sources` has, for each result, the tensor that it may view although the schema is
/// silent.
Term& Terms::add_term(Node& node, const Op& op, const std::vector<Item*>& hidden_sources) {
  Term& term = make_term(node, op);
  const Schema& schema = op.schema();
  std::vector<Memory*> viewed(schema.results.size());
  for (size_t i = 0; i < schema.arguments.size(); ++i) {
    detail::for_each_port(node.operands().subspan(i, 1), [&](const Port& port) {
      Item& item = item_at(port);
      item.users.push_back(&term);
      item.memory->is_addressed |= i == 0 && op.has_tag(Tag::addresses_storage);
      if (i == 0 && adds_hook(op)) {
        item.is_hooked = item.memory->is_exposed = true;
      }
      if (schema.arguments[i].is_written()) {
        write(*item.memory);
      }
      for (size_t r = 0; r < viewed.size(); ++r) {
        if ((i != 0 || !gives_view(op)) && !may_alias(schema.results[r], schema.arguments[i])) {
          continue;
        }
        if (viewed[r] != nullptr && viewed[r] != item.memory) {  // It could be either.
          viewed[r]->is_outside = item.memory->is_outside = true;
        }
        viewed[r] = item.memory;
      }
    });
  }
  for (const Port& port : result_ports(node)) {
    const size_t index = term.results.size();
    const Item* const hidden = index < hidden_sources.size() ? hidden_sources[index] : nullptr;
    Item& item = add_item(port, hidden != nullptr ? hidden->memory : viewed[port.result]);
    item.source = {&term, index};
    term.results.push_back(&item);
  }
  if (term.is_ordered) {
    note_ordered();
  }
  steps_.back().terms.push_back(&term);
  return term;
}

void Terms::add_call(Node& node) {
  const std::optional<Op> pure = pure_form(node);
  const Op op = pure.value_or(*node.op());
  steps_.back().is_pure = pure && is_traceable(node) && node.defined_symbols().empty();
  if (!expands_ || !op.is_composite()) {
    add_term(node, op);
    return;
  }
  if (detail::is_mode_call(node) &&
      (op.has_tag(Tag::random) || detail::is_attention(op))) {  // It may draw in the other mode.
    note_ordered();
  }
  const Fragment* parts = nullptr;
  // A check of symbols may be the very reason that they are known to pass it.
  if (is_traceable(node) && node.defined_symbols().empty() &&
      (!node.results().empty() || detail::symbols_used_by(node).empty())) {
    std::vector<Example> examples;
    detail::for_each_port(node.operands(),
                          [&](const Port& port) { examples.push_back(*item_at(port).example); });
    try {
      parts = &expansions_.emplace_back(trace_call(env_, op, node.operands(), examples, {}));
      parts = may_view_unseen(op, examples, *parts) ? nullptr : parts;
    } catch (const Error& error) {
      log_message(LogLevel::info, "'{}' is matched only whole: {}", node.name(), error.what());
    }
  }
  if (parts == nullptr || !pure || is_idle_draw(node) || !add_parts(node, op, *parts)) {
    add_whole(node, op, parts);
  }
}

bool Terms::add_parts(Node& node, const Op& op, const Fragment& parts) {
  const std::vector<Port> ports = result_ports(node);
  const std::vector<Node*> inner = parts.graph.nodes();
  bool fits = parts.result_count() == ports.size() && std::ranges::all_of(inner, [&](Node* part) {
                return !part->op() || pure_form(*part);
              });
  for (size_t i = 0; fits && i < ports.size(); ++i) {
    fits = ports[i].spec() != nullptr && parts.result(i).node != nullptr;
  }
  if (!fits) {
    return false;
  }
  size_t next = 0;
  detail::for_each_port(node.operands(), [&](const Port& port) {
    by_port_[*parts.graph.inputs()[next++]] = &item_at(port);
  });
  for (Node* const part : inner) {
    if (part->op()) {
      add_term(*part, pure_form(*part).value());
    } else if (part->constant().defined()) {
      add_item(*part, nullptr).held = part->constant();
    }
  }
  Term& whole = make_term(node, op);
  for (size_t i = 0; i < ports.size(); ++i) {
    Item& item = item_at(parts.result(i));
    by_port_[ports[i]] = &item;
    if (!steps_.back().terms.empty()) {
      item.wholes.push_back({&whole, i});
    }
  }
  is_fresh_.try_emplace(&node, ports.size() == 1 && !parts.sources[0]);
  return true;
}

/// A composite's schema need not be honest. Without its `parts`, it may draw, give a view and
/// update running statistics.
void Terms::add_whole(Node& node, const Op& op, const Fragment* parts) {
  std::vector<Item*> given;
  detail::for_each_port(node.operands(),
                        [&](const Port& port) { given.push_back(&item_at(port)); });
  std::vector<Item*> sources(result_ports(node).size());
  for (size_t i = 0; i < sources.size() && !given.empty(); ++i) {
    if (parts == nullptr || i >= parts->result_count()) {
      sources[i] = given[0];
    } else if (parts->sources[i] && *parts->sources[i] < given.size()) {
      sources[i] = given[*parts->sources[i]];
    }
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (parts != nullptr ? parts->written[i] : op.schema().find_argument("running_mean") && i > 0) {
      write(*given[i]->memory);
      steps_.back().is_pure = false;
    }
  }
  const auto draws = [](const Node* part) { return part->op() && has_order(*part, *part->op()); };
  if (parts == nullptr || std::ranges::any_of(parts->graph.nodes(), draws)) {
    add_term(node, op, sources).is_ordered = true;
    note_ordered();
  } else {
    add_term(node, op, sources);
  }
  is_fresh_.try_emplace(&node, sources.size() == 1 && sources[0] == nullptr);
}

void Terms::add_other(Node& node, const TermOptions& options) {
  const bool is_module = node.kind() == Node::Kind::module_call;
  detail::for_each_port(node.operands(), [&](const Port& port) {
    Memory& memory = *item_at(port).memory;
    memory.is_exposed = true;
    memory.is_outside |= is_module;  // A result may be a view of it.
  });
  if (is_module) {
    note_ordered();
    if (!options.may_write || options.may_write(node)) {
      outside_writes_.push_back(steps_.size() - 1);
    }
  }
  for (const Port& port : result_ports(node)) {
    Item& item = add_item(port, nullptr);
    item.memory->is_outside = true;
    item.held =
        node.constant().defined() || !options.tensor_of ? node.constant() : options.tensor_of(node);
    item.input = node.kind() == Node::Kind::input ? std::optional(inputs_++) : std::nullopt;
  }
}

}  // namespace strata::rewriting
