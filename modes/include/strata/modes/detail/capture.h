#pragma once

#include <strata/graph/subgraph.h>
#include <strata/modes/trace.h>

#include <functional>
#include <span>
#include <vector>

namespace strata::detail {

/// Their modes shape a function's result, so they run while it is captured and never again.
inline constexpr KeySet keys_above_composite =
    KeySet::all() - KeySet::below(Key::composite) - Key::composite;

struct CaptureOptions {
  /// Whether the tensors that the function captures become inputs. If not, they become constants.
  bool lifts = true;
  Decompositions decompositions = {};
  /// Gives the graph's outputs for what the function returned. It is also handed the stand-ins of
  /// the arguments and then of the captured tensors, and its calls are recorded.
  std::function<std::vector<Tensor>(std::span<const Tensor> operands, std::vector<Tensor> results)>
      finish;
};

/// A function's graph, whose operands are its arguments and then the `outside` tensors that it
/// used.
struct CapturedFunction {
  Subgraph subgraph;
  std::vector<Tensor> outside;
};

/// Traces `f` on stand-ins of `examples`, whichever transform or trace those and its captures
/// belong to. Of the active modes only those above Composite see it.
[[nodiscard]] CapturedFunction capture_function(const FlatFunction& f,
                                                std::span<const Tensor> examples,
                                                const CaptureOptions& options);

}  // namespace strata::detail
