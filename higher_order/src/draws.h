#pragma once

#include <strata/higher_order/body.h>

#include <functional>
#include <span>

// Drawing the same random numbers twice. Both steps are calls of `checkpoint`, and what they hand
// on is a tensor, so traces and transforms carry it like any other.
namespace strata::detail {

struct Drawn {
  Tensors results;
  /// Where the generators stood.
  Tensor draws;
};

/// Calls `f`, and notes its draws if it `is_random`.
[[nodiscard]] Drawn keep_draws(bool is_random, const TensorFunction& f,
                               std::span<const Tensor> operands);

/// Calls `f`, which draws what was noted in `draws` if that is defined. It may return undefined
/// tensors.
[[nodiscard]] Tensors replay_draws(const Tensor& draws, const std::function<Tensors()>& f);

}  // namespace strata::detail
