#include "hooks.h"

#include <strata/autograd/detail/hooks.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/views.h>
#include <strata/modes/vmap.h>

namespace strata::detail {

HookHandle Level::State::add_hook(const Tensor& wrapper,
                                  std::function<Tensor(const Tensor&)> hook) {
  const Tensor leaf = former_leaf();
  const Tensor inner = leaf.defined() ? leaf : current(wrapper);
  // Under `jvp` alone no gradient will ever arrive.
  return inner.requires_grad() ? inner.register_hook(std::move(hook)) : HookHandle();
}

HookHandle add_batched_hook(const Tensor& examples, int64_t dim,
                            std::function<Tensor(const Tensor&)> hook) {
  return examples.register_hook([dim, hook = std::move(hook)](const Tensor& grads) -> Tensor {
    const auto of_one = [&](std::span<const Tensor> grad) {
      Tensor replacement = hook(grad[0]);
      if (!replacement.defined()) {
        return std::vector<Tensor>();
      }
      autograd::check_replacement(grad[0], replacement);
      return std::vector{std::move(replacement)};
    };
    const SymInt count = grads.sym_size(dim);
    const Batched all = call_batched(of_one, {{grads}, {dim}}, count, Randomness::different);
    if (all.tensors.empty()) {
      return {};
    }
    const Tensor& given = all.tensors[0];
    return all.dims[0] ? movedim(given, *all.dims[0], dim)
                       : movedim(expand(given, with_batch(count, given.sym_sizes())), 0, dim);
  });
}

Level::State* EndedLevels::any_state(const Tensor& tensor) {
  return (tensor.keys() & transform_keys).empty()
             ? nullptr
             : static_cast<State*>(tensor.impl().wrapper.get());
}

std::vector<uint64_t> EndedLevels::of(const Tensor& input) {
  const State& functionalized = *any_state(input);
  return {functionalized.level, any_state(functionalized.value)->level};
}

Tensor EndedLevels::value_of(const Tensor& tensor) {
  Tensor value = tensor;
  for (const uint64_t level : levels_) {
    if (State* const state = any_state(value); state != nullptr && state->level == level) {
      value = state->current(value);
    }
  }
  return value;
}

Values EndedLevels::handle(const Op& op, Arguments args) {
  Values values;
  for (const Value& argument : args) {
    // A write is left to fail, as it would change what the function has saved.
    values.push_back(op.schema().arguments[values.size()].is_written()
                         ? argument
                         : map_tensors(argument, [this](const Tensor& x) { return value_of(x); }));
  }
  return op.call(values);
}

}  // namespace strata::detail
