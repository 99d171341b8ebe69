#include <strata/autograd/detail/level.h>
#include <strata/modes/detail/register.h>
#include <strata/modes/functionalize.h>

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

FunctionalizeOptions detail::functionalize_options_of(const Mode& level) {
  const auto* const own = dynamic_cast<const FunctionalizeLevel*>(&level);
  return own != nullptr ? own->options() : FunctionalizeOptions();
}

void detail::throw_escaped(Key key) {
  throw DispatchError(
      "an argument has escaped from a {} transform, or is being used where that cannot see it; "
      "return "
      "the tensor from the transformed function instead of storing it, or pass it as an argument",
      key);
}

void detail::register_transforms(Library& lib) {
  for (const Key key : transform_keys) {
    lib.fallback(key, [key](const Op&, Arguments) -> Values { throw_escaped(key); });
  }
}

}  // namespace strata
