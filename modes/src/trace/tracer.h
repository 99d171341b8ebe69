#pragma once

#include <strata/modes/fake.h>
#include <strata/modes/trace.h>

#include <unordered_map>
#include <vector>

namespace strata {

/// Appends each call that reaches it to a graph, and lets the fakes beneath it work out the
/// results.
class Tracer final : public Mode {
 public:
  Tracer(Graph graph, const Decompositions& decompositions);

  Values handle(const Op& op, Arguments args) override;

  /// If set, gives the stand-in for each tensor from outside, which otherwise becomes a constant.
  std::function<Tensor(const Tensor&)> lift;

  /// Makes `fake` stand for what `port` gives, from now on.
  void track(const Tensor& fake, Port port) const;

  /// Makes `results` the graph's outputs.
  void finish(Arguments results);

 private:
  struct Identity;

  Values decompose(const detail::Kernel& decomposition, const Op& op, Arguments args);
  Values record(const Op& op, Arguments args);
  void record_assertions();

  [[nodiscard]] bool is_outside(const Tensor& tensor) const;
  /// The tracked fake for a tensor: itself, or the stand-in of a constant.
  [[nodiscard]] Tensor tracked(const Tensor& tensor);
  [[nodiscard]] Port port_of(const Tensor& fake) const;
  [[nodiscard]] std::vector<Operand> operands_of(Arguments values) const;

  Graph graph_;
  const Decompositions& decompositions_;
  /// Tells this trace's fakes from those of any other, past ones included.
  uint64_t id_;
  /// Each real tensor that was used, with its stand-in.
  std::unordered_map<const void*, Tensor> constants_;
  std::vector<Op> being_decomposed_;
  size_t assertions_recorded_ = 0;
};

}  // namespace strata
