#include <strata/graph/subgraph.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "capture/mode_watch.h"
#include "tensors.h"
#include "training/mode_calls.h"
#include "training/statistics.h"

namespace strata::detail {
namespace {

/// Walks two traces in step.
class ModeComparison {
 public:
  /// `modes` has that of each flipped module in the first trace, by path.
  explicit ModeComparison(std::map<std::string, TrainingMode, std::less<>>& modes)
      : modes_(modes) {}

  bool same(const Graph& first, const Graph& second) {
    return std::ranges::equal(first.nodes(), second.nodes(), [&](const Node* a, const Node* b) {
      twins_[a] = b;
      return same(*a, *b);
    });
  }

 private:
  bool same(const Node& a, const Node& b) {
    if (a.kind() != b.kind() || a.op() != b.op() || a.without_grad != b.without_grad ||
        a.operands().size() != b.operands().size() ||
        (a.constant().defined() && constant_key(a.constant()) != constant_key(b.constant()))) {
      return false;
    }
    const auto mode = is_mode_call(a) ? modes_.find(module_path(a, "")) : modes_.end();
    const bool is_flipped = mode != modes_.end();
    if (is_flipped &&
        (!is_mode_call(b) || !follow({&a, {}, nullptr}, {&b, {}, nullptr}, mode->second))) {
      return false;
    }
    for (size_t i = 0; i < a.operands().size(); ++i) {
      if ((!is_flipped || i != mode_argument(a.op().value())) &&
          !same(a.operands()[i], b.operands()[i])) {
        return false;
      }
    }
    return true;
  }

  bool same(const Operand& a, const Operand& b) {
    if (a.literal() == nullptr || b.literal() == nullptr) {
      return a.literal() == b.literal() &&
             std::ranges::equal(a.ports(), b.ports(), [&](const Port& x, const Port& y) {
               return twins_[x.node] == y.node && x.result == y.result && x.item == y.item;
             });
    }
    const Subgraph* const first = Subgraph::find(*a.literal());
    const Subgraph* const second = Subgraph::find(*b.literal());
    return to_string(*a.literal()) == to_string(*b.literal()) &&
           (first == nullptr || (second != nullptr && same(first->graph(), second->graph())));
  }

  /// Whether the two are one call in `mode` and in its opposite.
  static bool follow(const ModeCall& a, const ModeCall& b, TrainingMode& mode) {
    const ModeCall& training = mode.is_training ? a : b;
    if ((mode.is_training ? b : a).is_training()) {
      return false;
    }
    if (!is_attention(a.node->op().value())) {
      return training.is_training();
    }
    mode.attention_dropout = mode.attention_dropout.value_or(training.dropout_p());
    return mode.attention_dropout == training.dropout_p();
  }

  std::map<std::string, TrainingMode, std::less<>>& modes_;
  std::unordered_map<const Node*, const Node*> twins_;
};

/// With a graph of its own in which both modes look alike, and no tensors.
ExportedProgram comparable(const ExportedProgram& program) {
  ExportedProgram copy;
  copy.graph = program.graph.clone();
  copy.signature = program.signature;
  for (const ModuleEntry& entry : program.modules) {
    copy.modules.push_back({.path = entry.path, .mode = entry.mode});
  }
  update_statistics_in_place(copy);
  return copy;
}

bool have_same_edges(const ExportedProgram& a, const ExportedProgram& b) {
  const auto is_same_constant = [&](const auto& entry) {
    const auto other = b.constants.find(entry.first);
    return other != b.constants.end() &&
           (entry.second.shares_storage(other->second) ||
            constant_key(entry.second) == constant_key(other->second));
  };
  return a.signature.inputs == b.signature.inputs &&
         a.modules[0].calls[0].outputs.structure() == b.modules[0].calls[0].outputs.structure() &&
         std::ranges::all_of(a.constants, is_same_constant);
}

}  // namespace

void compare_modes(ExportedProgram& program, const ExportedProgram* other,
                   const nn::AnyModule& root, const ModuleSet& readers) {
  std::map<std::string, TrainingMode, std::less<>> modes;
  for (const ModuleEntry& entry : program.modules) {
    if (readers.contains(&root.child(entry.path))) {
      modes[entry.path] = {entry.mode.is_training, entry.mode.effect};
    }
  }
  if (modes.empty()) {
    return;
  }
  bool agree = other != nullptr && have_same_edges(program, *other);
  if (agree) {
    const ExportedProgram first = comparable(program);
    const ExportedProgram second = comparable(*other);
    agree = first.signature.outputs == second.signature.outputs &&
            ModeComparison(modes).same(first.graph, second.graph);
  }
  std::unordered_map<const nn::AnyModule*, double> attention_dropouts;
  for (const auto& [path, mode] : modes) {
    if (mode.attention_dropout) {
      attention_dropouts[&root.child(path)] = *mode.attention_dropout;
    }
  }
  for (ModuleEntry& entry : program.modules) {
    const auto dropout = attention_dropouts.find(&root.child(entry.path));
    if (!agree && modes.contains(entry.path)) {
      entry.mode.effect = TrainingMode::Effect::fixed;
    } else if (dropout != attention_dropouts.end()) {
      entry.mode.attention_dropout = dropout->second;
    }
  }
}

}  // namespace strata::detail
