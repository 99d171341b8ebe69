#include "unflatten/outline.h"

#include <algorithm>
#include <set>
#include <unordered_set>

namespace strata::detail {
namespace {

class Outliner {
 public:
  Outliner(const ExportedProgram& program, const ProgramIndex& index)
      : program_(program), index_(index) {}

  std::unique_ptr<ModuleCall> run() && {
    auto root = std::make_unique<ModuleCall>();
    open_ = {root.get()};
    for (size_t i = 0; i < program_.signature.inputs.size(); ++i) {
      Node& input = *program_.graph.inputs()[i];
      if (const InputSpec::Kind kind = program_.signature.inputs[i].kind;
          kind == InputSpec::Kind::user) {
        root->arguments.emplace_back(input);
        places_[&input] = {root.get(), places_.size()};
      } else if (kind == InputSpec::Kind::constant) {
        constants_.insert(&input);
      }
    }
    for (const Node* const node : program_.graph.nodes()) {
      if (node->kind() == Node::Kind::constant) {
        constants_.insert(node);
      } else if (node->kind() == Node::Kind::output) {
        move_to({});
        root->results.assign(node->operands().begin(), node->operands().end());
        provide(*root, node->operands());
      } else if (node->kind() != Node::Kind::input) {
        move_to(index_.calls_of(*node));
        provide(*open_.back(), node->operands());
        open_.back()->steps.emplace_back(node);
        places_[node] = {open_.back(), places_.size()};
      }
    }
    sort_results(*root);
    return root;
  }

 private:
  struct Place {
    ModuleCall* call;
    size_t position;
  };

  /// Closes and opens calls until `calls` are those under way.
  void move_to(const ModuleStack& calls) {
    size_t shared = 0;
    while (shared < calls.size() && shared + 1 < open_.size() &&
           open_[shared + 1]->frame == calls[shared]) {
      ++shared;
    }
    for (; open_.size() > shared + 1; open_.pop_back()) {
      if (ModuleCall& call = *open_.back(); call.signature != nullptr) {
        provide(call, call.signature->results);
      }
    }
    for (const ModuleFrame& frame : std::span(calls).subspan(shared)) {
      open(frame);
    }
  }

  void open(const ModuleFrame& frame) {
    ModuleCall& parent = *open_.back();
    auto call = std::make_unique<ModuleCall>(
        ModuleCall{.frame = frame, .signature = index_.signature_of(frame), .parent = &parent});
    if (const CallSignature* const signature = call->signature) {
      if (!opened_.insert(signature).second) {
        throw ExportError(
            "the nodes of one call of {:?} do not stand together, so its signature cannot be "
            "preserved",
            frame.path);
      }
      provide(parent, signature->arguments);
      call->arguments = signature->arguments;
      call->results = signature->results;
      for_each_port(call->arguments, [&](const Port& port) { at_hand_[call.get()].insert(port); });
    }
    open_.push_back(call.get());
    parent.steps.emplace_back(std::move(call));
  }

  void provide(ModuleCall& call, std::span<const Operand> operands) {
    for_each_port(operands, [&](const Port& port) { provide(call, port); });
  }

  /// Threads `port` from where it is made to `call`, through every call between the two.
  void provide(ModuleCall& call, const Port& port) {
    if (!at_hand_[&call].insert(port).second || constants_.contains(port.node) ||
        index_.way_to(*port.node, call.frame.path)) {
      return;
    }
    const auto place = places_.find(port.node);
    if (place == places_.end() && index_.state_input(*port.node) == nullptr) {
      throw ExportError("a call signature names {}, which is made only after the call", port);
    }
    ModuleCall* const maker = place != places_.end() ? place->second.call : nullptr;
    if (maker == &call) {
      return;
    }
    if (port.spec() == nullptr) {
      throw ExportError("{} passes between modules, but is not known to be a tensor", port);
    }
    ModuleCall* child = maker;
    while (child != nullptr && child->parent != &call) {
      child = child->parent;
    }
    if (child == nullptr) {
      call.arguments.emplace_back(port);
      provide(*call.parent, port);
    } else if (!has_port(child->results, port)) {
      child->results.emplace_back(port);
      provide(*child, port);
    }
  }

  void sort_results(ModuleCall& parent) const {
    for (auto& step : parent.steps) {
      if (const auto* const child = std::get_if<std::unique_ptr<ModuleCall>>(&step)) {
        ModuleCall& call = **child;
        const size_t fixed = call.signature != nullptr ? call.signature->results.size() : 0;
        std::ranges::sort(std::span(call.results).subspan(fixed), {}, [&](const Operand& result) {
          const Port& port = result.ports()[0];
          return std::tuple(places_.at(port.node).position, port.result, port.item);
        });
        sort_results(call);
      }
    }
  }

  const ExportedProgram& program_;
  const ProgramIndex& index_;
  /// From the root to the current call.
  std::vector<ModuleCall*> open_;
  std::set<const CallSignature*> opened_;
  std::unordered_set<const Node*> constants_;
  std::unordered_map<const Node*, Place> places_;
  std::unordered_map<const ModuleCall*, std::unordered_set<Port, PortHash>> at_hand_;
};

}  // namespace

std::unique_ptr<ModuleCall> outline(const ExportedProgram& program, const ProgramIndex& index) {
  return Outliner(program, index).run();
}

}  // namespace strata::detail
