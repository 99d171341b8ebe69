#pragma once

#include <strata/export/export.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "capture/size_watch.h"

namespace strata::detail {

/// Keeps the stack of modules while `root` is traced into `graph`, and writes the module call
/// graph.
class ModuleRecorder final : public ModuleObserver {
 public:
  ModuleRecorder(const nn::AnyModule& root, const std::vector<std::string>& preserved, Graph graph,
                 SizeWatch& watch);

  void enter(const nn::AnyModule& module) override;
  void leave() noexcept override;
  [[nodiscard]] bool wants_trees(const nn::AnyModule& module) const override;
  ValueTree call(const nn::AnyModule& module, const ValueTree& inputs,
                 const TreeForward& forward) override;

  /// The root's has no signature yet.
  [[nodiscard]] std::vector<ModuleEntry>& entries() { return entries_; }

 private:
  struct Known {
    /// Its places among the entries.
    std::vector<size_t> entries;
    bool is_preserved = false;
  };

  /// The entry under which a call of `module` goes now, or null for one that is no part of the tree
  /// or is calling itself.
  [[nodiscard]] ModuleEntry* entry_for(const nn::AnyModule& module);

  Graph graph_;
  SizeWatch& watch_;
  std::vector<ModuleEntry> entries_;
  std::unordered_map<const nn::AnyModule*, Known> known_;
  std::unordered_map<std::string, int64_t> calls_;
  /// The module of each call that is under way, or null for one that has no frame.
  std::vector<const nn::AnyModule*> callers_;
  /// Set from when `call` has been given a call until it enters it.
  const nn::AnyModule* announced_ = nullptr;
  ModuleStack stack_;
  ModuleScope scope_{stack_};
};

}  // namespace strata::detail
