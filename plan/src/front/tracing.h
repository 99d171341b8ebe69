#pragma once

#include <strata/core/detail/content_stamp.h>
#include <strata/graph/detail/host.h>

#include <deque>
#include <unordered_map>

#include "front/signature.h"
#include "lower/lowering.h"

// From a function to the graphs that a plan is made of.
namespace strata::planning {

/// What the tape holds for a tensor among a function's results.
enum class History : uint8_t {
  none,
  live,
  /// The function has run backward from it already.
  spent,
};

/// What a trace has shown of a function. It is filled in also if the trace fails.
struct FunctionTrace {
  /// Throws NotRepeatable or an Error. `graph` has its inputs.
  void record(detail::PlannedCall& call, std::span<const size_t> originals);

  Graph graph;
  std::shared_ptr<const void> skeleton = {};
  /// One for each tensor among the results.
  std::vector<History> histories = {};
  /// The constants of the graph, but for numbers.
  std::vector<const Tensor*> captures = {};

  // It stands for the function only while these hold, and these tensors stay as they are.
  std::vector<std::function<bool()>> conditions = {};
  std::deque<std::pair<Tensor, detail::ContentStamp>> read_on_host = {};

  bool has_backward_pass = false;
  /// Whether it failed for an assignment to a variable, which may only have filled a cache.
  bool has_stores = false;
  /// Whether the function has put a tensor of the trace where nothing could take it back from.
  bool has_leftovers = false;
};

/// Runs a graph with other tensors for its captures.
class Substitution final : public detail::GraphHost {
 public:
  /// `operands` are the arguments, and then a tensor for each capture.
  [[nodiscard]] static Values run(const FunctionTrace& trace, Arguments operands);

  [[nodiscard]] Tensor constant(const Node& node) override;

 private:
  std::unordered_map<const Tensor*, Tensor> tensors_;
};

/// A function together with its backward pass. The inputs are the arguments, and then the captures.
struct JointTrace {
  /// `wanted` has a flag for each of the `outputs`, or is empty for all. Throws as `record` does.
  JointTrace(const FunctionTrace& trace, Arguments args, std::vector<bool> wanted);

  TracedGraph traced;
  JointCut cut;
  // A result that shares its memory gets its history as any view does, from its base. These count
  // among the results' tensors.
  std::vector<size_t> shares_with_operand;
  /// Each such view of something that the function has made, and its base.
  std::vector<std::pair<size_t, size_t>> bases;
  /// How many bases follow the function's own results.
  size_t hidden_results = 0;
  /// Those that the tape's node gives, each once.
  std::vector<size_t> outputs;
  /// For each of those, whether the backward pass takes a gradient for it.
  std::vector<bool> has_tangent;
  std::vector<bool> is_inner;
  /// The inputs that it gives gradients for.
  std::vector<size_t> sources;
  bool holds_tensors = false;

 private:
  [[nodiscard]] std::vector<Tensor> choose_outputs(const FunctionTrace& trace, Arguments operands,
                                                   Values& results);
};

/// The tensors among `values`, those in lists too.
[[nodiscard]] std::vector<Tensor> tensors_among(Arguments values);

}  // namespace strata::planning
