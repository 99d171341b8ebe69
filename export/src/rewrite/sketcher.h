#pragma once

#include <optional>
#include <vector>

#include "rewrite/terms.h"

// Calling a pattern on made-up tensors.
namespace strata::rewriting {

/// Every made-up size. Most counts of heads and groups divide it.
inline constexpr int64_t any_size = 48;
/// The length of a made-up list of results.
inline constexpr size_t long_list = 32;

[[nodiscard]] inline TensorSpec cube(int64_t rank, DType dtype, int64_t size = any_size) {
  return {Shape(rank, size), dtype};
}

/// The whole calls that `f` makes. It is given `numbers`, with the next of `specs` for each that is
/// unset. `pads_lists` makes each list of results long enough for any index that `f` may use.
[[nodiscard]] Graph record_calls(const detail::BoxedFunction& f,
                                 const std::vector<std::optional<Scalar>>& numbers,
                                 const std::vector<TensorSpec>& specs, bool pads_lists);

/// Arguments for a composite that may have it take each of its paths.
[[nodiscard]] std::vector<std::vector<Example>> guesses_for(const Term& call);

}  // namespace strata::rewriting
