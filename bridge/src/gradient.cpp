#include "gradient.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/zeros_like.h>
#include <strata/autograd/autograd.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <mutex>

namespace strata::bridge {
namespace {

/// The results' gradients, and which slots want one. The operator's own arguments follow.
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
void change_slots(std::span<const Parameter> declared, torch::jit::Stack& values,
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
  const auto position = generator_position();
  forward(stack);
  if (generator_position() != position) {
    throw MissingRuleError(
        "it draws random numbers, so its gradient cannot be found by running it again; give it a "
        "rule with .vjp()");
  }

  std::vector<at::Tensor> outputs;
  std::vector<at::Tensor> grads;
  slot = 0;
  change_slots(schema.results, stack, [&](const at::Tensor& tensor) {
    const c10::IValue grad = all_grads.get(slot++);
    if (tensor.defined() && tensor.requires_grad() && grad.isTensor()) {
      outputs.push_back(tensor);
      grads.push_back(grad.toTensor());
    }
    return tensor;
  });
  if (outputs.empty()) {
    throw MissingRuleError("libtorch records no gradient for it; register an Autograd kernel");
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
    return is_tensor(each) && each.is_keyword_only;
  };
  // A second run would write again, or draw other numbers.
  if (schema.is_mutating() || op.has_tag(Tag::random) ||
      std::ranges::none_of(schema.arguments, is_tensor) ||
      std::ranges::none_of(schema.results, is_tensor) ||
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
