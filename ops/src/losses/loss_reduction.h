#pragma once

#include <strata/core/error.h>
#include <strata/kernels/losses.h>
#include <strata/kernels/reductions.h>

namespace strata {

inline Reduction parse_reduction(int64_t reduction) {
  if (reduction < 0 || reduction > 2) {
    throw ValueError("argument 'reduction' is {}, but must be 0 (none), 1 (mean) or 2 (sum)",
                     reduction);
  }
  return static_cast<Reduction>(reduction);
}

[[nodiscard]] inline Tensor reduce(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::none) {
    return losses;
  }
  return reduction == Reduction::mean ? mean(losses) : sum(losses);
}

}  // namespace strata
