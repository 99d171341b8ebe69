#pragma once

#include <strata/dispatch/op.h>

#include <functional>
#include <optional>
#include <string_view>

// A *twin* is a pure operator, defined on first use, that runs a writing one on copies. It gives
// the results other than written arguments, and then the new value of each written argument.
// It has the derivatives that the operator's own rules give.
// Programs are saved with the names of twins, so their names and schemas are fixed.
namespace strata::detail {

/// Calls a twin of `op` on `values`, the elements of the tensors in `args`. The copies share memory
/// as those tensors do: `memory_of` is equal for two that lie in one storage.
[[nodiscard]] Values call_twin(const Op& op, Arguments args, Values values,
                               const std::function<const void*(const Tensor&)>& memory_of);

/// For an operator with a functional form: whether this call is sure to write what that form gives.
/// Only a built-in kernel is known to read all of its arguments before it writes, and none says
/// what becomes of written elements that share an address.
[[nodiscard]] bool writes_functional_result(
    const Op& op, Arguments args, const std::function<const void*(const Tensor&)>& memory_of);

/// The twin that was called `full_name` when a program was saved, if its operator is defined.
[[nodiscard]] std::optional<Op> find_twin(std::string_view full_name);

}  // namespace strata::detail
