#include <strata/autograd/detail/slots.h>
#include <strata/transforms/detail/derivative_level.h>

#include <unordered_map>

namespace strata::detail {

Values DerivativeLevel::handle(const Op& op, Arguments args) {
  const bool is_recorded = is_grad_enabled();
  const GradScope beneath = grad_mode_beneath();
  if (!tracks_any(args)) {
    return op.call(args);
  }
  const Values values = values_of(args);
  Values results = op.call(values);
  if (!is_recorded || op.record().written != 0 || op.has_tag(Tag::non_differentiable) ||
      std::ranges::none_of(results, [](const Value& result) {
        return std::ranges::any_of(result.tensors(), autograd::has_gradient);
      })) {
    return results;
  }
  return differentiate(op, args, values, results);
}

std::vector<Tensor> DerivativeLevel::wrap_inputs(
    std::span<const Tensor> primals, const std::function<Tensor(size_t, Arguments)>& wrap) const {
  std::unordered_map<const void*, Value> earlier;
  std::vector<Tensor> inputs;
  inputs.reserve(primals.size());
  for (const Tensor& primal : primals) {
    Value& relative = earlier[primal.defined() ? primal.storage().impl() : nullptr];
    inputs.push_back(wrap(inputs.size(), {&relative, 1}));
    if (find_state(inputs.back()) != nullptr) {
      relative = inputs.back();
    }
  }
  return inputs;
}

std::vector<Tensor> DerivativeLevel::run(const FlatFunction& f, std::span<const Tensor> inputs) {
  const GradScope recorded(true);
  return call_inside([&](std::span<const Tensor> args) { return call_without_writes(f, args); },
                     inputs);
}

}  // namespace strata::detail
