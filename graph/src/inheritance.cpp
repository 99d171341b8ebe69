#include <algorithm>

#include "body.h"

// What inserted nodes learn from the node whose place they take.
namespace strata::detail {
namespace {

/// The root's frame alone, if `node` has any.
ModuleStack root_of(const Node* node) {
  return node != nullptr && !node->modules.empty() ? ModuleStack{node->modules[0]} : ModuleStack();
}

}  // namespace

void GraphBody::welcome(Node& node) {
  if (!is_complete) {
    return;
  }
  if (node.modules.empty()) {
    const Node* next = node.next_;
    while (next->kind() == Node::Kind::input || next->kind() == Node::Kind::constant) {
      next = next->next_;
    }
    node.modules = next == output       ? root_of(node.previous_)
                   : next == node.next_ ? next->modules
                                        : root_of(next);
    newcomers.emplace(&node, node.modules);
  } else {
    newcomers.emplace(&node, std::nullopt);
  }
}

std::unordered_set<const Node*> GraphBody::newcomers_beside(const Node& node) const {
  std::unordered_set<const Node*> beside;
  for (const auto step : {&Node::previous_, &Node::next_}) {
    for (const Node* each = node.*step; each != nullptr; each = each->*step) {
      if (newcomers.contains(each)) {
        beside.insert(each);
      } else if (node.op() || each->op() || step == &Node::previous_) {
        break;  // But what follows the last input or constant stands beside all of them.
      }
    }
  }
  return beside;
}

void GraphBody::inherit(Node& heir, const Node* old, bool takes_all_uses) {
  // The heir, with the newcomers that it is computed from.
  std::vector<std::pair<Node*, std::optional<ModuleStack>>> made;
  const auto add = [&](Node* node) {
    if (auto entry = newcomers.extract(node)) {
      made.emplace_back(node, std::move(entry.mapped()));
    }
  };
  if (!newcomers.contains(&heir)) {
    return;
  }
  const auto beside = old != nullptr ? newcomers_beside(*old) : std::unordered_set<const Node*>();
  bool reads_old = false;
  add(&heir);
  // NOLINTNEXTLINE(modernize-loop-convert): `add` grows the list.
  for (size_t next = 0; next < made.size(); ++next) {
    for_each_port(made[next].first->operands(), [&](const Port& port) {
      reads_old = reads_old || port.node == old;
      add(port.node);
    });
  }
  // Calls that read the old value are added to it, and do not stand in for what made it.
  if (old == nullptr || (reads_old && !takes_all_uses)) {
    return;
  }
  for (const auto& [node, guessed_modules] : made) {
    if (beside.contains(node) && guessed_modules == node->modules) {
      node->modules = old->op() ? old->modules : root_of(node);
    }
    if (!reads_old && (node == &heir || beside.contains(node))) {
      node->without_grad = node->without_grad || old->without_grad;
    }
  }
  if (reads_old || !old->op() || !heir.op()) {
    return;
  }
  heir.metadata.insert(old->metadata.begin(), old->metadata.end());
  if (heir.results_.empty() && old->defined_symbols_.empty() &&
      std::ranges::equal(heir.op()->schema().results, old->op()->schema().results, {},
                         &Parameter::type, &Parameter::type)) {
    heir.results_ = old->results_;
  }
}

}  // namespace strata::detail
