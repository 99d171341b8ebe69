#pragma once

#include <strata/autograd/detail/own_rule.h>
#include <strata/modes/functionalize.h>

// What an operator's own kernel needs of the level at its key, whose class is private.
namespace strata::detail {

/// Does what `level` would with a pure call, but by `rule`. A call that `is_random` always needs
/// it.
[[nodiscard]] Values batch_by_rule(Mode& level, const Op& op, Arguments args, const BatchRule& rule,
                                   bool is_random);

/// The same for the mode at the Grad key.
[[nodiscard]] Values record_at_level(Mode& level, const Op& op, Arguments args,
                                     const OwnRule& rule);

/// Gives the defaults for a mode of another class.
[[nodiscard]] FunctionalizeOptions functionalize_options_of(const Mode& level);

/// What the levels beneath `level`, the mode at the Functionalize key, get for `args`.
[[nodiscard]] Values functionalized_values(Mode& level, Arguments args);

/// Equal for two tensors that share a storage, as the function of that level sees them.
[[nodiscard]] const void* functionalized_memory(const Mode& level, const Tensor& tensor);

}  // namespace strata::detail
