#pragma once

#include <strata/graph/node.h>

// How the modes above Composite reach the calls of a graph that runs. Those modes are hidden by the
// time that a kernel runs a subgraph, so the graph hands them on.
namespace strata::detail {

/// Calls the operator of `node`, with subgraphs that the active modes reach.
[[nodiscard]] Values call_node(const Node& node, Arguments args);

/// Gives the symbols of `node` the sizes and numbers that the data has produced. Throws GuardError.
void bind_results(const Node& node, Arguments results, Bindings& bindings);

/// Throws GuardError unless the condition of an assertion holds.
void test_assertion(const Node& node, Bindings& bindings);

/// Makes the call of a node that takes a function. It may need a capture, so a later layer supplies
/// it.
using BodyCaller = Values (*)(const Node& node, Arguments args);
void set_body_caller(BodyCaller caller);

/// While it lives, this thread's graphs take any floating dtype for a floating input.
class [[nodiscard]] AnyPrecisionScope {
 public:
  AnyPrecisionScope();
  AnyPrecisionScope(const AnyPrecisionScope&) = delete;
  AnyPrecisionScope& operator=(const AnyPrecisionScope&) = delete;
  ~AnyPrecisionScope();

  [[nodiscard]] static bool is_active();

 private:
  bool outer_;
};

/// PyTorch asserts the dtype before each cast. A floating one is just what the export saw.
void forget_asserted_dtype(const Op& op, Values& args);

/// Notes that the traced function cast a result of `node` to the dtype that it had already.
void set_idle_cast(Node& node);
[[nodiscard]] bool has_idle_cast(const Node& node);

/// Makes that cast, if there was one and `Autocast` has since changed the dtype. Throws GuardError
/// if the graph cannot tell which calls read the cast.
void repeat_idle_cast(const Node& node, std::span<Value> results);

/// Whether this entry of a node's metadata only describes how the node came to be recorded.
[[nodiscard]] bool is_bookkeeping(std::string_view key, std::string_view value);

}  // namespace strata::detail
