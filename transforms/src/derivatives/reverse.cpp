#include <strata/autograd/detail/backward_walk.h>
#include <strata/autograd/detail/hooks.h>
#include <strata/autograd/transforms.h>
#include <strata/kernels/factories.h>
#include <strata/transforms/detail/derivative_level.h>
#include <strata/transforms/detail/own_kernels.h>

#include "derivatives/vjp_context.h"
#include "hooks.h"

namespace strata::detail {
namespace {

using autograd::Edge;
using autograd::has_gradient;

/// The calls of one function, as nodes like the tape's that no tensor's history leads to.
struct VjpGraph {
  /// A leaf with an output for each primal.
  Ref<autograd::Node> primals = make_ref<autograd::Node>();
  /// Null for a result that does not depend on them.
  std::vector<Edge> results;
  /// Those whose wrappers the function saw.
  std::vector<uint64_t> levels;
};

/// One call of a pullback, which leaves the graph as it is for the next.
class VjpWalk final : autograd::BackwardWalk {
 public:
  explicit VjpWalk(const VjpGraph& graph)
      : BackwardWalk(true), graph_(graph), grads_(graph.primals->outputs.size()) {}

  [[nodiscard]] std::vector<Tensor> run_from(std::span<const Tensor> cotangents) {
    check_leaf_count(cotangents.size(), graph_.results.size());
    const ExcludeKeys no_autocast(Key::autocast);
    for (size_t i = 0; i < cotangents.size(); ++i) {
      const Edge& edge = graph_.results[i];
      if (!edge || !cotangents[i].defined()) {
        continue;
      }
      if (const Shape shape = edge.node->outputs[edge.output].shape;
          !expect_equal(cotangents[i].sym_sizes(), shape)) {
        throw ShapeError("vjp: cotangent {} has shape {}, but its result has shape {}", i,
                         cotangents[i].sym_sizes(), shape);
      }
      if (const DType dtype = edge.node->outputs[edge.output].dtype;
          is_complex(cotangents[i].dtype()) && !is_complex(dtype)) {
        throw TypeError("vjp: cotangent {} is {}, but its result is {}", i, cotangents[i].dtype(),
                        dtype);
      }
      send(edge, cotangents[i], i);
    }
    run();
    for (size_t i = 0; i < grads_.size(); ++i) {
      if (const autograd::GradientSpec& spec = graph_.primals->outputs[i]; !grads_[i].defined()) {
        grads_[i] = zeros(spec.shape, {spec.dtype, spec.device});
      }
    }
    clone_aliased(grads_, cotangents);
    return std::move(grads_);
  }

 private:
  void arrive(autograd::Node& node, std::span<Tensor> grads) override {
    if (node.observers) {
      run_hooks(*node.observers, grads);
    }
    if (node.is_leaf()) {
      std::ranges::move(grads, grads_.begin());
    }
  }

  void run_hooks(const autograd::Observers& observers, std::span<Tensor> grads) const {
    EndedLevels ended(graph_.levels);
    {
      const ModeScope scope(ended);
      autograd::run_hooks(observers, grads);
    }
    for (Tensor& grad : grads) {
      grad = grad.defined() ? ended.value_of(grad) : grad;
    }
  }

  const VjpGraph& graph_;
  std::vector<Tensor> grads_;
};

class GradLevel final : public DerivativeLevel {
 public:
  GradLevel() : DerivativeLevel(Key::grad) {}

  /// Makes `value` the next output of `node`. Gives a wrapper for it if a gradient `flows`.
  [[nodiscard]] Tensor add_output(const Ref<autograd::Node>& node, const Tensor& value, bool flows,
                                  Arguments relatives) const {
    const auto position = static_cast<uint32_t>(node->outputs.size());
    node->outputs.emplace_back(value);
    if (!flows) {
      return value;
    }
    auto state = make_ref<GradState>();
    state->edge = {node, position};
    return make_wrapper(value.spec(), value, std::move(state), relatives);
  }

  /// Null for a constant.
  [[nodiscard]] Edge edge_of(const Tensor& tensor) const {
    const auto* const state = find_state<GradState>(tensor);
    return state != nullptr ? state->edge : Edge();
  }

