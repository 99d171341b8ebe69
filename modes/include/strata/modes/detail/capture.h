#pragma once

#include <strata/graph/subgraph.h>
#include <strata/modes/detail/escapes.h>
#include <strata/modes/trace.h>

#include <functional>
#include <span>
#include <stdexcept>
#include <vector>

namespace strata::detail {

/// Their modes shape a function's result, so they run while it is captured and never again.
inline constexpr KeySet keys_above_composite =
    KeySet::all() - KeySet::below(Key::composite) - Key::composite;

/// Ends a capture: the function has an effect that its graph would lose. It is no `Error`, so that
/// the function's own handlers let it by.
class EffectFound : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

// Where no plain run is possible, a function with one of these is captured as in a trace.
inline constexpr std::string_view enters_mode = "enters a mode";
inline constexpr std::string_view looks_at_data =
    "prints a tensor, takes a pointer that can write, or catches the error of a read";

struct CaptureOptions {
  /// Whether the tensors that the function captures become inputs. If not, they become constants.
  bool lifts = true;
  Decompositions decompositions = {};
  /// Gives the graph's outputs for what the function returned. It is also handed the stand-ins of
  /// the arguments and then of the captured tensors, and its calls are recorded.
  std::function<std::vector<Tensor>(std::span<const Tensor> operands, std::vector<Tensor> results)>
      finish;
  /// Hears of each call that writes before it is recorded, and may throw. It is handed the same.
  std::function<void(std::span<const Tensor> operands, const Op& op, Arguments args)> before_write =
      {};
  /// If set, the function's stores are undone, and this follows the fakes that it leaves outside.
  Escapes* escapes = nullptr;
  /// Whether to throw EffectFound. If not, hooks and the like are recorded as in a trace.
  bool stops_at_effects = false;
  /// Whether `enters_mode` and `looks_at_data` count as such.
  bool stops_at_modes = false;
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
