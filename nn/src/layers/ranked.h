#pragma once

#include <string>
#include <string_view>
#include <tuple>

#include "arguments.h"

// For the layers that come in one, two and three dimensions.
namespace strata::nn {

/// The checks of "Conv2d", for "Conv" and 2.
[[nodiscard]] inline Checks ranked_checks(std::string_view family, int rank) {
  return {fmt::format("{}{}d", family, rank)};
}

[[nodiscard]] inline std::string ranked_type_name(std::string_view family, int rank) {
  return "strata::nn::" + ranked_checks(family, rank).owner;
}

/// The first, second or third function.
template <int Rank, class... Functions>
[[nodiscard]] auto of_rank(Functions... functions) {
  return std::get<Rank - 1>(std::tuple(functions...));
}

}  // namespace strata::nn