  Values handle_with(const Op& op, Arguments args, const OwnRule& rule) {
    if (!is_grad_enabled() || !tracks_any(args)) {
      return handle(op, args);
    }
    const GradScope beneath = grad_mode_beneath();
    const Values values = values_of(args);
    return record(op, args, values, rule.compute(values), &rule.vjp);
  }

 private:
  struct GradState final : DerivativeState {
    /// It acts in this level's pass alone, and not in those that differentiate it in turn.
    [[nodiscard]] HookHandle add_hook(const Tensor& /*wrapper*/,
                                      std::function<Tensor(const Tensor&)> hook) override {
      return autograd::add_hook(edge, std::move(hook));
    }

    Edge edge;
  };

  Values differentiate(const Op& op, Arguments args, Arguments values,
                       const Values& results) override {
    const TableGuard guard;
    return record(op, args, values, results, guard.load(op.record()).vjp);
  }

  Values record(const Op& op, Arguments args, Arguments values, const Values& results,
                const VjpRule* rule) const {
    const auto node = make_ref<autograd::Node>();
    node->record = &op.record();
    Needs needs;
    autograd::for_each_slot(op.schema().arguments, args, [&](const Tensor& tensor) {
      node->inputs.push_back(edge_of(tensor));
      needs.push_back(static_cast<bool>(node->inputs.back()));
    });
    const Gradients outputs = slots_of(op.schema().results, results);
    node->pullback = LevelVjpContext(std::move(needs), outputs, packs_).run(rule, values);
    node->take_sequence_number();
    const Needs flows = autograd::differentiable_outputs(op, results);
    Gradients tracked;
    for (size_t slot = 0; slot < outputs.size(); ++slot) {
      if (Tensor output = add_output(node, outputs[slot], flows[slot], args); output.defined()) {
        tracked.push_back(std::move(output));
      }
    }
    const Tensor* next = tracked.begin();
    return map_tensors(results, [&](const Tensor&) { return *next++; });
  }

  /// One that begins in backward differentiates a body, and saves only for a moment.
  bool packs_ = current_phase() == Phase::forward;
};

}  // namespace

Values record_at_level(Mode& level, const Op& op, Arguments args, const OwnRule& rule) {
  auto* const own = dynamic_cast<GradLevel*>(&level);
  return own != nullptr ? own->handle_with(op, args, rule) : level.handle(op, args);
}

FlatVjp vjp_flat(const FlatFunction& f, std::span<const Tensor> primals) {
  const auto graph = std::make_shared<VjpGraph>();
  graph->primals->take_sequence_number();
  GradLevel level;
  const std::vector<Tensor> inputs = level.wrap_inputs(primals, [&](size_t i, Arguments relatives) {
    return level.add_output(graph->primals, primals[i], has_gradient(primals[i]), relatives);
  });
  const auto noting_levels = [&](std::span<const Tensor> wrappers) {
    if (const auto tracked = std::ranges::find_if(wrappers, has_gradient);
        tracked != wrappers.end()) {
      graph->levels = EndedLevels::of(*tracked);
    }
    return f(wrappers);
  };
  std::vector<Tensor> outputs = level.run(noting_levels, inputs);
  for (Tensor& output : outputs) {
    graph->results.push_back(level.edge_of(output));
    output = level.value_of(output);
  }
  return {std::move(outputs), [graph](std::span<const Tensor> cotangents) {
            return VjpWalk(*graph).run_from(cotangents);
          }};
}

std::vector<Tensor> gradient_of_first(const FlatVjp& vjp) {
  if (vjp.outputs.empty() || !is_floating(vjp.outputs[0].dtype()) ||
      !expect(vjp.outputs[0].sym_numel() == 1)) {
    throw ShapeError(
        "grad: the function returned {}, but must return one real floating number; sum it, or use "
        "vjp or jacrev",
        vjp.outputs.empty() ? Value() : Value(vjp.outputs[0]));
  }
  std::vector<Tensor> cotangents(vjp.outputs.size());
  cotangents[0] =
      ones(vjp.outputs[0].sym_sizes(), {vjp.outputs[0].dtype(), vjp.outputs[0].device()});
  return vjp.pullback(cotangents);
}

}  // namespace strata::detail
