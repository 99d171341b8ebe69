#pragma once

#include "torch/pickled_value.h"

// NumPy's arrays and scalars in a pickle. One of a dtype that Strata lacks stays an object.
namespace strata::detail::pickle {

/// What a function of NumPy 1 or 2 would give, if the name is one that makes an array or a scalar.
[[nodiscard]] std::optional<Value> call_numpy(std::string_view name,
                                              std::span<const Value> arguments, Heap& heap);

/// Gives an array the elements in its state. Leaves other objects alone.
void build_numpy(Container& object, Heap& heap);

}  // namespace strata::detail::pickle
