#pragma once

#include <strata/dispatch/mode.h>
#include <strata/graph/graph.h>

#include <span>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// A function that was given to a higher-order operator breaks that operator's rules: it writes to
/// an operand, say, or its results disagree with another function's.
class BodyError : public Error {
 public:
  using Error::Error;
};

/// The function that a higher-order operator takes as an argument: a graph from tensors to tensors,
/// closed over the numbers that it uses from the enclosing program. It writes to no operand, and
/// each of its results is dense and has its own memory.
class Subgraph final : public Callable {
 public:
  /// The last inputs of `graph` take the `numbers`, which may be symbolic.
  explicit Subgraph(Graph graph, std::vector<Scalar> numbers = {});

  /// The one that `argument` holds. Throws TypeError if it holds anything else.
  [[nodiscard]] static const Subgraph& of(const Value& argument);
  /// Null if it holds anything else.
  [[nodiscard]] static const Subgraph* find(const Value& argument);

  /// A copy that can be passed to an operator.
  [[nodiscard]] CallablePtr share() const;

  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] std::span<const Scalar> numbers() const;
  /// What the graph that holds it calls it: "body_graph_0".
  [[nodiscard]] const std::string& name() const { return name_; }
  /// Those that it enters whenever it runs.
  [[nodiscard]] std::span<Mode* const> modes() const;

  // Copies that differ in one respect. A mode must outlive every run.
  [[nodiscard]] Subgraph with_graph(Graph graph) const;
  [[nodiscard]] Subgraph with_numbers(std::vector<Scalar> numbers) const;
  [[nodiscard]] Subgraph with_name(std::string name) const;
  [[nodiscard]] Subgraph under(Mode& mode) const;

  std::vector<Tensor> operator()(std::span<const Tensor> operands) const;
  Values call(Arguments args) const override;  // NOLINT(modernize-use-nodiscard)

  /// What a run on tensors like `operands` would give, found without one. So a function that may
  /// never run assumes nothing of its caller's sizes. `context` makes those that depend on data.
  /// The first `skipped` results are left out.
  [[nodiscard]] std::vector<TensorSpec> result_specs(ShapeContext& context,
                                                     std::span<const Tensor> operands,
                                                     size_t skipped = 0) const;

  // These look into nested subgraphs too.

  /// Whether it writes to tensors of its own.
  [[nodiscard]] bool writes() const;
  /// Whether a run matters beyond its results, as a random draw does.
  [[nodiscard]] bool has_effects() const;
  [[nodiscard]] std::vector<Generator> generators() const override;

  [[nodiscard]] std::string describe() const override;

 private:
  [[nodiscard]] Values run(Values args, size_t modes_entered = 0) const;

  Graph graph_;
  std::vector<Scalar> numbers_;
  std::string name_ = "<subgraph>";
  /// Outermost first.
  std::vector<Mode*> modes_;
};

/// The subgraphs among the operands of `node`.
[[nodiscard]] std::vector<const Subgraph*> subgraphs_of(const Node& node);

/// The generators that a call of `op` with these arguments may draw from, once each.
[[nodiscard]] std::vector<Generator> generators_of(const Op& op, Arguments args);

}  // namespace strata

#pragma GCC visibility pop
