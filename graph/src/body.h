#pragma once

#include <strata/core/detail/mutex.h>
#include <strata/graph/call_operands.h>
#include <strata/graph/detail/numbers.h>
#include <strata/graph/detail/ports.h>
#include <strata/graph/graph.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace strata::detail {

/// What the copies of one `CallOperands` share.
struct CallEdge {
  /// Whether `node` was made within the call.
  [[nodiscard]] bool encloses(const Node& node) const;
  [[nodiscard]] bool names(const Port& port) const;

  std::vector<Operand> operands;
  ModuleFrame call;
  CallOperands::Side side;
};

/// Where the argument for an input must lie.
struct InputPlace {
  Device device;
  /// `move_to` cannot tell whether an input of rank 0 stands for a number, and so stays on CPU.
  bool may_be_cpu_scalar = false;
  /// See `free_strides`.
  bool has_free_strides = false;
};

/// What the handles of one graph share. It owns the nodes, in a doubly linked list.
struct GraphBody {
  explicit GraphBody(ShapeEnv shape_env);
  GraphBody(const GraphBody&) = delete;
  GraphBody& operator=(const GraphBody&) = delete;
  ~GraphBody();

  [[nodiscard]] static GraphBody& of(const Node& node) { return *node.owner_; }

  /// Makes a node before `position`, and enters it among the users of its operands.
  Node& insert(Node& position, Node::Kind kind, std::string_view name,
               std::vector<Operand> operands);
  void remove(Node& node);
  void set_operands(Node& node, std::vector<Operand> operands);
  /// Replaces each port through which `source` is read, other than by `spared`, by `change(port)`.
  void redirect_uses(Node& source, const Node* spared, const std::function<Port(Port)>& change);

  /// "body_graph_0", then "body_graph_1", for an argument called "body".
  [[nodiscard]] std::string subgraph_name(std::string_view argument);

  void require_own(const Node& node) const;
  void require_own(std::span<const Operand> operands) const;

  // In call_operands.cpp.

  /// Those that name `node`.
  [[nodiscard]] std::vector<std::shared_ptr<CallEdge>> edges_at(const Node& node) const;
  void redirect_edges(const Node& source, const std::function<Port(const CallEdge&, Port)>& change);

  // In placement.cpp.

  [[nodiscard]] std::optional<InputPlace>& place_of(const Node& input);
  /// Throws GuardError for a tensor that is not where its input wants it.
  void check_places(Arguments args) const;

  // In inheritance.cpp.

  /// Counts a new node among the `newcomers`, and places it in a module if it has none.
  void welcome(Node& node);
  /// Call when a reader of `old`, which may be null, is about to read `heir` instead.
  void inherit(Node& heir, const Node* old, bool takes_all_uses);

  // In results.cpp.

  /// How the operands of a call differ from those that its results were recorded for.
  struct Change {
    bool is_layout_only = true;
    bool has_new_literal = false;
    /// What a call that reads by raw offsets used to read.
    std::optional<TensorSpec> addressed;
  };

  /// Call once `port`, which is one of `user`'s own, no longer gives what it did `before`.
  void note_operand(const Node& user, const Port& port, const TensorSpec* before);
  /// Throws GraphError for a result with another shape or dtype, unless it `overwrites` that.
  void check_results(bool overwrites);
  [[nodiscard]] static uint64_t revision_of_subgraphs(const Node& node);

  ShapeEnv env;
  Node* first = nullptr;
  Node* output = nullptr;
  std::vector<Node*> inputs;
  /// One for each input. Those of a body or of a graph built by hand have none, and take any
  /// device.
  std::vector<std::optional<InputPlace>> input_places;
  /// Every name given so far, with how often it was asked for.
  std::unordered_map<std::string, int> name_counts;

  /// Set once it has been given outputs. Until then it is being built, and after that edited.
  bool is_complete = false;
  /// See `is_plain_trace`.
  bool is_plain_trace = false;
  /// The inserted nodes that no older one reads yet, with the modules that `welcome` guessed.
  std::unordered_map<const Node*, std::optional<ModuleStack>> newcomers;
  /// For a node, the lists that name it or once did.
  std::unordered_map<const Node*, std::vector<std::weak_ptr<CallEdge>>> edges;

  /// The nodes whose results have yet to be checked.
  std::unordered_map<const Node*, Change> changes;
  /// Rises when the specs of the outputs change.
  std::atomic<uint64_t> output_revision{0};
  /// For each call that has subgraphs, the sum of their revisions when it was last checked.
  std::unordered_map<const Node*, uint64_t> subgraph_revisions;
  /// Several threads may verify one graph.
  Mutex changes_mutex;

  /// See `edit_count`.
  uint64_t edits = 0;
  /// Made by the first run, and dropped by each edit.
  std::shared_ptr<const Interpreter> interpreter;
  Mutex interpreter_mutex;
  std::shared_ptr<Executor> executor;

 private:
  static void link(Node& user, Node::Use use);
  static void unlink(Node& source, uint32_t place);

  [[nodiscard]] std::string unique_name(std::string_view wanted);
  [[nodiscard]] std::unordered_set<const Node*> newcomers_beside(const Node& node) const;
  void check_call(Node& node, const Change& change, bool overwrites);
};

/// `Graph::verify` but for the results of calls, which a pass need not be able to rely on.
void verify_structure(const Graph& graph);

/// Empty if they cannot be known.
[[nodiscard]] std::vector<ResultSpec> infer_results(const ShapeEnv& env, const Op& op,
                                                    std::span<const Operand> operands,
                                                    bool allows_unbacked = false);

/// Whether a call matters beyond its results and its declared writes.
[[nodiscard]] bool has_effects(const Node& node, const Op& op);

}  // namespace strata::detail
