#pragma once

#include <strata/core/shape_env.h>
#include <strata/dispatch/library.h>

namespace strata::detail {

/// Has fakes answer calls that meet no `FakeMode`.
void register_fake(Library& lib);

/// Runs a composite's decomposition on fakes. True if it returns a view of an argument, writes to
/// one or draws random numbers without declaring it, or if it cannot run without data.
[[nodiscard]] bool decomposition_hides_effects(const Op& op, Arguments args);

/// The environment of the fakes among `args`, for a call that meets no `FakeMode`.
[[nodiscard]] ShapeEnv shape_env_of_fakes(Arguments args);

/// What a node records of `result`: the specs of its tensors, or else the value itself.
[[nodiscard]] ResultSpec result_spec_of(const Value& result);

}  // namespace strata::detail
