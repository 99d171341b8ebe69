#pragma once

#include <strata/higher_order/body.h>
#include <strata/modes/detail/capture.h>

#include "write_check.h"

namespace strata::detail {

/// `capture_function`, held to what a `Subgraph` promises. The first `carried` results keep their
/// aliases once there has been a write.
[[nodiscard]] CapturedFunction capture_one(const TensorFunction& f,
                                           std::span<const Tensor> examples, WriteCheck& writes,
                                           size_t carried, CaptureOptions options);

/// Has each graph take all the tensors that any of them captures.
[[nodiscard]] Captured with_same_operands(std::span<const CapturedFunction> each,
                                          std::span<const Tensor> examples);

}  // namespace strata::detail
