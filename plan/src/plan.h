#pragma once

#include <strata/graph/detail/executor.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace strata::planning {

/// How to run a graph on arguments of one kind, or why that takes the interpreter. It never
/// changes.
class Plan {
 public:
  /// `interpret` runs the graph, `constants` are the tensors that it holds, and `weights` are the
  /// positions among `args` that are taken to be fixed too.
  Plan(const detail::BoxedFunction& interpret, Arguments args, std::span<const size_t> weights,
       std::span<const Tensor> constants);

  /// Whether the operators and the fixed tensors are still those that it was made from.
  [[nodiscard]] bool is_current(Arguments args) const;

  /// Nothing if it cannot run on `args`, and then nothing has run.
  [[nodiscard]] std::optional<Values> try_run(Arguments args) const {
    return graph_ ? graph_->try_call(args) : std::nullopt;
  }

  [[nodiscard]] const std::vector<std::string>& steps() const { return steps_; }

  /// Why `try_run` may give nothing.
  [[nodiscard]] const std::string& obstacle() const { return obstacle_; }

 private:
  /// A tensor as the plan found it.
  struct Sighting {
    explicit Sighting(const Tensor& tensor)
        : storage(tensor.storage()), spec(tensor.spec()), version(storage.version()) {}

    [[nodiscard]] bool matches(const Tensor& tensor) const {
      return tensor.storage() == storage && storage.version() == version &&
             identical(tensor.spec(), spec);
    }

    Storage storage;
    TensorSpec spec;
    uint64_t version;
  };

  void fix_weights(Graph& graph, Arguments args, std::span<const size_t> weights);

  std::vector<std::pair<size_t, Sighting>> weights_;
  std::vector<std::pair<Tensor, Sighting>> constants_;
  uint64_t table_epoch_ = 0;
  std::optional<detail::RoutedGraph> graph_;
  std::vector<std::string> steps_;
  std::string obstacle_ = "the arguments share or fill memory otherwise than the plan expects";
};

}  // namespace strata::planning
