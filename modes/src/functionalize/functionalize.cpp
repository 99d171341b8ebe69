#include <strata/modes/detail/register.h>
#include <strata/modes/functionalize.h>

#include "functionalize/level.h"

namespace strata {

Values detail::call_functionalized(const BoxedFunction& f, Arguments args,
                                   const FunctionalizeOptions& options) {
  FunctionalizeLevel level(options);
  // Those that require grad first, so that the level can tell which others were detached from them.
  for_each_tensor(args, [&](const Tensor& input) {
    if (input.requires_grad()) {
      (void)level.wrap_input(input);
    }
  });
  const Values wrapped =
      map_tensors(args, [&](const Tensor& input) { return level.wrap_input(input); });
  const Values results = [&] {
    const ModeScope scope(level);
    return f(wrapped);
  }();
  return level.finish(results);
}

void throw_escaped() {
  throw DispatchError(
      "an argument has escaped from a functionalized function, or is being used where that cannot "
      "see it; return the tensor from the function instead of storing it");
}

void detail::register_functionalize(Library& lib) {
  lib.fallback(Key::functionalize, [](const Op&, Arguments) -> Values { throw_escaped(); });
}

}  // namespace strata
