#include "rewrite/edits.h"

#include <strata/graph/detail/body_holder.h>
#include <strata/graph/detail/precision_note.h>
#include <strata/graph/detail/splice.h>

#include <algorithm>
#include <ranges>

#include "training/mode_calls.h"

namespace strata::rewriting {
namespace {

using detail::PrecisionNote;

/// A note about a cast goes only to casts.
void pass_note(Node& node, PrecisionNote note) {
  const bool is_cast = node.op()->name() == "aten::_to_copy" || node.op()->name() == "aten::to";
  if (!is_cast && note == PrecisionNote::autocast_cast) {
    note = PrecisionNote::no_autocast;
  }
  const bool is_for_casts = note == PrecisionNote::named_dtype || note == PrecisionNote::no_copy;
  if (note != PrecisionNote::none && (is_cast || !is_for_casts)) {
    detail::set_precision_note(node, note);
  }
}

/// Gives the port for each result of the fragment.
std::vector<Port> insert_fragment(GraphEdits& all, const Edit& edit) {
  detail::PortMap<Port> given;
  std::unordered_map<const Node*, Node*> twins;
  const auto twin_of = [&](const Port& port) {
    return given.contains(port) ? given.at(port)
                                : Port(*twins.at(port.node), port.result, port.item);
  };
  // These two describe the very call that has them.
  auto metadata = edit.erased.back()->metadata;
  metadata.erase("precision");
  metadata.erase("layout");
  for (Node* const node : edit.fragment.graph.nodes()) {
    if (node->kind() == Node::Kind::input) {
      given.emplace(*node, edit.inputs[given.size()].port());
    } else if (node->kind() == Node::Kind::constant) {
      Node*& holder = all.holders[node->constant().impl_or_null()];
      holder = holder != nullptr ? holder : &all.graph.add_constant(node->constant());
      twins.emplace(node, holder);
    } else if (node->kind() != Node::Kind::output) {
      Node& twin = detail::insert_settled(all.graph, *edit.position, *node,
                                          detail::map_ports(node->operands(), twin_of));
      twin.modules = edit.modules;
      twin.without_grad = twin.without_grad || (edit.without_grad && twin.op());
      if (twin.op()) {
        twin.metadata.insert(metadata.begin(), metadata.end());
        pass_note(twin, edit.note);
      }
      twins.emplace(node, &twin);
    }
  }
  std::vector<Port> results(edit.fragment.result_count());
  for (size_t i = 0; i < results.size(); ++i) {
    const Port result = edit.fragment.result(i);
    results[i] = result.node != nullptr ? twin_of(result) : result;
  }
  return results;
}

}  // namespace

std::vector<Reading> readings_of(const Node& node) {
  std::vector<Reading> readings;
  for (size_t operand = 0; operand < node.operands().size(); ++operand) {
    const std::span<const Port> ports = node.operands()[operand].ports();
    for (size_t item = 0; item < ports.size(); ++item) {
      if (ports[item].node != nullptr) {
        readings.push_back({&node, operand, item});
      }
    }
  }
  return readings;
}

void GraphEdits::apply(const std::function<void(const Port&, const Port&)>& renamed) {
  for (Body& body : bodies) {
    graph.set_operand(*body.node, body.operand, std::move(body.value));
  }
  const auto hand_over = [&](const Port& from, const Port& to) {
    if (renamed) {
      renamed(from, to);
    }
    detail::hand_over(graph, from, to);
  };
  std::unordered_set<const Node*> doomed;
  for (const Edit& edit : edits) {
    const std::vector<Port> results = insert_fragment(*this, edit);
    for (const auto& [port, index] : edit.results) {
      hand_over(port, results[index]);
    }
    for (Node* const node : edit.moved) {
      Node& twin = detail::insert_settled(graph, *edit.position, *node,
                                          {node->operands().begin(), node->operands().end()});
      for (const Port& port : result_ports(*node)) {
        hand_over(port, {twin, port.result, port.item});
      }
    }
    doomed.insert(edit.erased.begin(), edit.erased.end());
    doomed.insert(edit.moved.begin(), edit.moved.end());
  }
  if (doomed.empty()) {
    return;
  }
  const detail::PreservedCalls preserved(graph);
  const std::vector<Node*> nodes = graph.nodes();
  std::unordered_set<const Node*> abandoned;
  for (Node* const node : std::views::reverse(nodes)) {
    const bool only_gives =
        node->kind() == Node::Kind::constant || node->kind() == Node::Kind::attribute;
    if (doomed.contains(node) || (only_gives && abandoned.contains(node) && node->users().empty() &&
                                  !preserved.ports.contains(*node))) {
      detail::for_each_port(node->operands(),
                            [&](const Port& port) { abandoned.insert(port.node); });
      graph.erase(*node);
    }
  }
}

void rewrite_bodies(GraphEdits& edits, const std::function<bool(Graph&, const Node&)>& rewrite) {
  for (Node* const node : edits.graph.nodes()) {
    for (size_t i = 0; i < node->operands().size(); ++i) {
      const Value* const literal = node->operands()[i].literal();
      if (literal == nullptr || literal->kind() != Value::Kind::callable) {
        continue;
      }
      bool has_changed = false;
      Value edited = detail::edit_body(*literal, [&](const Subgraph& body) {
        Graph copy = body.graph().clone();
        has_changed = rewrite(copy, *node) || has_changed;
        return body.with_graph(std::move(copy));
      });
      if (has_changed) {
        edits.bodies.push_back({node, i, std::move(edited)});
      }
    }
  }
}

void ModeLosses::note(const Node& node, std::string_view path) {
  if (detail::is_mode_call(node)) {
    const bool may_be_alike = detail::is_attention(node.op().value()) &&
                              detail::ModeCall{&node, {}, nullptr}.dropout_p() == 0;
    (may_be_alike ? attention_paths_ : paths_).emplace(path);
  }
}

bool ModeLosses::has(const std::string& path, const TrainingMode& mode) const {
  return mode.effect == TrainingMode::Effect::arguments &&
         (paths_.contains(path) ||
          (attention_paths_.contains(path) && mode.attention_dropout != 0));
}

void ModeLosses::apply(ExportedProgram& program) const {
  for (ModuleEntry& entry : program.modules) {
    if (has(entry.path, entry.mode)) {
      entry.mode.effect = TrainingMode::Effect::fixed;
    }
  }
}

}  // namespace strata::rewriting
