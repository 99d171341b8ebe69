#pragma once

#include <strata/graph/node.h>
#include <strata/higher_order/body.h>

#include <span>
#include <vector>

// Autocast and PreAutograd modes stand above the tape, so a kernel's run of a body is out of their
// sight. They reach a function while it is captured or runs as plain code, and a graph's subgraphs
// through `call_with_active_modes`.
namespace strata::detail {

/// Those that are visible on the stacks of `keys`, outermost first.
[[nodiscard]] std::vector<Mode*> visible_modes(KeySet keys);

/// The user's modes above Composite, outermost first.
[[nodiscard]] std::vector<Mode*> modes_above_composite();

/// `f(operands)`, inside each of `modes`.
[[nodiscard]] Tensors call_inside(std::span<Mode* const> modes, const TensorFunction& f,
                                  std::span<const Tensor> operands);

/// Whether a mode is active that may count or read calls, and so must meet each one of an operator
/// that has so many functions, and the operator can run as plain code.
[[nodiscard]] bool mode_needs_plain_run(size_t function_count);

/// While it lives, no mode needs a plain run on this thread.
class [[nodiscard]] NoPlainRunScope {
 public:
  explicit NoPlainRunScope(bool enabled);
  NoPlainRunScope(const NoPlainRunScope&) = delete;
  NoPlainRunScope& operator=(const NoPlainRunScope&) = delete;
  ~NoPlainRunScope();

 private:
  bool outer_;
};

/// The `BodyCaller` of graphs.
[[nodiscard]] Values call_with_active_modes(const Node& node, Arguments args);

}  // namespace strata::detail
