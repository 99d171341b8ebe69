#pragma once

#include <strata/higher_order/body.h>
#include <strata/modes/detail/capture.h>

#include <optional>
#include <span>

namespace strata::detail {

/// A function that writes to an operand, or reads it by raw offsets, can tell how that lies. This
/// gives the examples on which to capture `functions` again, if a carry lies otherwise than its
/// example. It throws TraceError if their graphs cannot be sure to do what the functions would.
[[nodiscard]] std::optional<Tensors> check_layouts(std::span<const CapturedFunction> functions,
                                                   std::span<const Tensor> examples,
                                                   const OperandNames& names,
                                                   const Writable& writable);

}  // namespace strata::detail
