#include <strata/autograd/detail/level.h>
#include <strata/autograd/detail/own_rule.h>
#include <strata/autograd/transforms.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>

#include "transforms/saving.h"

namespace strata::detail {
namespace {

using autograd::GradientSpec;
using autograd::has_gradient;

/// Values are numbered as they are made, and this stands for one that is not tracked.
constexpr int64_t constant = -1;

/// The calls of one function, in order. Nothing in it is ever written, so a plain list will do.
struct Program {
  struct Call {
    Op op;
    std::unique_ptr<Pullback> pullback;
    Dims inputs;
    size_t first_output;
    size_t output_count;
  };

  int64_t add_value(const Tensor& value) {
    specs.emplace_back(value);
    return std::ssize(specs) - 1;
  }

  [[nodiscard]] std::vector<Tensor> pull_back(std::span<const Tensor> cotangents) const;

  std::vector<Call> calls;
  /// The inputs come first.
  std::vector<GradientSpec> specs;
  size_t input_count = 0;
  Dims outputs;
};

std::vector<Tensor> Program::pull_back(std::span<const Tensor> cotangents) const {
  const ExcludeKeys no_autocast(Key::autocast);
  std::vector<Tensor> grads(specs.size());
  const auto send = [&](int64_t value, Tensor grad, size_t slot) {
    if (value != constant && grad.defined()) {
      grad = autograd::conform(std::move(grad), specs[value], slot);
      grads[value] = grads[value].defined() ? grads[value] + grad : std::move(grad);
    }
  };
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != constant && cotangents[i].defined() &&
        !expect_equal(cotangents[i].sym_sizes(), specs[outputs[i]].shape)) {
      throw ShapeError("vjp: cotangent {} has shape {}, but its result has shape {}", i,
                       cotangents[i].sym_sizes(), Shape(specs[outputs[i]].shape));
    }
    send(outputs[i], cotangents[i], i);
  }
  for (size_t position = calls.size(); position-- > 0;) {
    const Call& call = calls[position];
    const std::span<Tensor> arrived(&grads[call.first_output], call.output_count);
    if (std::ranges::none_of(arrived, &Tensor::defined)) {
      continue;
    }
    Needs needs;
    for (const int64_t input : call.inputs) {
      needs.push_back(input != constant);
    }
    try {
      Gradients sent = autograd::run_pullback(
          call.op, call.pullback.get(),
          std::span(specs).subspan(call.first_output, call.output_count), arrived, needs);
      for (size_t slot = 0; slot < sent.size(); ++slot) {
        send(call.inputs[slot], std::move(sent[slot]), slot);
      }
    } catch (Error& error) {
      error.attribute_to(fmt::format("{} (backward)", call.op));
      throw;
    }
  }
  grads.resize(input_count);
  for (size_t i = 0; i < input_count; ++i) {
    grads[i] =
        grads[i].defined() ? grads[i] : zeros(specs[i].shape, {specs[i].dtype, specs[i].device});
  }
  autograd::give_own_memory(grads, cotangents);
  return grads;
}

class GradLevel final : public DerivativeLevel {
 public:
  explicit GradLevel(Program& program) : DerivativeLevel(Key::grad), program_(program) {}

  [[nodiscard]] Tensor track(const Tensor& value, Arguments relatives) const {
    const int64_t number = program_.add_value(value);
    if (!has_gradient(value)) {
      return value;
    }
    auto state = make_ref<Numbered>();
    state->number = number;
    return make_wrapper(value.spec(), value, std::move(state), relatives);
  }

  [[nodiscard]] int64_t number_of(const Tensor& tensor) const {
    const auto* const state = find_state<Numbered>(tensor);
    return state != nullptr ? state->number : constant;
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
  struct Numbered final : Tracked {
    int64_t number = constant;
  };

  Values differentiate(const Op& op, Arguments args, Arguments values,
                       const Values& results) override {
    const TableGuard guard;
    return record(op, args, values, results, guard.load(op.record()).vjp);
  }

  Values record(const Op& op, Arguments args, Arguments values, const Values& results,
                const VjpRule* rule) {
    Dims inputs;
    Needs needs;
    autograd::for_each_slot(op.schema().arguments, args, [&](const Tensor& tensor) {
      inputs.push_back(number_of(tensor));
      needs.push_back(inputs.back() != constant);
    });
    const Gradients outputs = autograd::slots_of(op.schema().results, results);
    program_.calls.push_back({op,
                              autograd::PlainSaving(std::move(needs), outputs).run(rule, values),
                              std::move(inputs), program_.specs.size(), outputs.size()});
    const Needs flows = autograd::differentiable_outputs(op, results);
    Gradients tracked;
    for (size_t slot = 0; slot < outputs.size(); ++slot) {
      if (const Tensor wrapper = track(outputs[slot], args); wrapper.defined()) {
        tracked.push_back(flows[slot] ? wrapper : outputs[slot]);
      }
    }
    const Tensor* next = tracked.begin();
    return map_tensors(results, [&](const Tensor&) { return *next++; });
  }

  Program& program_;
};

}  // namespace

Values record_at_level(Mode& level, const Op& op, Arguments args, const OwnRule& rule) {
  auto* const own = dynamic_cast<GradLevel*>(&level);
  return own != nullptr ? own->handle_with(op, args, rule) : level.handle(op, args);
}

FlatVjp vjp_flat(const FlatFunction& f, std::span<const Tensor> primals) {
  const auto program = std::make_shared<Program>();
  program->input_count = primals.size();
  GradLevel level(*program);
  const std::vector<Tensor> inputs = level.wrap_inputs(
      primals, [&](size_t i, Arguments relatives) { return level.track(primals[i], relatives); });
  std::vector<Tensor> outputs = level.run(f, inputs);
  for (Tensor& output : outputs) {
    program->outputs.push_back(level.number_of(output));
    output = level.value_of(output);
  }
  return {std::move(outputs), [program](std::span<const Tensor> cotangents) {
            check_leaf_count(cotangents.size(), program->outputs.size());
            return program->pull_back(cotangents);
          }};
}

std::vector<Tensor> gradient_of_first(const FlatVjp& vjp) {
  if (vjp.outputs.empty() || !has_gradient(vjp.outputs[0]) ||
      !expect(vjp.outputs[0].sym_numel() == 1)) {
    throw ShapeError(
        "grad: the function returned {}, but must return one floating number; sum it, or use "
        "vjp or jacrev",
        vjp.outputs.empty() ? Value() : Value(vjp.outputs[0]));
  }
  std::vector<Tensor> cotangents(vjp.outputs.size());
  cotangents[0] =
      ones(vjp.outputs[0].sym_sizes(), {vjp.outputs[0].dtype(), vjp.outputs[0].device()});
  return vjp.pullback(cotangents);
}

}  // namespace strata::detail
