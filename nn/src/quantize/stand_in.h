#pragma once

#include <strata/core/detail/tensor_slot.h>

#include <memory>

// A module's code reads its weights through plain references. So a quantised one leaves a wrapper
// tensor there, which turns each call on it into one on the codes.
namespace strata::detail {

/// The codes and the scales are looked up on each call, so that export and `functional_call` can
/// put others in their place. `scales` may be null.
[[nodiscard]] Tensor make_narrow_weight(const TensorSpec& original, Device device,
                                        std::shared_ptr<TensorSlot> codes,
                                        std::shared_ptr<TensorSlot> scales);

[[nodiscard]] bool is_narrow_weight(const Tensor& tensor);

}  // namespace strata::detail
