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
  /// `interpret` runs `graph`, `constants` are the tensors that it holds, and `weights` are the
  /// positions among `args` that are taken to be fixed too.
  Plan(const Graph& graph, const detail::BoxedFunction& interpret, Arguments args,
       std::span<const size_t> weights, std::span<const Tensor> constants);

  /// Whether the operators and the fixed tensors are still those that it was made from.
  [[nodiscard]] bool is_current(Arguments args) const;

  /// Nothing if it cannot run on `args`, and then nothing has run.
  [[nodiscard]] std::optional<Values> try_run(Arguments args) const;

  /// The weights that it reads anew on each run, because they are exposed.
  [[nodiscard]] const std::vector<std::string>& unpacked() const { return unpacked_; }

  [[nodiscard]] const std::vector<std::string>& steps() const { return steps_; }

  /// Why `try_run` may give nothing.
  [[nodiscard]] const std::string& obstacle() const { return obstacle_; }

 private:
  /// A weight as the plan found it.
  struct WeightVersion {
    explicit WeightVersion(const Tensor& tensor)
        : storage(tensor.storage()),
          spec(tensor.spec()),
          version(storage.version()),
          is_exposed(storage.is_exposed()) {}

    [[nodiscard]] bool matches(const Tensor& tensor) const {
      return tensor.storage() == storage && storage.is_exposed() == is_exposed &&
             (is_exposed || storage.version() == version) && identical(tensor.spec(), spec);
    }

    Storage storage;
    TensorSpec spec;
    uint64_t version;
    bool is_exposed;
  };

  void fix_weights(Graph& graph, std::span<Node* const> named, Arguments args,
                   std::span<const size_t> weights);

  std::vector<std::pair<size_t, WeightVersion>> weights_;
  std::vector<std::pair<Tensor, WeightVersion>> constants_;
  /// The positions of the arguments that a run writes to.
  std::vector<size_t> written_;
  std::vector<std::string> unpacked_;
  uint64_t table_epoch_ = 0;
  std::optional<detail::RoutedGraph> graph_;
  std::vector<std::string> steps_;
  std::string obstacle_ = "the arguments share or fill memory otherwise than the plan expects";
};

}  // namespace strata::planning
