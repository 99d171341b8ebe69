#include "gradient.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/zeros_like.h>
#include <strata/autograd/autograd.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <mutex>

namespace strata::bridge {
namespace {

/// The outputs' gradients, and which slots want one. The operator's own arguments follow.
constexpr size_t leading_arguments = 2;

Schema vjp_schema(const Schema& forward) {
  Schema schema = Schema::parse("vjp(Tensor?[] vjp_grads, bool[] vjp_needs) -> Tensor[]");
  schema.name = forward.name + "_torch_vjp";
  schema.overload = forward.overload;
  for (const Parameter& argument : forward.arguments) {
    Parameter& plain = schema.arguments.emplace_back();
    plain.name = argument.name;
    plain.type = argument.type;
  }
  return schema;
}

/// Replaces each tensor among `values`, absent ones included, with what `change` gives for it.
template <class Change>
void change_slots(std::span<const Parameter> declared, std::span<c10::IValue> values,
                  const Change& change) {
  const auto changed = [&](const c10::IValue& value) {
    const at::Tensor tensor = change(value.isTensor() ? value.toTensor() : at::Tensor());
    return tensor.defined() ? c10::IValue(tensor) : value;
  };
  for (size_t i = 0; i < values.size(); ++i) {
    if (declared[i].type.holds_tensors() && values[i].isList()) {
      const c10::List<c10::IValue> list = values[i].toList();
      for (size_t item = 0; item < list.size(); ++item) {
        list.set(item, changed(list.get(item)));
      }
    } else if (declared[i].type.holds_tensors()) {
      values[i] = changed(values[i]);
    }
  }
}

/// Changes with each draw from libtorch's default generator.
std::pair<uint32_t, uint32_t> generator_position() {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  const at::mt19937_data_pod data = generator.get<at::CPUGeneratorImpl>()->engine().data();
  return {data.next_, data.state_[0]};
}

/// libtorch only warns when backward meets an operator that has no derivative, and goes on.
class MissingDerivative final : public c10::WarningHandler {
 public:
  void process(const c10::Warning& warning) override {
    if (warning.msg().find("autograd kernel was not registered") != std::string::npos) {
      culprit = warning.msg().substr(0, warning.msg().find(": "));
    } else {
      outer_->process(warning);
    }
  }

  std::string culprit;

 private:
  c10::WarningHandler* outer_ = c10::WarningUtils::get_warning_handler();
};

std::vector<at::Tensor> run_backward(const std::vector<at::Tensor>& outputs,
                                     const std::vector<at::Tensor>& inputs,
                                     const std::vector<at::Tensor>& grads) {
  MissingDerivative missing;
  const c10::WarningUtils::WarningHandlerGuard handler(&missing);
  std::vector<at::Tensor> found = torch::autograd::grad(outputs, inputs, grads, false, false, true);
  if (!missing.culprit.empty()) {
    throw MissingRuleError("it calls {}, which has no Autograd kernel", missing.culprit);
  }
  for (size_t i = 0; i < found.size(); ++i) {
    // A gradient may be the very one that came in, but the schema promises new tensors.
    found[i] = found[i].defined() ? found[i].clone(c10::MemoryFormat::Contiguous)
                                  : at::zeros_like(inputs[i], {}, c10::MemoryFormat::Contiguous);
  }
  return found;
}

/// The copy that the second run writes in the place of an argument.
struct WrittenCopy {
  /// Whether it has been written behind the tape's back, as through a pointer.
  [[nodiscard]] bool hides_a_write() const {
    return history && copy.grad_fn() == history &&
           (copy.sizes() != original.sizes() ||
            !copy.detach().allclose(original.detach(), 0, 0, /*equal_nan=*/true));
  }

