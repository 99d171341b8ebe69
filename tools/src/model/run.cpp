#include "model/run.h"

#include <fmt/ranges.h>
#include <strata/autograd/autograd.h>
#include <strata/autograd/grad_mode.h>
#include <strata/export/plans.h>
#include <strata/export/pt2.h>
#include <strata/export/quantize.h>
#include <strata/export/unflatten.h>
#include <strata/io/tensor_files.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/modes/profiler.h>
#include <strata/modes/schema_check.h>

#include <algorithm>
#include <chrono>
#include <ostream>

#include "model/inputs.h"
#include "model/text.h"

namespace strata::tools {
namespace {

/// A program that is run flat, or through its module tree.
class Model {
 public:
  Model(ExportedProgram program, const RunOptions& options) {
    for (const InputSpec& input : program.signature.inputs) {
      if (input.kind == InputSpec::Kind::parameter) {
        parameters_[input.path] = program.tensor_for(input);
      }
    }
    if (options.unflatten) {
      modules_.emplace(unflatten(std::move(program)));
      if (!options.interpret) {
        use_plans(*modules_);
      }
      return;
    }
    flat_ = std::move(program);
    if (!options.interpret) {
      use_plans(flat_);
    }
  }

  Values operator()(const ValueTree& inputs) {
    return (modules_ ? modules_->call(inputs) : flat_.call(inputs)).leaves();
  }

  [[nodiscard]] PlanReport report() const {
    return modules_ ? plan_report(*modules_) : plan_report(flat_.graph);
  }

  /// Under each name of a tied one.
  [[nodiscard]] const TensorMap& parameters() const { return parameters_; }

 private:
  TensorMap parameters_;
  ExportedProgram flat_;
  std::optional<GraphModule> modules_;
};

/// Of the sum of the squared magnitudes of the first output. Zero for a parameter that it does not
/// depend on.
TensorMap gradients_of(const TensorMap& parameters, Arguments outputs) {
  if (outputs.empty() || !outputs[0].is_tensor() || !is_inexact(outputs[0].as<Tensor>().dtype())) {
    throw TypeError(
        "--grads needs output 0 to be a floating tensor or a complex one, but the outputs are ({})",
        fmt::join(outputs, ", "));
  }
  if (const auto& first = outputs[0].as<Tensor>(); first.requires_grad()) {
    const Tensor parts = is_complex(first.dtype()) ? view_as_real(first) : first;
    (parts * parts).sum().backward();
  }
  return tree_map(
      [](const Tensor& parameter) {
        return parameter.grad().defined() ? parameter.grad() : zeros_like(parameter);
      },
      parameters);
}

/// By position. A number becomes a tensor of rank 0, and anything else is left out.
TensorMap numbered(Arguments outputs) {
  TensorMap tensors;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].is_tensor()) {
      tensors[std::to_string(i)] = outputs[i].as<Tensor>();
    } else if (outputs[i].is_number()) {
      const Tensor number = Tensor::from_number(outputs[i].as<Scalar>());
      tensors[std::to_string(i)] = full({}, outputs[i].as<Scalar>(), number.dtype());
    }
  }
  return tensors;
}

void report(const RunOptions& options, Arguments outputs, std::ostream& out) {
  if (!options.output.empty()) {
    save_tensors(options.output, numbered(outputs));
    return;
  }
  for (size_t i = 0; !options.measures() && i < outputs.size(); ++i) {
    out << i << ": "
        << (outputs[i].is_tensor() ? to_string(outputs[i].as<Tensor>())
                                   : printable(to_string(outputs[i])))
        << '\n';
  }
}

std::string timing(Model& model, const ValueTree& inputs) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  for (const auto end = Clock::now() + std::chrono::seconds(2);
       times.size() < 5 || Clock::now() < end;) {
    const auto start = Clock::now();
    (void)model(inputs);
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return fmt::format("{:.4g} ms a call (the median of {}; the fastest took {:.4g} ms)\n",
                     times[times.size() / 2], times.size(), times.front());
}

}  // namespace

void run_model(const RunOptions& options, std::ostream& out) {
  ExportedProgram program = load_model(options.model);
  if (!options.weights.empty()) {
    quantize_weights(program, parse_weight_format(options.weights));
  }
  const bool only_measures = options.measures() && options.output.empty() && options.grads.empty();
  const ValueTree inputs = options.inputs.empty() && only_measures
                               ? example_inputs(program)
                               : read_inputs(program, options.inputs);
  Model model(std::move(program), options);

  SchemaCheckMode checker;
  std::optional<ModeScope> checking;
  if (options.under == "schema-check") {
    checking.emplace(checker);
  }
  const NoGradScope no_grad;
  Values outputs;
  for (int64_t call = 0; call < options.calls; ++call) {
    const bool differentiates = call == 0 && !options.grads.empty();
    const GradScope grad_mode(differentiates);
    outputs = model(inputs);
    if (differentiates) {
      save_tensors(options.grads, gradients_of(model.parameters(), outputs));
    }
  }
  report(options, outputs, out);

  if (options.profile) {
    Profiler profiler(Key::pre_autograd);
    const ModeScope profiling(profiler);
    (void)model(inputs);
    out << profiler.table();
  }
  if (options.bench) {
    out << timing(model, inputs);
  }
  if (options.shows_plan) {
    out << to_string(model.report());
  }
}

}  // namespace strata::tools
