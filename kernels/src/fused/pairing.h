#pragma once

#include <strata/kernels/detail/fused_loop.h>

#include "pointwise/block.h"

// A sum, a difference or a product costs less than storing and loading its result. So two of them
// become one call where the second is the only reader of the first.
namespace strata::cpu {

using detail::Arithmetic;

/// Gives `choose.template operator()<first, second>()`.
template <class Choose>
auto for_pair(std::array<Arithmetic, 2> pair, const Choose& choose) {
  using enum Arithmetic;
  const auto after = [&]<Arithmetic First>() {
    return pair[1] == add        ? choose.template operator()<First, add>()
           : pair[1] == multiply ? choose.template operator()<First, multiply>()
           : pair[1] == subtract ? choose.template operator()<First, subtract>()
                                 : choose.template operator()<First, take_from>();
  };
  return pair[0] == add        ? after.template operator()<add>()
         : pair[0] == multiply ? after.template operator()<multiply>()
                               : after.template operator()<subtract>();
}

[[nodiscard]] detail::FusedBody with_pairs(const detail::FusedBody& body,
                                           std::span<const Scalar> numbers);

[[nodiscard]] BlockFunction pair_loop(std::array<Arithmetic, 2> pair);

}  // namespace strata::cpu