  std::string_view name;
  at::Tensor original;
  at::Tensor copy;
  std::decay_t<decltype(std::declval<at::Tensor>().grad_fn())> history;
};

/// Gives one for each slot of a written argument, absent ones included.
std::vector<WrittenCopy> copy_written(std::span<const Parameter> declared,
                                      torch::jit::Stack& args) {
  std::vector<WrittenCopy> copies;
  for (size_t i = 0; i < args.size(); ++i) {
    if (declared[i].is_written()) {
      change_slots(declared.subspan(i, 1), {&args[i], 1}, [&](const at::Tensor& tensor) {
        const at::Tensor copy = tensor.defined() ? tensor.clone() : tensor;
        copies.push_back(
            {declared[i].name, tensor, copy, copy.defined() ? copy.grad_fn() : nullptr});
        return copy;
      });
    }
  }
  return copies;
}

/// The slots of the outputs: the written arguments' new values, and then the other results. Throws
/// if the tape does not show how they came about.
std::vector<at::Tensor> recorded_outputs(std::span<const Parameter> declared,
                                         torch::jit::Stack& results,
                                         std::span<const WrittenCopy> written) {
  std::vector<at::Tensor> outputs;
  bool is_recorded = false;
  for (const WrittenCopy& each : written) {
    outputs.push_back(each.copy);
    is_recorded = is_recorded || (each.copy.defined() && each.copy.grad_fn() != each.history);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (!declared[i].is_written()) {
      change_slots(declared.subspan(i, 1), {&results[i], 1}, [&](const at::Tensor& tensor) {
        is_recorded = is_recorded || (tensor.defined() && tensor.requires_grad());
        return outputs.emplace_back(tensor);
      });
    }
  }
  if (!is_recorded) {
    throw MissingRuleError("libtorch records no gradient for it; register an Autograd kernel{}",
                           written.empty() ? "" : " that calls mark_dirty on what it writes");
  }
  if (const auto hidden = std::ranges::find_if(written, &WrittenCopy::hides_a_write);
      hidden != written.end()) {
    throw AutogradError(
        "it writes to '{}', but libtorch's tape does not show that; have an Autograd kernel call "
        "mark_dirty on it and return it",
        hidden->name);
  }
  return outputs;
}

void run_vjp(const Schema& schema, const StackFunction& forward, torch::jit::Stack& stack) {
  const c10::List<c10::IValue> all_grads = stack[0].toList();
  const c10::List<bool> needs = stack[1].toBoolList();
  stack.erase(stack.begin(), stack.begin() + leading_arguments);

  std::vector<at::Tensor> inputs;
  size_t slot = 0;
  change_slots(schema.arguments, stack, [&](const at::Tensor& tensor) {
    return needs.get(slot++) ? inputs.emplace_back(tensor.detach().requires_grad_()) : tensor;
  });
  const c10::AutoGradMode recording(true);
  const std::vector<WrittenCopy> written = copy_written(schema.arguments, stack);
  const auto position = generator_position();
  try {
    forward(stack);
  } catch (const c10::Error& error) {
    if (error.msg().find("out=... arguments") == std::string::npos) {
      throw;
    }
    throw MissingRuleError("libtorch has no gradient for it: {}", error.msg());
  }
  if (generator_position() != position) {
    throw MissingRuleError(
        "it draws random numbers, so its gradient cannot be found by running it again; give it a "
        "rule with .vjp()");
  }

  std::vector<at::Tensor> outputs;
  std::vector<at::Tensor> grads;
  slot = 0;
  for (const at::Tensor& tensor : recorded_outputs(schema.results, stack, written)) {
    const c10::IValue& grad = all_grads.get(slot++);
    if (tensor.defined() && tensor.requires_grad() && grad.isTensor()) {
      outputs.push_back(tensor);
      grads.push_back(grad.toTensor());
    }
  }
  stack = {run_backward(outputs, inputs, grads)};
}

ResultSpecs vjp_shape(ShapeContext& context, Arguments args) {
  const auto& needs = args[1].as<std::vector<bool>>();
  std::vector<TensorSpec> specs;
  size_t slot = 0;
  for (size_t i = leading_arguments; i < args.size(); ++i) {
    slot += args[i].is_none() && context.op().schema().arguments[i].type.holds_tensors() ? 1 : 0;
    for (const Tensor& tensor : args[i].tensors()) {
      if (needs.at(slot++)) {
        specs.emplace_back(tensor.sym_sizes(), tensor.dtype());
      }
    }
  }
  return {std::move(specs)};
}

/// The arguments of a call, kept for its backward pass.
class SavedArguments {
 public:
  SavedArguments(VjpContext& context, Arguments args) {
    for_each_tensor(args, [&](const Tensor& tensor) { tensors_.push_back(context.save(tensor)); });
    // Holding a tensor itself would keep its history alive.
    others_ = map_tensors(args, [mark = Tensor::from_number(0)](const Tensor&) { return mark; });
  }

  [[nodiscard]] Values get() const {
    auto next = tensors_.begin();
    return map_tensors(others_, [&](const Tensor&) { return (next++)->get(); });
  }

 private:
  std::vector<Saved> tensors_;
  Values others_;
};

Gradients call_vjp(const Op& vjp, Arguments saved, std::span<const Tensor> grads,
                   const Needs& needs) {
  Values args = {std::vector(grads.begin(), grads.end()),
                 std::vector<bool>(needs.begin(), needs.end())};
  std::ranges::copy(saved, std::back_inserter(args));
  const Values results = vjp.call(args);
  auto next = results[0].tensors().begin();
  Gradients gradients;
  for (const bool is_needed : needs) {
    gradients.push_back(is_needed ? *next++ : Tensor());
  }
  return gradients;
}

}  // namespace

void add_gradient(Library& library, const Op& op, const StackFunction& forward) {
  const Schema& schema = op.schema();
  const auto is_tensor = [](const Parameter& each) { return each.type.holds_tensors(); };
  const auto is_keyword_tensor = [&](const Parameter& each) {
    return is_tensor(each) && each.is_keyword_only && !each.is_written();
  };
  const auto is_view = [](const Parameter& result) { return result.alias && !result.is_written(); };
  const bool has_outputs = schema.is_mutating() ? std::ranges::none_of(schema.results, is_view)
                                                : std::ranges::any_of(schema.results, is_tensor);
  // A second run would draw other numbers.
  if (!has_outputs || op.has_tag(Tag::random) || op.has_tag(Tag::changes_metadata) ||
      std::ranges::none_of(schema.arguments, is_tensor) ||
      std::ranges::any_of(schema.arguments, is_keyword_tensor)) {
    return;
  }
  const StackFunction backward = [op, forward](torch::jit::Stack& stack) {
    run_vjp(op.schema(), forward, stack);
  };
  const auto vjp = library.define(vjp_schema(schema))
                       .shape(vjp_shape)
                       .kernel(Key::cpu, [backward](const Op& self, Arguments args) {
                         return call_on_cpu(self, args, backward);
                       });
  library.extend(op).vjp([vjp = Op(vjp)](VjpContext& context, Arguments args) {
    return [vjp, saved = SavedArguments(context, args)](std::span<const Tensor> grads,
                                                        const Needs& needs) {
      return call_vjp(vjp, saved.get(), grads, needs);
    };
  });
}

}  // namespace strata::bridge
