#pragma once

#include <strata/core/shape_env.h>

namespace strata::detail {

/// The range that `symbol` was made with. Unlike `range_of`, any number of threads may ask.
[[nodiscard]] SymRange declared_range(const Scalar& symbol);

/// The example that `value` was made with. Unlike `example_of`, any number of threads may ask.
[[nodiscard]] std::optional<int64_t> declared_example(SymInt value);

}  // namespace strata::detail
