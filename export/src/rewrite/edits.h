#pragma once

#include <strata/dispatch/detail/precision_scope.h>
#include <strata/export/program.h>

#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "rewrite/fragment.h"

// A rewrite first works out all of its edits, which may throw, and only then makes them.
namespace strata::rewriting {

/// A port among the operands of a node. It stays right when an earlier edit redirects that port.
struct Reading {
  [[nodiscard]] Port port() const { return node->operands()[operand].ports()[item]; }

  const Node* node = nullptr;
  size_t operand = 0;
  size_t item = 0;
};

/// Those of `node` that are not null.
[[nodiscard]] std::vector<Reading> readings_of(const Node& node);

/// Puts a fragment in the place of some calls.
struct Edit {
  Fragment fragment;
  /// One for each input of the fragment.
  std::vector<Reading> inputs = {};
  /// The old ports, each with the result of the fragment that takes over its readers.
  std::vector<std::pair<Port, size_t>> results = {};
  /// In order.
  std::vector<Node*> erased = {};
  /// The one of them before which the fragment goes.
  Node* position = nullptr;
  /// Calls that read a result too early, and so move behind the fragment.
  std::vector<Node*> moved = {};

  // What the new calls are listed with.
  ModuleStack modules = {};
  bool without_grad = false;
  detail::PrecisionNote note = detail::PrecisionNote::none;
};

/// Gives a higher-order call other functions.
struct BodyEdits {
  Node* node;
  /// Each with the position of its operand.
  std::vector<std::pair<size_t, Value>> functions = {};
  /// They go at the end of that list among the operands.
  std::vector<Tensor> captured = {};
  size_t captured_argument = 0;
};

struct GraphEdits {
  /// `renamed` is told of each port that takes over from another.
  void apply(const std::function<void(const Port&, const Port&)>& renamed = {});

  Graph graph;
  /// In the order of their positions.
  std::vector<Edit> edits = {};
  std::vector<BodyEdits> bodies = {};
  /// The inputs that stand for tensors which a fragment may have captured.
  std::unordered_map<const void*, Node*> holders = {};
};

/// The modules that an edit leaves unable to follow `train()` and `eval()`.
class ModeLosses {
 public:
  /// Call for a node that an edit removes or adds in the module at `path`.
  void note(const Node& node, std::string_view path);
  /// Whether the module at `path`, which is in `mode`, is one of them.
  [[nodiscard]] bool has(const std::string& path, const TrainingMode& mode) const;
  void apply(ExportedProgram& program) const;

 private:
  std::set<std::string> paths_;
  /// Those whose only such calls are attention without dropout.
  std::set<std::string> attention_paths_;
};

}  // namespace strata::rewriting
