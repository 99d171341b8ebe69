#include <strata/core/detail/fake_storage.h>
#include <strata/core/detail/nested_env.h>
#include <strata/dispatch/key_scope.h>
#include <strata/graph/detail/numbers.h>
#include <strata/modes/detail/capture.h>

#include <unordered_set>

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

class Capture {
 public:
  explicit Capture(const CaptureOptions& options)
      : options_(options), tracer_(graph_, options.decompositions) {
    if (options.lifts) {
      tracer_.lift = [this](const Tensor& tensor) {
        return add_operand(outside_.emplace_back(tensor));
      };
    }
  }

  CapturedFunction run(const FlatFunction& f, std::span<const Tensor> examples) && {
    for (const Tensor& example : examples) {
      (void)add_operand(example);
    }
    const CaptureState state;
    const ModeScope fake_scope(fakes_);
    const ModeScope trace_scope(tracer_);
    // The function gets a copy of the list, which grows as it runs.
    std::vector<Tensor> results = tree_map(
        [&](const Tensor& result) { return tracer_.tracked(result); }, f(std::vector(operands_)));
    tracer_.finish(Values(options_.finish(operands_, std::move(results))));
    return {Subgraph(graph_, add_numbers()), std::move(outside_)};
  }

 private:
  Tensor add_operand(const Tensor& example) {
    const std::optional<Dims> order = [&] {
      const NestedEnv::Pause outside(&symbols_);
      return dense_order(example.spec());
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
  return Capture(options).run(f, examples);
}

}  // namespace strata::detail
