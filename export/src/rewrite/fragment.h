#pragma once

#include <strata/dispatch/detail/flat_call.h>
#include <strata/graph/detail/ports.h>
#include <strata/modes/trace.h>

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

// Tracing a function for a place in a graph that exists, without adding to that graph's guards.
namespace strata::rewriting {

/// What a function is traced on. Symbols are those of the graph.
struct Example {
  TensorSpec spec;
  Device device;
  /// Set if it is a number, and no tensor.
  std::optional<Scalar> number = std::nullopt;
  /// Whether its strides are only a guess, on which a trace must not rely.
  bool lies_anyhow = false;
};

/// Equal for examples that give the same trace.
[[nodiscard]] std::string key_of(std::span<const Example> examples);

/// The function holds for only some of the sizes that the graph takes.
class AssumptionError : public GraphError {
 public:
  using GraphError::GraphError;
};

/// What the readers of a result rely on.
struct Promise {
  TensorSpec spec;
  /// For each tensor argument, whether the result may lie in its memory.
  std::vector<bool> may_share = {};
  /// The same for a constant or an earlier result.
  bool may_share_others = false;
};

struct FragmentOptions {
  /// Whether a composite stays one call, if its schema tells all that it does.
  bool keeps_composites = false;
  Decompositions decompositions = {};
  /// One for each result, or none. A result is copied to keep its promise. If it has another shape
  /// or dtype, a GraphError names the `subject`.
  std::vector<Promise> promises = {};
  std::string subject = "the function";
  /// Whether sizes and numbers may come from data. If `original` is set, they take its symbols.
  bool allows_data = false;
  const Node* original = nullptr;
  /// For `trace_call`, whether the first operand is first cast to the dtype that it has.
  bool casts_first = false;
};

/// A trace in the symbols of the graph that it is for. It has an input for each tensor argument.
struct Fragment {
  /// Null for a result that is no tensor.
  [[nodiscard]] Port result(size_t index) const;
  [[nodiscard]] size_t result_count() const { return sources.size(); }
  /// Its calls and their wiring, but no specs.
  [[nodiscard]] std::string text() const;

  Graph graph;
  /// For each input, whether it is written.
  std::vector<bool> written = {};
  /// For each result, the input whose memory it shares. Earlier results count on from the inputs.
  std::vector<std::optional<size_t>> sources = {};
};

/// Throws AssumptionError if `f` assumes more of the sizes than `env` knows.
[[nodiscard]] Fragment trace_fragment(const ShapeEnv& env, const detail::BoxedFunction& f,
                                      std::span<const Example> examples,
                                      const FragmentOptions& options);

/// The same for a call of `op`, with one example for each port among `operands` and one result for
/// each of `result_ports`.
[[nodiscard]] Fragment trace_call(const ShapeEnv& env, const Op& op,
                                  std::span<const Operand> operands,
                                  std::span<const Example> examples,
                                  const FragmentOptions& options);

/// Throws a GraphError that names the `subject` if a user's function did what cannot be settled for
/// one place in a graph.
void refuse_outside_effects(const Fragment& fragment, std::string_view subject);

/// One for each result of `node`, or for each tensor of a list.
[[nodiscard]] std::vector<Port> result_ports(Node& node);

/// Whether all that a trace of the call needs is known.
[[nodiscard]] bool is_traceable(const Node& node);

/// Whether it is a dropout that is switched off. It has no parts, but `train()` needs it.
[[nodiscard]] bool is_idle_draw(const Node& node);

/// Whether it puts a gradient hook on its first argument.
[[nodiscard]] bool adds_hook(const Op& op);

/// Whether `port` gives a constant or a view of one.
[[nodiscard]] bool shows_constant(Port port);

// These record no guard.

/// Whether `condition` holds, given that the symbols which `is_positive` picks are not 0.
[[nodiscard]] bool is_known_if(SymBool condition,
                               const std::function<bool(const Scalar&)>& is_positive);
/// For strides and offsets, which mean nothing in an empty tensor. PyTorch's `n` is Strata's
/// `max(n, 1)`.
[[nodiscard]] bool are_same_steps(SymInt a, SymInt b);
/// The order of its dimensions in the example.
[[nodiscard]] Dims example_order(const TensorSpec& spec);
[[nodiscard]] bool have_same_type(const TensorSpec& a, const TensorSpec& b);
[[nodiscard]] bool have_same_strides(const TensorSpec& a, const TensorSpec& b);

/// What the specs of a graph's nodes do not say about where their results lie.
class Places {
 public:
  /// `otherwise` is for the inputs and attributes that the graph leaves open. `inputs` are the
  /// examples of a fragment.
  Places(const Graph& graph, Device otherwise, std::span<const Example> inputs = {});

  [[nodiscard]] Device device_of(const Node& node) const { return places_.at(&node).first; }
  [[nodiscard]] Example example_of(const Node& node, const TensorSpec& spec) const {
    return {spec, device_of(node), std::nullopt, places_.at(&node).second};
  }

 private:
  /// With `lies_anyhow`.
  std::unordered_map<const Node*, std::pair<Device, bool>> places_;
};

/// Whether a call, for which `parts` make a copy, may give a view for the layout of some run.
[[nodiscard]] bool may_view_unseen(const Op& op, std::span<const Example> examples,
                                   const Fragment& parts);

}  // namespace strata::rewriting
