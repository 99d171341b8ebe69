// The input is a .pt2 file, or a listing of its entries. A program that loads is printed and
// unflattened, and is run in every way if it is small. It is also mapped, and read from a buffer
// with weights from outside.
#include <strata/autograd/grad_mode.h>
#include <strata/dispatch/mode.h>
#include <strata/export/plans.h>
#include <strata/export/pt2.h>
#include <strata/export/unflatten.h>
#include <strata/graph/printable.h>
#include <strata/graph/subgraph.h>
#include <strata/kernels/factories.h>

#include <algorithm>

#include "support.h"

namespace strata::fuzz {
namespace {

/// Stops a run that would be long or large, which any model is free to be.
class Budget final : public Mode {
 public:
  Values handle(const Op& op, Arguments args) override {
    allow(++calls_ <= 500);
    for_each_tensor(args, [](const Tensor& tensor) { allow_sizes(tensor.spec()); });
    if (op.has_shape_rule() && !op.has_tag(Tag::data_dependent)) {
      ShapeContext context(op);
      for (const ResultSpec& result : op.result_specs(context, args)) {
        if (const auto* const spec = std::get_if<TensorSpec>(&result)) {
          allow_sizes(*spec);
        }
      }
    }
    is_repeatable = is_repeatable && !op.has_tag(Tag::random);
    return op.call(args);
  }

  bool is_repeatable = true;

 private:
  static void allow(bool is_within) {
    if (!is_within) {
      throw ValueError("the run is beyond its budget");
    }
  }

  static void allow_sizes(const TensorSpec& spec) {
    SymInt count = 1;  // An empty tensor can still have a long side to loop over.
    for (const SymInt size : spec.shape) {
      count *= sym_max(size, 1);
    }
    allow(is_known(count <= 4096) && is_known(spec.extent() <= 65536));
  }

  int calls_ = 0;
};

/// A loop over a body that calls nothing would escape the budget.
bool has_idle_body(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) {
    return std::ranges::any_of(subgraphs_of(*node), [](const Subgraph* body) {
      const auto is_call = [](const Node* inner) { return inner->op().has_value(); };
      return std::ranges::none_of(body->graph().nodes(), is_call) || has_idle_body(body->graph());
    });
  });
}

ValueTree inputs_for(const ExportedProgram& program) {
  const auto example = [](const Scalar& number) { return example_of(number).value_or(1); };
  Values values;
  for (size_t i = 0; i < program.signature.inputs.size(); ++i) {
    const ResultSpec& input = program.graph.inputs()[i]->results()[0];
    if (program.signature.inputs[i].kind != InputSpec::Kind::user) {
      continue;
    }
    if (const auto* const spec = std::get_if<TensorSpec>(&input)) {
      Shape shape;
      for (const SymInt size : spec->shape) {
        shape.push_back(example(size).to_sym_int());
      }
      values.emplace_back(ones(shape, spec->dtype));
    } else {
      const auto& value = std::get<Value>(input);
      values.push_back(value.is_number() ? example(value.as<Scalar>()) : value);
    }
  }
  return program.modules[0].calls[0].inputs.with_leaves(values);
}

void read_results(const ValueTree& results) { for_each_tensor(results.leaves(), read_elements); }

/// Each run has a copy of the state, so that all take the course that the budget allowed.
void run(const ExportedProgram& program) {
  const NoGradScope no_grad;
  const ExportedProgram interpreted = program.clone();
  Budget budget;
  {
    const ModeScope scope(budget);
    read_results(interpreted.call(inputs_for(program)));
  }
  if (budget.is_repeatable) {
    succeeds([&] { read_results(unflatten(program).call(inputs_for(program))); });
    ExportedProgram planned = program.clone();
    use_plans(planned);
    read_results(planned.call(inputs_for(program)));
  }
}

/// These fit inputs/pt2/meta and, but for their prefix, inputs/pt2/linear.
TensorMap outside_weights() {
  return {{"m.weight", ones({2, 2}, DType::float64).t()}, {"m.bias", ones({2})}};
}

TensorMap tensors_of(ExportedProgram program) {
  program.verify();
  program.state.merge(program.constants);
  return std::move(program.state);
}

void try_options(std::string_view bytes, const MemoryFile& file) {
  const auto buffer = std::as_bytes(std::span(bytes));
  std::vector<std::string> names;
  succeeds([&] { names = program_names(buffer); });
  for (const std::string& name : std::span(names).first(std::min<size_t>(names.size(), 2))) {
    check_loading(
        [&] { return tensors_of(load_program(file.path(), {.name = name, .memory_map = true})); });
    check_loading([&] {
      return tensors_of(load_program(
          buffer, {.name = name, .weights = outside_weights(), .allows_unused_weights = true}));
    });
  }
}

void try_program(std::string_view bytes) {
  const MemoryFile file(bytes);
  try_options(bytes, file);
  ExportedProgram program;
  try {
    program = load_program(file.path());
  } catch (const IoError&) {
    return;
  }
  program.verify();
  for (const TensorMap& tensors : {program.state, program.constants}) {
    for (const auto& [path, tensor] : tensors) {
      read_elements(tensor);
    }
  }
  std::string text;
  succeeds([&] { text = to_string(program) + to_dot(program.graph); });
  require(printable(text, /*keeps_lines=*/true) == text, "names stay text");
  succeeds([&] { (void)unflatten(program).state_dict(); });
  if (!has_idle_body(program.graph)) {
    succeeds([&] { run(program); });
  }
}

}  // namespace
}  // namespace strata::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace strata;
  const std::string_view input = fuzz::text_of(data, size);
  fuzz::try_program(input);
  fuzz::try_program(fuzz::zip_of(input));
  return 0;
}
