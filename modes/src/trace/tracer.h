#pragma once

#include <strata/dispatch/detail/precision_scope.h>
#include <strata/graph/detail/fake_knowledge.h>
#include <strata/modes/detail/own_kernels.h>
#include <strata/modes/fake.h>
#include <strata/modes/trace.h>

#include <unordered_map>
#include <vector>

#include "trace/live_fakes.h"

namespace strata {

class Surroundings;

/// The order of the dimensions of a dense tensor, and nothing for any other.
[[nodiscard]] inline std::optional<Dims> dense_order(const TensorSpec& spec) {
  return spec.is_dense() ? std::optional(spec.dim_order()) : std::nullopt;
}

/// Appends each call that reaches it to a graph, and lets the fakes beneath it work out the
/// results.
class Tracer final : public Mode, public detail::CastWatch {
 public:
  /// Is told of each call, with its results, while it lives.
  class [[nodiscard]] Listener {
   public:
    Listener(Tracer& tracer, std::function<void(const Op&, Arguments, Arguments)> hear)
        : tracer_(tracer), hear_(std::move(hear)), outer_(std::exchange(tracer.listener_, this)) {}
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener() { tracer_.listener_ = outer_; }

   private:
    friend class Tracer;

    Tracer& tracer_;
    std::function<void(const Op&, Arguments, Arguments)> hear_;
    const Listener* outer_;
  };

  Tracer(Graph graph, const Decompositions& decompositions,
         std::shared_ptr<detail::LiveFakes> live);

  Values handle(const Op& op, Arguments args) override;
  void hear_idle_cast(const Tensor& tensor) override;

  /// If set, gives the stand-in for each tensor from outside, which otherwise becomes a constant.
  std::function<Tensor(const Tensor&)> lift;
  /// If set, hears of each call that writes, with its arguments in this trace's terms.
  std::function<void(const Op&, Arguments)> before_write;
  /// Whether the caller had grad mode off, which a trace turns on.
  const bool began_without_grad =
      !detail::thread_state.grad_enabled || detail::is_tracing_without_grad();
  /// If set, constants may be written, and may be fakes of an enclosing trace.
  Surroundings* surroundings = nullptr;
  detail::OutsideAnswers answers;

  [[nodiscard]] const ShapeEnv& shape_env() const { return graph_.shape_env(); }

  [[nodiscard]] const Decompositions& decompositions() const { return decompositions_; }

  /// A new symbol for `example`, which may itself be symbolic in an enclosing trace.
  [[nodiscard]] SymInt symbol_like(SymInt example, SymRange range, std::string_view name) const;

  /// The spec of the input `name`, given its example and that one's `dense_order`. `size_for` gives
  /// each size and each stride that does not follow from them, and is offered a name for a stride.
  [[nodiscard]] TensorSpec input_spec(
      const TensorSpec& example, const std::optional<Dims>& order, const std::string& name,
      const std::function<SymInt(SymInt, std::string_view)>& size_for) const;

  /// The tracked fake for a tensor: itself, or the stand-in of one from outside.
  [[nodiscard]] Tensor tracked(const Tensor& tensor);

  /// Makes `fake` stand for what `port` gives, from now on.
  void track(const Tensor& fake, Port port, std::shared_ptr<detail::Recipe> recipe = nullptr) const;

  [[nodiscard]] bool tracks(const Tensor& tensor) const;

  /// Appends a call that has no results, without making it.
  Node& record_effect(const Op& op, Arguments args);

  /// What a tracked fake stands for.
  [[nodiscard]] Port port_of(const Tensor& fake) const;

  [[nodiscard]] bool builds(const Graph& graph) const {
    return &graph.output() == &graph_.output();
  }

  /// Appends those that have been made since the last call.
  void record_assertions();

  /// Makes `results` the graph's outputs.
  void finish(Arguments results);

 private:
  Values record_or_decompose(const Op& op, Arguments args);
  Values decompose(const detail::Kernel& decomposition, const Op& op, Arguments args);
  /// `argument` with its tensors and symbols in this trace's terms.
  [[nodiscard]] Value admit(const Parameter& declared, const Value& argument);
  [[nodiscard]] Scalar admit(const Scalar& number) const;
  Values record(const Op& op, Arguments given);
  /// Runs a composite that is recorded whole, and checks that its schema tells all that it does.
  [[nodiscard]] Values expand_unseen(const Op& op, Arguments args) const;

  [[nodiscard]] bool is_outside(const Tensor& tensor) const;
  /// One that `is_fixed` has the same elements for ever.
  [[nodiscard]] Tensor as_constant(const Tensor& tensor, bool is_fixed);
  [[nodiscard]] std::vector<Operand> operands_of(Arguments values) const;

  Graph graph_;
  const Decompositions& decompositions_;
  /// Tells this trace's fakes from those of any other, past ones included.
  std::shared_ptr<detail::LiveFakes> live_;
  const Listener* listener_ = nullptr;
  /// Each real tensor that was used, with its stand-in.
  std::unordered_map<const void*, Tensor> constants_;
  std::vector<Op> being_decomposed_;
  size_t assertions_recorded_ = 0;
};

}  // namespace strata
