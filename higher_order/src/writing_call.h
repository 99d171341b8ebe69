#pragma once

#include <strata/higher_order/kernels.h>

namespace strata::detail {

/// The arguments of a writing form.
struct WritingCall {
  explicit WritingCall(Arguments args)
      : own(args.first(args.size() - 2)),
        written(args[args.size() - 2].tensors()),
        positions(args.back().as<Dims>()) {}

  /// Those that the operator itself takes.
  Arguments own;
  std::span<const Tensor> written;
  Dims positions;
};

/// The Functionalize kernel of a writing form.
[[nodiscard]] BodyKernel on_copies_kernel();

/// For a tensor that `vmap` does not batch.
[[noreturn]] void refuse_shared_write(const Tensor& written);

}  // namespace strata::detail
