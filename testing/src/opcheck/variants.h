#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "trial.h"

// Further calls that are derived from a sample, wherever the operator accepts them.
namespace strata::opchecking {

/// The sample itself, and then the same with other strides, without elements, without each optional
/// tensor, with one tensor in two places, and with its dimensions counted from the end.
[[nodiscard]] std::vector<Trial> with_variants(const Trial& sample);

/// With sizes that cross the widths of vectors and tiles. If it `goes_large`, also with enough
/// elements for a kernel to choose threads by itself.
[[nodiscard]] std::vector<Trial> with_other_sizes(const Trial& sample, bool goes_large);

/// With one floating tensor tiny, large or zero.
[[nodiscard]] std::vector<Trial> with_other_magnitudes(const Trial& sample);

/// The manner of the `Attempt` that `is_valid` makes.
inline constexpr std::string_view on_fakes = "on fake tensors";

/// Whether the shape rule takes the call, and gives no larger result. Only then is it safe to try
/// the kernel on it.
[[nodiscard]] bool is_valid(const Trial& trial,
                            double most_elements = std::numeric_limits<double>::infinity());

/// The outcome, unless the kernel refuses the call, as it may for the sake of its elements.
[[nodiscard]] std::optional<Outcome> try_kernel(const Trial& trial);

}  // namespace strata::opchecking
