#pragma once

#include <strata/modes/functionalize.h>
#include <strata/modes/trace.h>

// What an operator's own kernel needs of the mode at its key, whose class is private.
namespace strata::detail {

/// Does what `level` would with a pure call, but by `rule`. A call that `is_random` always needs
/// it.
[[nodiscard]] Values batch_by_rule(Mode& level, const Op& op, Arguments args, const BatchRule& rule,
                                   bool is_random);

/// The environment of the fakes among `args`, for a call that meets no `FakeMode`.
[[nodiscard]] ShapeEnv shape_env_of_fakes(Arguments args);

// Both give the defaults for a mode of another class.
[[nodiscard]] Decompositions decompositions_of(const Mode& tracer);
[[nodiscard]] FunctionalizeOptions functionalize_options_of(const Mode& level);

/// For a transform's tensor that meets no level.
[[noreturn]] void throw_escaped(Key key);

}  // namespace strata::detail
