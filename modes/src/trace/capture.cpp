#include <strata/autograd/grad_mode.h>
#include <strata/core/detail/fake_storage.h>
#include <strata/core/detail/nested_env.h>
#include <strata/dispatch/key_scope.h>
#include <strata/graph/detail/numbers.h>
#include <strata/modes/detail/capture.h>

#include <unordered_set>

#include "trace/body_watch.h"
#include "trace/trace_watch.h"
#include "trace/tracer.h"

namespace strata::detail {
namespace {

/// A clean state but for the keys above Composite. Those of the transforms are excluded, so that
/// their wrappers reach the tracer.
class [[nodiscard]] CaptureState {
 public:
  CaptureState() {
    thread_state.keys = {.included = outside_.included & keys_above_composite,
                         .excluded = (outside_.excluded & keys_above_composite) | transform_keys,
                         .modes = outside_.modes & keys_above_composite};
  }

 private:
  ThreadKeys outside_ = thread_state.keys;
  CleanStateScope clean_;
};

/// Whether the examples of its symbols make `spec` other than dense. Such an operand gets strides
/// of its own, which suit every layout, so there need be no guard that it stays so.
bool has_gaps_or_repeats(TensorSpec spec) {
  for (Shape* const numbers : {&spec.shape, &spec.strides}) {
    for (SymInt& number : *numbers) {
      const std::optional<Scalar> example = example_of(number);
      if (!example) {
        return false;
      }
      number = example->to<int64_t>();
    }
  }
  return !spec.is_dense();
}

class Capture {
 public:
  explicit Capture(const CaptureOptions& options)
      : options_(options),
        tracer_(
            graph_, options.decompositions,
            options.escapes != nullptr ? options.escapes->live() : std::make_shared<LiveFakes>()) {
    if (options.lifts) {
      tracer_.lift = [this](const Tensor& tensor) {
        return add_operand(outside_.emplace_back(tensor));
      };
    }
    if (options.before_write) {
      tracer_.before_write = [this](const Op& op, Arguments args) {
        options_.before_write(operands_, op, args);
      };
    }
  }

  CapturedFunction run(const FlatFunction& f, std::span<const Tensor> examples) && {
    for (const Tensor& example : examples) {
      (void)add_operand(example);
    }
    // The function sees its caller's grad mode. A graph that is traced again has its own marks.
    const bool has_grad = thread_state.grad_enabled || !options_.lifts;
    const CaptureState state;
    const GradScope grad_mode(has_grad);
    const ModeScope fake_scope(fakes_);
    const ModeScope trace_scope(tracer_);
    if (options_.stops_at_effects) {
      BodyWatch watch(tracer_, options_.stops_at_modes);
      try {
        record(f);
      } catch (...) {
        watch.check();
        throw;
      }
      watch.finish();
      if (!has_grad && returns_with_grad()) {
        watch.hear_effect("turns grad mode on for a result");
      }
    } else {
      TraceWatch watch(tracer_);
      record(f);
      watch.finish(graph_);
    }
    for (Node* const node : graph_.nodes()) {
      node->without_grad = node->without_grad && has_grad;
    }
    return {Subgraph(graph_, add_numbers()), std::move(outside_)};
  }

  [[nodiscard]] const ShapeEnv& env() const { return graph_.shape_env(); }

 private:
  void record(const FlatFunction& f) {
    // The function gets a copy of the list, which grows as it runs.
    std::vector<Tensor> results = tree_map(
        [&](const Tensor& result) { return tracer_.tracked(result); }, f(std::vector(operands_)));
    tracer_.finish(Values(options_.finish(operands_, std::move(results))));
  }

  [[nodiscard]] bool returns_with_grad() const {
    return std::ranges::any_of(graph_.output().operands(), [](const Operand& output) {
      return std::ranges::any_of(output.ports(), [](const Port& port) {
        return port.node != nullptr && port.node->op() && !port.node->without_grad;
      });
    });
  }

  Tensor add_operand(const Tensor& example) {
    const std::optional<Dims> order = [&] {
      const NestedEnv::Pause outside(&symbols_);
      return has_gaps_or_repeats(example.spec()) ? std::nullopt : dense_order(example.spec());
    }();
    const std::string name = fmt::format("arg{}", operands_.size());
    // A stride gets a symbol of its own even where it equals a size, since the rules of an
    // operator run its body on operands that lie otherwise. One that depends on data has no
    // example from which its guards could follow.
    const auto symbol_for = [&](SymInt number, std::string_view stride_name) {
      return !stride_name.empty() && simplify(number).is_symbolic() && example_of(number)
                 ? tracer_.symbol_like(number, {}, stride_name)
                 : symbols_.symbol_for(number);
    };
    TensorSpec spec = tracer_.input_spec(example.spec(), order, name, symbol_for);
    Node& input = graph_.add_input(spec, name);
    operands_.emplace_back(
        std::move(spec), make_fake_storage(symbols_.env(), INT64_MAX, example.device()), Key::fake);
    tracer_.track(operands_.back(), input);
    return operands_.back();
  }

  /// Gives the graph an input for each number from outside that it uses and no operand supplies.
  std::vector<Scalar> add_numbers() {
    std::unordered_set<int64_t> wanted;
    const auto want = [&](const std::vector<Scalar>& symbols) {
      std::ranges::transform(symbols, std::inserter(wanted, wanted.end()), &Scalar::word);
    };
    for (const Node* const node : graph_.nodes()) {
      want(symbols_used_by(*node));
    }
    for (const SymBool guard : symbols_.env().guards()) {
      want(symbols_of(guard));
    }
    for (const Node* const input : graph_.inputs()) {
      for (const Scalar& symbol : symbols_given_by(*input)) {
        wanted.erase(symbol.word());
      }
    }
    std::vector<Scalar> numbers;
    for (const auto& [outer, inner] : symbols_.imports()) {
      if (wanted.contains(inner.word())) {
        graph_.add_input(Value(inner), fmt::format("number{}", numbers.size()));
        numbers.push_back(outer);
      }
    }
    return numbers;
  }

  const CaptureOptions& options_;
  NestedEnv symbols_;
  Graph graph_{symbols_.env()};
  FakeMode fakes_{symbols_.env()};
  Tracer tracer_;
  std::vector<Tensor> operands_;
  std::vector<Tensor> outside_;
};

}  // namespace

CapturedFunction capture_function(const FlatFunction& f, std::span<const Tensor> examples,
                                  const CaptureOptions& options) {
  if (options.escapes == nullptr) {
    return Capture(options).run(f, examples);
  }
  auto capture = std::make_unique<Capture>(options);
  const ShapeEnv env = capture->env();
  std::optional<CapturedFunction> captured;
  options.escapes->undoing_stores(env, [&] {
    // It dies here, so that its own variables do not count as stores.
    const std::unique_ptr<Capture> own = std::move(capture);
    captured = std::move(*own).run(f, examples);
  });
  return std::move(captured).value();
}

}  // namespace strata::detail
