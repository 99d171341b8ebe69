#pragma once

#include <strata/dispatch/callable.h>
#include <strata/graph/node.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// A graph is malformed, or an edit would make it so.
class GraphError : public Error {
 public:
  using Error::Error;
};

/// A graph was run on arguments for which it was not traced, or data failed one of its assertions.
class GuardError : public Error {
 public:
  using Error::Error;
};

namespace detail {
class Executor;
class GraphHost;
class Interpreter;
}  // namespace detail

/// A shared handle to a list of operator calls, in the order in which they run. `trace` makes one
/// from a function.
///
/// Running it calls each operator through the dispatcher, so it can be differentiated and traced
/// again, and frees each value after its last use. Any number of threads may run a graph while none
/// edits it.
class Graph : public Callable {
 public:
  /// With no inputs and no outputs. Symbols in it must belong to `env`.
  explicit Graph(ShapeEnv env = {});

  /// A graph of its own, which shares only constants and symbols with this one.
  [[nodiscard]] Graph clone() const;

  [[nodiscard]] const ShapeEnv& shape_env() const;

  /// All of them in order, with the output last. The list stays valid across edits, but for erased
  /// nodes.
  [[nodiscard]] std::vector<Node*> nodes() const;
  [[nodiscard]] const std::vector<Node*>& inputs() const;
  [[nodiscard]] Node& output() const;

  /// The calls of the operator with this name, given with or without its overload.
  [[nodiscard]] std::vector<Node*> calls_of(std::string_view op_name) const;

  /// Runs the graph on one value for each input. Throws GuardError, before any call is made, unless
  /// each tensor has its example's dtype, rank and device, sizes that meet the guards, and each
  /// other input equals its example. A tensor with other strides is copied first, unless the graph
  /// can tell the difference.
  Values call(Arguments args) const override;  // NOLINT(modernize-use-nodiscard)

  /// `call` on the leaves of `args`, giving the tensors among the results.
  template <class... Args>
  std::vector<Tensor> operator()(const Args&... args) const {
    std::vector<Tensor> tensors;
    for_each_tensor(call(detail::flatten_values(std::tuple(args...))),
                    [&](const Tensor& tensor) { tensors.push_back(tensor); });
    return tensors;
  }

  // Editing. A new node goes before `position`; to append, give `output()`. Each throws GraphError
  // for a node of another graph, and leaves the order of definitions and uses to `verify`.
  //
  // A new call starts out in the module of `position`. When an edit first has a reader of another
  // call read it instead, it takes over that call's modules, grad mode and metadata.

  /// `example` is a `TensorSpec`, or the `Value` that the argument must match.
  Node& add_input(ResultSpec example, std::string_view name = "x");
  Node& add_constant(Tensor tensor);

  /// Trailing defaults may be left out. The results are worked out on fakes, if the operator can
  /// run on them, which also validates the call.
  Node& insert_call(Node& position, const Op& op, std::vector<Operand> operands);

  /// The same for a caller that knows the results, and the symbols that they define.
  Node& insert_call(Node& position, const Op& op, std::vector<Operand> operands,
                    std::vector<ResultSpec> results, std::vector<Scalar> defined_symbols = {});

  Node& insert_assertion(Node& position, const Assertion& assertion);

  /// A node like `original`, which may be another graph's, but for its operands. An input goes
  /// after the other inputs, and a subgraph is shared. Throws GraphError for an output.
  Node& insert_copy(Node& position, const Node& original, std::vector<Operand> operands);

  void set_operand(Node& node, size_t index, Operand operand);
  void set_outputs(std::vector<Operand> outputs);

  /// Has every user of `from` read `to` instead, except the node of `to` itself.
  void replace_uses(Port from, Port to);

  /// Has every user of `old` read the matching result of `replacement`, and erases `old`.
  void replace(Node& old, Node& replacement);

  /// Throws GraphError if the node has users, is an input or the output, or is named by a call
  /// signature of a program.
  void erase(Node& node);

  /// Throws GraphError, naming the node, unless every value and symbol is defined before it is
  /// used, every call fits its schema, and the shapes and dtypes of its results still follow from
  /// its operands. The first run after an edit does this too.
  void verify() const;

  /// Works out the results of the calls that edits have reached, after an edit that was meant to
  /// change a shape or a dtype. Throws GraphError for a call that its operands no longer suit.
  void update_results();

  // For the layers of Strata itself.

  /// Appends a call whose results were seen, and so need no check.
  Node& record_call(const Op& op, std::vector<Operand> operands, std::vector<ResultSpec> results,
                    std::vector<Scalar> defined_symbols);

  Node& insert_attribute(Node& position, std::string path, TensorSpec example);
  Node& insert_module_call(Node& position, std::string path, std::vector<Operand> operands,
                           std::vector<ResultSpec> results, std::vector<Scalar> defined_symbols);

  /// Runs the graph on arguments that the caller has checked, and whose symbols it has bound.
  [[nodiscard]] Values run(Values args, Bindings& bindings, detail::GraphHost* host) const;

  /// Has runs refuse a tensor for `input` that is not on `device`.
  void set_input_device(const Node& input, Device device);

  /// Has its factories make their results on `device`, gives it copies of its constants there, and
  /// has it take its inputs there. The same goes for its subgraphs.
  void move_to(Device device);

  /// Setting one counts as an edit. A clone has none.
  void set_executor(std::shared_ptr<detail::Executor> executor);
  [[nodiscard]] const detail::Executor* executor() const;

 private:
  [[nodiscard]] std::shared_ptr<const detail::Interpreter> interpreter() const;
  /// `insert_call`, without the mark that has `verify` check the call.
  Node& place_call(Node& position, const Op& op, std::vector<Operand> operands,
                   std::vector<ResultSpec> results, std::vector<Scalar> defined_symbols);

  std::shared_ptr<detail::GraphBody> body_;
};

/// A line for each node, after the inputs and the guards.
[[nodiscard]] std::string to_string(const Graph& graph);

/// The graph in Graphviz's DOT language.
[[nodiscard]] std::string to_dot(const Graph& graph);

}  // namespace strata

template <>
struct fmt::formatter<strata::Graph> : strata::detail::TextFormatter<strata::Graph> {};

#pragma GCC visibility pop
