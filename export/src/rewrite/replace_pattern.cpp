#include <strata/dispatch/key_scope.h>
#include <strata/export/rewrite.h>
#include <strata/graph/detail/splice.h>
#include <strata/nn/detail/hooked_call.h>

#include <algorithm>
#include <unordered_set>

#include "rewrite/search.h"

// What each kind of target adds to a search.
namespace strata::detail {
namespace {

using rewriting::GraphEdits;
using rewriting::Search;

/// Finds out which calls of modules may write to their arguments or to state, as any hook may.
class ModuleWrites {
 public:
  bool may_write(const GraphModule& caller, const Node& call) {
    try {
      return may_write(caller.child(call.target()));
    } catch (const nn::ModuleError&) {
      return true;
    }
  }

 private:
  bool may_write(const nn::AnyModule& module) {
    if (const auto found = known_.find(&module); found != known_.end()) {
      return found->second;
    }
    const auto* const own = dynamic_cast<const GraphModule*>(&module);
    const nn::AnyModule* const owner = own != nullptr ? own->body().owner.get() : nullptr;
    const bool writes =
        own == nullptr || has_hooks(module) || std::ranges::any_of(own->graphs(), has_write) ||
        (owner != nullptr && may_write(*owner)) ||
        std::ranges::any_of(module.children(),
                            [&](const auto& child) { return may_write(*child.second); });
    return known_[&module] = writes;
  }

  static bool has_write(const Graph& graph) {
    return std::ranges::any_of(graph.nodes(), [](const Node* node) {
      return node->op() && (node->op()->schema().is_mutating() ||
                            node->op()->schema().find_argument("running_mean"));
    });
  }

  std::unordered_map<const nn::AnyModule*, bool> known_;
};

Device device_of(const nn::AnyModule& module) {
  const std::vector<nn::Slot> slots = module.slots();
  return slots.empty() ? Device() : slots[0].tensor->device();
}

/// Null if it went with a module that has been replaced.
Tensor attribute_of(const GraphModule& module, const Node& node) {
  try {
    return node.kind() == Node::Kind::attribute ? module.state(node.target()) : Tensor();
  } catch (const nn::ModuleError&) {
    return {};
  }
}

void fix_mode(GraphModule& module, const rewriting::ModeLosses& losses) {
  ModuleMode& mode = module.body().mode;
  if (std::ranges::any_of(
          mode.paths, [&](const std::string& path) { return losses.has(path, mode.current); })) {
    mode.current.effect = TrainingMode::Effect::fixed;
    mode.obstacle =
        "replace_pattern() has changed a call that depends on its mode. Choose the mode first";
  }
}

}  // namespace

size_t replace_matches(Graph& graph, const PatternRule& rule, const PatternOptions& options) {
  const CleanStateScope unseen;
  Search search(rule, options);
  search.run(graph, {.tracks_modes = is_plain_trace(graph)}).apply();
  return search.matches();
}

size_t replace_matches(ExportedProgram& program, const PatternRule& rule,
                       const PatternOptions& options) {
  const CleanStateScope unseen;
  program.verify();
  std::unordered_map<const Node*, Tensor> tensors;
  Device device;
  for (size_t i = 0; i < program.signature.inputs.size(); ++i) {
    if (const InputSpec& input = program.signature.inputs[i]; input.kind != InputSpec::Kind::user) {
      const Tensor& tensor = tensors[program.graph.inputs()[i]] = program.tensor_for(input);
      device = device.is_cpu() ? tensor.device() : device;
    }
  }
  const auto tensor_of = [&](const Node& node) {
    return tensors.contains(&node) ? tensors.at(&node) : Tensor();
  };
  Search search(rule, options);
  search
      .run(program.graph, {.terms = {.device = device, .tensor_of = tensor_of},
                           .is_converted = program.converted_to.has_value()})
      .apply();
  search.mode_losses().apply(program);
  return search.matches();
}

size_t replace_matches(GraphModule& module, const PatternRule& rule,
                       const PatternOptions& options) {
  const CleanStateScope unseen;
  const nn::AnyModule::Named descendants = module.descendants();
  std::vector<nn::AnyModule*> modules{&module};
  for (const auto& [path, each] : descendants) {
    modules.push_back(each.get());
  }
  const rewriting::TermOptions shared{.device = device_of(module)};
  ModuleWrites writes;
  Search search(rule, options);
  std::vector<std::pair<const Routine*, GraphEdits>> all;
  std::unordered_set<const Routine*> seen;
  std::vector<GraphModule*> owners;
  for (nn::AnyModule* const each : modules) {
    auto* const own = dynamic_cast<GraphModule*>(each);
    if (own == nullptr) {
      continue;
    }
    GraphModule& owner = *owners.emplace_back(own->body().owner ? own->body().owner.get() : own);
    rewriting::Surroundings around{shared, *owner.body().mode.paths.begin()};
    around.is_converted = owner.body().conversion.has_value();
    around.terms.tensor_of = [&](const Node& node) { return attribute_of(owner, node); };
    around.terms.may_write = [&](const Node& call) { return writes.may_write(owner, call); };
    for (const std::shared_ptr<const Routine>& routine : own->body().routines) {
      if (seen.insert(routine.get()).second) {
        around.other_calls = *routine->other_calls;
        all.emplace_back(routine.get(), search.run(routine->graph, around));
      }
    }
  }
  for (auto& [routine, edits] : all) {
    edits.apply([calls = routine->other_calls](const Port& from, const Port& to) {
      for (SpecsByPort& specs : *calls) {
        if (const auto found = specs.find(to_string(from)); found != specs.end()) {
          specs.try_emplace(to_string(to), TensorSpec(found->second));
        }
      }
    });
  }
  for (GraphModule* const owner : owners) {
    fix_mode(*owner, search.mode_losses());
  }
  return search.matches();
}

}  // namespace strata::detail
