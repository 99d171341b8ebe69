#pragma once

#include <strata/graph/detail/ports.h>

#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "ir/program.h"

// From a traced graph to a program.
namespace strata::planning {

/// A trace in an environment that may have had others.
struct TracedGraph {
  Graph graph;
  /// Each trace begins with the assertions of those.
  size_t foreign_assertions = 0;
};

/// What the lowerings of a graph and of its bodies share.
struct LoweredProgram {
  /// A buffer for a tensor that a run is given.
  View add_operand(const TensorSpec& spec);
  /// The buffer of a constant of one of the `graphs`.
  View captured(const Tensor& tensor);
  void share_storage(BufferId operand, const Tensor& tensor);

  ShapeEnv env;
  /// Whether operands may share memory with one that is written. Each such write is then boxed.
  bool is_entangled = false;
  /// Whether the graph was functionalized, so that its copies to operands stand for earlier writes.
  bool writes_back = false;

  Program program = {};
  /// Steps point into them.
  std::deque<Graph> graphs = {};
  /// The buffers of the arguments, whether tensors or not, and then those of `captures`.
  std::vector<BufferId> operands = {};
  std::vector<const Tensor*> captures = {};
  std::unordered_map<const void*, BufferId> by_capture = {};
  std::unordered_map<const void*, BufferId> by_storage = {};
  std::vector<BufferId> tangents = {};
  /// The symbols of the inputs' storage offsets.
  std::unordered_set<int64_t> offsets = {};
  /// Whether a call writes through a view that depends on data, and so to any shared buffer.
  bool has_wild_writes = false;
};

/// Where a graph that holds a backward pass too is cut in two.
struct JointCut {
  /// The calls of `empty` that stand for the gradients of the results. The first begins that pass.
  std::vector<const Node*> tangents;
  /// How many of the outputs are the results. The others are gradients.
  size_t results = SIZE_MAX;
  /// The captured tensors for which its last inputs stand.
  std::span<const Tensor* const> lifted = {};
};

/// Throws NotRepeatable for a graph that no program can stand for.
void lower_graph(LoweredProgram& lowered, const TracedGraph& traced, const JointCut& cut);

class LoopMemo;

/// Lowers one graph into one block.
class Lowering {
 public:
  Lowering(LoweredProgram& shared, Block& steps);
  Lowering(const Lowering&) = delete;
  Lowering& operator=(const Lowering&) = delete;
  ~Lowering();

  /// Has the tensor that `port` gives, and its views, lie at `view`.
  void place(const Port& port, const View& view);
  /// Lowers the nodes that have no place yet.
  void lower_nodes(const TracedGraph& traced, const JointCut& cut = {});
  void lower_return(std::span<const Operand> outputs);

  [[nodiscard]] View view_of(const Port& port) const;
  [[nodiscard]] std::vector<View> views_of(const Operand& operand) const;
  [[nodiscard]] bool is_dynamic(const Port& port) const;

  // In steps.cpp. Those that give a view have written to a new temporary.

  Step& emit(Step step);
  void emit_copy(const View& to, const View& from, std::string name = {});
  View emit_copy(const TensorSpec& spec, const View& from, std::string name = {});
  View emit_fill(const TensorSpec& spec, const Scalar& value, std::string name = {});
  /// `call` takes `reads`, which broadcast to `spec`. Nothing if it cannot be fused.
  std::optional<View> emit_map(const OpCall& call, std::vector<View> reads, const TensorSpec& spec,
                               std::string name);
  /// The same for a call that can, on tensors and then numbers.
  View emit_map(std::string_view op_name, std::vector<View> reads, const Values& numbers,
                const TensorSpec& spec, std::string name = {});

  LoweredProgram& lowered;
  Program& program;
  Block& block;

 private:
  /// A storage of the trace.
  struct Memory {
    BufferId buffer;
    /// What turns an offset in the storage into one in the buffer.
    SymInt shift;
    /// What first gave a tensor in it.
    Port maker;
    /// A write to all of it may go to a new buffer.
    bool is_local;
  };

  /// A tensor of the trace.
  struct Ref {
    size_t memory;
    TensorSpec spec;
    /// Tells handles apart: an in-place call gives the one that it was given.
    Port identity;
    bool is_detached = false;
    bool is_without_grad = false;
  };

  void lower_call(const Node& node, const Op& op);
  void define(const Port& port, const View& view, bool is_local = true);
  [[nodiscard]] TensorSpec spec_of(const Port& port) const;
  [[nodiscard]] std::vector<CallArgument> arguments_of(std::span<const Operand> operands,
                                                       std::vector<View>& reads) const;
  /// Empty if the compiled steps can make the call.
  [[nodiscard]] std::string obstacle_to(const Node& node, const Op& op) const;
  [[nodiscard]] bool lower_view(const Node& node, const Op& op);
  void lower_write(const Node& node, const Op& op);
  void pass_written_on(const Node& node, const Op& op);
  void lower_kernel_call(const Node& node, const Op& op);

  // In boundary.cpp, as is `lower_return`.

  Step& lower_boxed(const Node& node, const Op& op, std::string why);
  void expose(BufferId buffer);

  // In primitives.cpp. Each gives nothing, and emits nothing, unless it knows the call.

  std::optional<View> lower_primitive(const OpCall& call, const std::vector<View>& reads,
                                      const TensorSpec& spec, const std::string& name);

  // In control.cpp.

  /// Gives why the call of a higher-order operator must be boxed, or else nothing.
  [[nodiscard]] std::string lower_control(const Node& node, const Op& op);
  friend class ControlLowering;

  std::vector<Memory> memories_;
  detail::PortMap<Ref> refs_;
  std::vector<View> reshaped_;
  /// The loops of this block that nothing has been written since.
  std::unique_ptr<LoopMemo> loops_;
};

/// Calls `visit` with the port of each tensor that `node` gives.
template <class Visit>
void for_each_result(const Node& given, const Visit& visit) {
  Node& node = const_cast<Node&>(given);  // A port does not change its node.
  for (uint32_t r = 0; r < node.results().size(); ++r) {
    if (std::holds_alternative<TensorSpec>(node.results()[r])) {
      visit(Port(node, r));
    } else if (const auto* const list = std::get_if<std::vector<TensorSpec>>(&node.results()[r])) {
      for (uint32_t item = 0; item < list->size(); ++item) {
        visit(Port(node, r, item));
      }
    }
  }
}

/// `spec` with its expressions simplified, and with a guard that each symbolic size is at least 2.
[[nodiscard]] TensorSpec settled(TensorSpec spec);

/// "aten::_to_copy" gives "_to_copy".
[[nodiscard]] inline std::string step_name(const Op& op) {
  return std::string(op.schema().bare_name());
}

}  // namespace strata::planning
