#pragma once

#include <strata/dispatch/detail/own_mode.h>
#include <strata/export/export.h>
#include <strata/graph/detail/precision_note.h>

#include <set>
#include <string>
#include <unordered_set>
#include <vector>

namespace strata::detail {

using ModuleSet = std::unordered_set<const nn::AnyModule*>;

/// Keeps in an exported graph what `train`, `to` and `Autocast` will need of it: the mode calls of
/// modules that ask for their mode, and the casts that do nothing in the present dtypes.
class ModeWatch final : public OwnMode {
 public:
  struct Options {
    bool functional = true;
    bool keeps_layers = true;
    /// Whether to keep a dropout that is off. The trace then takes its result for a new tensor,
    /// although it is its argument.
    bool keeps_idle_dropout = true;
    /// These are told the opposite of their mode.
    ModuleSet flipped = {};
  };

  ModeWatch(const nn::AnyModule& root, Graph graph, Options options);

  /// See `ModuleObserver::mode_of`.
  [[nodiscard]] bool mode_of(const nn::AnyModule& module, bool is_training, bool is_for_argument);

  Values handle(const Op& op, Arguments args) override;

  /// The tracer asks this of each composite that it could keep whole.
  [[nodiscard]] bool keeps(const Op& op);

  /// Whether the module wrote to the argument or the result of an idle dropout that was kept, which
  /// makes the trace wrong.
  [[nodiscard]] bool hid_alias() const { return hid_alias_; }

  /// The modules that could do anything with their mode, since they called `is_training()`.
  [[nodiscard]] const ModuleSet& readers() const { return readers_; }

  /// Fills in the modes of a program's modules, taking it that the readers pass theirs on as
  /// arguments.
  void record(ExportedProgram& program) const;

 private:
  [[nodiscard]] bool has_asked(const std::string& path) const;
  [[nodiscard]] Values call_whole(const Op& op, Arguments args);
  [[nodiscard]] Values call_following(const Op& op, Arguments args, const std::string& path);
  [[nodiscard]] Values call_dropout(const Op& op, Arguments args);
  [[nodiscard]] Values call_batch_norm(Arguments args);
  void watch_writes(const Op& op, Arguments args);
  void watch_bodies(Arguments args, const std::string& path);

  const nn::AnyModule& root_;
  Graph graph_;
  Options options_;
  PrecisionNoteScope no_note_{PrecisionNote::none};

  ModuleSet readers_;
  ModuleSet passers_;
  /// The paths of the modules with a mode call that the graph has only the parts of.
  std::set<std::string> expanded_;
  /// Those with one that was kept in a subgraph, which an operator may since have traced again.
  std::set<std::string> kept_in_bodies_;
  /// The memory of the arguments and results of idle dropouts.
  std::vector<Storage> secretly_shared_;
  bool hid_alias_ = false;
  /// Set from when a call is to be kept until the tracer has asked.
  const Op* wanted_ = nullptr;
};

/// Holds `program` against `other`, which is a trace of the same call with the modes of the
/// `readers` flipped, or null if that failed. Unless the two differ just in the mode arguments of
/// those modules, their modes are fixed.
void compare_modes(ExportedProgram& program, const ExportedProgram* other,
                   const nn::AnyModule& root, const ModuleSet& readers);

}  // namespace strata::detail
