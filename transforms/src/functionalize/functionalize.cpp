#include <strata/modes/functionalize.h>
#include <strata/transforms/detail/derivative_level.h>
#include <strata/transforms/detail/own_kernels.h>

#include "functionalize/level.h"

namespace strata {

Values detail::call_functionalized(const BoxedFunction& f, Arguments args,
                                   const FunctionalizeOptions& options) {
  return FunctionalizeLevel(options).run(f, args);
}

std::vector<Tensor> detail::call_without_writes(const FlatFunction& f,
                                                std::span<const Tensor> inputs) {
  const auto boxed = [&](Arguments args) { return Values{f(args[0].tensors())}; };
  const Value all(std::vector(inputs.begin(), inputs.end()));
  return FunctionalizeLevel({}, false).run(boxed, {&all, 1})[0].as<std::vector<Tensor>>();
}

Values detail::functionalized_values(Mode& level, Arguments args) {
  auto* const own = dynamic_cast<FunctionalizeLevel*>(&level);
  return map_tensors(
      args, [&](const Tensor& tensor) { return own != nullptr ? own->value_of(tensor) : tensor; });
}

const void* detail::functionalized_memory(const Mode& level, const Tensor& tensor) {
  const auto* const own = dynamic_cast<const FunctionalizeLevel*>(&level);
  return own != nullptr ? own->memory_of(tensor) : tensor.storage().impl();
}

FunctionalizeOptions detail::functionalize_options_of(const Mode& level) {
  const auto* const own = dynamic_cast<const FunctionalizeLevel*>(&level);
  return own != nullptr ? own->options() : FunctionalizeOptions();
}

}  // namespace strata
