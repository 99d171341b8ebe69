#pragma once

#include <strata/core/tensor.h>

#include <algorithm>
#include <string_view>

// What the operators `cond` and `switch_case` share with the functions that call them.
namespace strata::detail {

inline constexpr std::string_view cond_name = "higher_order::cond";
inline constexpr std::string_view switch_name = "higher_order::switch_case";

/// How many branches one call of the operator takes. Each is an argument of its own, where modes
/// and passes look for subgraphs.
inline constexpr size_t switch_width = 16;

[[nodiscard]] inline size_t branch_at(int64_t index, size_t count) {
  return static_cast<size_t>(std::clamp<int64_t>(index, 0, static_cast<int64_t>(count) - 1));
}

void check_pred(const Tensor& pred);
void check_branch_index(const Tensor& index);

}  // namespace strata::detail
