#pragma once

#include <strata/export/export.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "capture/size_watch.h"

namespace strata::detail {

/// The storage of a tensor that is being traced. Unlike its own, this one is shared with its views
/// and counts its writes even under `functionalize`.
[[nodiscard]] Storage traced_memory(const Tensor& tensor);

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

  /// Whether a preserved module has written to an argument, or has returned a view of one whose
  /// memory was written later. A functional graph passes such a write on by rewiring its readers,
  /// which leaves nothing to do it when the module is called alone or replaced.
  [[nodiscard]] bool shares_writes() const;

 private:
  /// The storage of an argument, with its version when it was last seen.
  using Watch = std::pair<Storage, uint64_t>;

  struct Known {
    /// Its places among the entries.
    std::vector<size_t> entries;
    bool is_preserved = false;
  };

  /// The entry under which a call of `module` goes now, or null for one that is no part of the tree
  /// or is calling itself.
  [[nodiscard]] ModuleEntry* entry_for(const nn::AnyModule& module);

  /// Notes the buffers in `before` that hold another tensor now.
  void note_assignments(const std::vector<std::pair<nn::Slot, Tensor>>& before,
                        const ModuleFrame& frame, CallSignature& signature);

  Graph graph_;
  SizeWatch& watch_;
  std::vector<ModuleEntry> entries_;
  std::unordered_map<const nn::AnyModule*, Known> known_;
  std::unordered_map<std::string, int64_t> calls_;
  /// The module of each call that is under way, or null for one that has no frame.
  std::vector<const nn::AnyModule*> callers_;
  /// Set from when `call` has been given a call until it enters it.
  const nn::AnyModule* announced_ = nullptr;
  std::vector<Watch> shared_memory_;
  bool has_written_argument_ = false;
  /// What `note_assignments` has put in the slots.
  std::vector<Tensor> noted_;
  ModuleStack stack_;
  ModuleScope scope_{stack_};
};

}  // namespace strata::detail
