#include "capture/module_recorder.h"

#include <strata/graph/detail/aliases.h>
#include <strata/kernels/views.h>
#include <strata/modes/trace.h>

#include <algorithm>
#include <ranges>

#include "paths.h"

namespace strata::detail {
namespace {

/// A sibling that `unflatten` added for another graph of a module. Its calls count as that
/// module's.
bool is_extra_graph(const nn::AnyModule& module, std::string_view path) {
  return last_name_of(path).find('@') != std::string_view::npos && module.children().empty() &&
         module.slots().empty();
}

/// The operands for `leaves`. A tensor that is there twice, or whose port is not `its_own`, is
/// first replaced by an alias, so that the graph tells each leaf from every other use of the
/// tensor.
template <class IsOwn>
std::vector<Operand> operands_for(Values& leaves, const IsOwn& is_own) {
  std::vector<Operand> operands;
  std::vector<Port> seen;
  for (Value& leaf : leaves) {
    if (!leaf.is_tensor()) {
      operands.emplace_back(leaf);
      continue;
    }
    const Port port = traced_port(leaf.as<Tensor>());
    if (!is_own(port) || std::ranges::count(seen, port) > 0) {
      leaf = alias(leaf.as<Tensor>());
    }
    operands.emplace_back(seen.emplace_back(traced_port(leaf.as<Tensor>())));
  }
  return operands;
}

}  // namespace

Storage traced_memory(const Tensor& tensor) {
  return tensor.keys().has(Key::functionalize) || current_mode(Key::functionalize) == nullptr
             ? tensor.storage()
             : alias(tensor).storage();
}

ModuleRecorder::ModuleRecorder(const nn::AnyModule& root, const std::vector<std::string>& preserved,
                               Graph graph, SizeWatch& watch)
    : graph_(std::move(graph)), watch_(watch) {
  entries_.push_back({.path = "", .type = root.type_name()});
  stack_.push_back({.path = "", .type = root.type_name()});
  for (const auto& [path, module] : root.descendants()) {
    if (is_extra_graph(*module, path)) {
      continue;
    }
    std::vector<size_t>& places = known_[module.get()].entries;
    places.push_back(entries_.size());
    entries_.push_back({.path = path, .type = module->type_name()});
    if (places.size() > 1) {
      entries_.back().same_as = entries_[places[0]].path;
    }
  }
  for (const std::string& path : preserved) {
    if (const auto found = known_.find(&root.child(path)); found != known_.end()) {
      found->second.is_preserved = true;
    }
  }
}

ModuleEntry* ModuleRecorder::entry_for(const nn::AnyModule& module) {
  const auto found = known_.find(&module);
  if (found == known_.end() || std::ranges::count(callers_, &module) > 0) {
    return nullptr;
  }
  // A shared module goes by the path that its nearest caller has to it. The root has one to all.
  for (const ModuleFrame& caller : std::views::reverse(stack_)) {
    for (const size_t place : found->second.entries) {
      if (is_beneath(entries_[place].path, caller.path)) {
        return &entries_[place];
      }
    }
  }
  return nullptr;
}

bool ModuleRecorder::wants_trees(const nn::AnyModule& module) const {
  const auto found = known_.find(&module);
  return found != known_.end() && found->second.is_preserved &&
         std::ranges::count(callers_, &module) == 0 && is_tracing_into(graph_);
}

void ModuleRecorder::enter(const nn::AnyModule& module) {
  const ModuleEntry* const entry = entry_for(module);
  if (entry == nullptr) {
    callers_.push_back(nullptr);
    return;
  }
  if (known_.at(&module).is_preserved && std::exchange(announced_, nullptr) != &module) {
    throw ExportError(
        "the signature of '{}' cannot be preserved: {}", entry->path,
        is_tracing_into(graph_)
            ? "it takes or returns something that is no tree, or writes to a reference"
            : "it is called inside a transform or a higher-order operator");
  }
  watch_.look("before it calls a module");
  stack_.push_back({entry->path, entry->type, calls_[entry->path]++});
  callers_.push_back(&module);
}

void ModuleRecorder::leave() noexcept {
  if (callers_.back() != nullptr) {
    watch_.look("after its last call");
    stack_.pop_back();
  }
  callers_.pop_back();
}

ValueTree ModuleRecorder::call(const nn::AnyModule& module, const ValueTree& inputs,
                               const TreeForward& forward) {
  ModuleEntry& entry = *entry_for(module);
  std::vector<CallSignature>& calls = entry.calls;
  Values args = inputs.leaves();
  const size_t index = calls.size();
  const ModuleFrame frame{entry.path, entry.type, std::ssize(calls)};
  calls.push_back({.inputs = inputs.without_leaves(),
                   .outputs = {},
                   .arguments = {operands_for(args, [](const Port&) { return true; }), frame,
                                 CallOperands::Side::arguments},
                   .results = {{Value()}, frame, CallOperands::Side::results}});

  std::vector<Watch> given;
  std::vector<std::pair<Tensor, TensorSpec>> geometries;
  for_each_tensor(args, [&](const Tensor& argument) {
    const Storage memory = traced_memory(argument);
    given.emplace_back(memory, memory.version());
    geometries.emplace_back(argument, argument.spec());
  });
  std::vector<std::pair<nn::Slot, Tensor>> buffers;
  for (const nn::Slot& slot : module.slots()) {
    if (slot.kind != nn::Slot::Kind::parameter) {
      buffers.emplace_back(slot, *slot.tensor);
    }
  }

  announced_ = &module;
  const EnteredModule entered(module);
  const ValueTree outputs = forward(inputs.with_leaves(args));
  Values results = outputs.leaves();
  calls[index].outputs = outputs.without_leaves();
  for (size_t i = 0; i < given.size(); ++i) {
    const auto& [memory, version] = given[i];
    has_written_argument_ = has_written_argument_ || memory.version() != version ||
                            !identical(geometries[i].first.spec(), geometries[i].second);
  }
  for_each_tensor(results, [&](const Tensor& result) {
    const auto argument = std::ranges::find(given, traced_memory(result), &Watch::first);
    if (argument != given.end()) {
      shared_memory_.push_back(*argument);
    }
  });
  // An in-place call passes its argument on, which the caller goes on using as well.
  const auto is_own = [&](const Port& port) {
    return std::ranges::count(maker_of(port).node->modules, stack_.back()) > 0;
  };
  calls[index].results = {operands_for(results, is_own), frame, CallOperands::Side::results};
  note_assignments(buffers, frame, calls[index]);
  return outputs.with_leaves(results);
}

void ModuleRecorder::note_assignments(const std::vector<std::pair<nn::Slot, Tensor>>& before,
                                      const ModuleFrame& frame, CallSignature& signature) {
  std::vector<Operand> values;
  for (const auto& [slot, old] : before) {
    Tensor& held = *slot.tensor;
    const auto is_held = [&](const Tensor& other) { return other.is_same(held); };
    if (held.defined() && !is_held(old) && std::ranges::none_of(noted_, is_held)) {
      // A port of its own tells the readers of the buffer from other readers of the value.
      held = noted_.emplace_back(alias(held));
      signature.assigned_paths.push_back(fmt::format("{}.{}", frame.path, slot.path));
      values.emplace_back(traced_port(held));
    }
  }
  signature.assigned = {std::move(values), frame, CallOperands::Side::results};
}

bool ModuleRecorder::shares_writes() const {
  return has_written_argument_ || std::ranges::any_of(shared_memory_, [](const Watch& watch) {
           return watch.first.version() != watch.second;
         });
}

}  // namespace strata::detail
