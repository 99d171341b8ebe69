#pragma once

#include <strata/nn/quantize.h>

#include <span>

// What modules and programs share.
namespace strata::detail {

inline constexpr std::string_view codes_suffix = "_codes";
inline constexpr std::string_view scales_suffix = "_scales";

/// A tensor with all the paths that it has.
struct TiedWeight {
  Tensor tensor;
  std::vector<std::string> paths;
};

/// Those among `tensors` that are floating matrices wider than `format`, and pass the filter.
[[nodiscard]] std::vector<TiedWeight> convertible_weights(const TensorMap& tensors,
                                                          WeightFormat format,
                                                          const QuantizeOptions& options);

/// `quantize_matrix` of the weight or its transpose, unseen by modes, with its path in any error.
[[nodiscard]] NarrowMatrix quantize_weight(const TiedWeight& weight, WeightFormat format,
                                           bool transposes = false);

/// Moves the codes to memory that is quicker to read.
void settle_codes(std::span<NarrowMatrix> matrices);

/// Gives back the memory of the old weights, which the allocator would keep for reuse.
void release_old_weights();

}  // namespace strata::detail
