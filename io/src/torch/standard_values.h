#pragma once

#include "torch/pickled_value.h"

// The containers, bytes and numbers of Python's own library that a pickle makes by a call.
namespace strata::detail::pickle {

/// What the call would give, if the name is one of those.
[[nodiscard]] std::optional<Value> call_standard(std::string_view name,
                                                 std::span<const Value> arguments, Heap& heap);

/// Has a `UserDict` or the like stand for its contents. Leaves other objects alone.
void build_standard(Container& object);

}  // namespace strata::detail::pickle
