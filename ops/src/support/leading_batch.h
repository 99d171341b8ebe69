#pragma once

#include <strata/kernels/batching.h>

namespace strata {

/// The batch rule of an operator all of whose tensors may start with the same further dimensions.
[[nodiscard]] inline BatchResult batch_all_first(const BatchCall& call) {
  Values args(call.args.begin(), call.args.end());
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].is_tensor()) {
      args[i] = batch_first(call, i);
    }
  }
  return {call.op.call(args)};
}

}  // namespace strata
