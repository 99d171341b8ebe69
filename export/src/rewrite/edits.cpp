#include "rewrite/edits.h"

#include <strata/graph/detail/node_call.h>
#include <strata/graph/detail/precision_note.h>
#include <strata/graph/detail/splice.h>

#include <algorithm>
#include <ranges>

#include "training/mode_calls.h"

namespace strata::rewriting {
namespace {

using detail::PrecisionNote;

/// A note about a cast goes only to casts, and one that asks for a cast never to a view.
void pass_note(Node& node, PrecisionNote note) {
  const bool is_cast = node.op()->name() == "aten::_to_copy" || node.op()->name() == "aten::to";
  if (!is_cast && note == PrecisionNote::autocast_cast) {
    note = PrecisionNote::no_autocast;
  }
  const bool is_for_casts = note == PrecisionNote::named_dtype || note == PrecisionNote::no_copy;
  const bool may_view = node.op()->schema().returns_views() || node.op()->has_tag(Tag::hides_view);
  if (note != PrecisionNote::none && (is_cast || !is_for_casts) &&
      !(may_view && detail::is_part_of_composite(note))) {
    detail::set_precision_note(node, note);
  }
}

Node& holder_of(GraphEdits& all, const Tensor& tensor) {
  Node*& holder = all.holders[tensor.impl_or_null()];
  holder = holder != nullptr ? holder : &all.graph.add_constant(tensor);
  return *holder;
}

void install_bodies(GraphEdits& all, const BodyEdits& edits) {
  for (const auto& [operand, function] : edits.functions) {
    all.graph.set_operand(*edits.node, operand, function);
  }
  if (!edits.captured.empty()) {
    const std::span<const Port> old = edits.node->operands()[edits.captured_argument].ports();
    std::vector<Port> ports(old.begin(), old.end());
    for (const Tensor& tensor : edits.captured) {
      ports.emplace_back(holder_of(all, tensor));
    }
    all.graph.set_operand(*edits.node, edits.captured_argument, std::move(ports));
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
  auto metadata = edit.erased.back()->metadata;
  std::erase_if(metadata, [](const auto& entry) {  // These describe the very call that has them.
    return entry.first == detail::precision_note_key || entry.first == "layout" ||
           detail::is_bookkeeping(entry.first, entry.second);
  });
  for (Node* const node : edit.fragment.graph.nodes()) {
    if (node->kind() == Node::Kind::input) {
      given.emplace(*node, edit.inputs[given.size()].port());
    } else if (node->kind() == Node::Kind::constant) {
      twins.emplace(node, &holder_of(all, node->constant()));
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
  for (const BodyEdits& each : bodies) {
    install_bodies(*this, each);
  }
  const auto hand_over = [&](const Port& from, const Port& to) {
    if (renamed) {
      renamed(from, to);
    }
    if (detail::has_idle_cast(*from.node)) {
      detail::set_idle_cast(*to.node);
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
