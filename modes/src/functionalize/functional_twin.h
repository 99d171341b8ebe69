#pragma once

#include <strata/dispatch/op.h>

namespace strata {

/// For an operator that writes to arguments and names no functional form: a pure operator, defined
/// on first use in the namespace `functional`, that runs it on copies. It gives the results other
/// than written arguments, and then the new value of each written argument.
[[nodiscard]] Op functional_twin(const Op& op);

}  // namespace strata
