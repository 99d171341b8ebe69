#pragma once

#include <strata/core/tensor.h>

#include <functional>

#pragma GCC visibility push(default)

namespace strata::detail {

/// Gives the elements of a saved tensor back, or throws if they have been written to.
using Unpacker = std::function<Tensor()>;

/// Takes over a tensor that is saved for backward, or declines with an empty function.
using Packer = std::function<Unpacker(const Tensor&)>;

/// Offers `packer` what this thread saves while it lives. An empty one hides those outside it.
class [[nodiscard]] PackerScope {
 public:
  explicit PackerScope(Packer packer);
  PackerScope(const PackerScope&) = delete;
  PackerScope& operator=(const PackerScope&) = delete;
  ~PackerScope();

  /// Whether this thread has one that is not hidden.
  [[nodiscard]] static bool is_active();

  /// What the innermost one makes of `tensor`. Empty if there is none.
  [[nodiscard]] static Unpacker pack(const Tensor& tensor);

 private:
  Packer packer_;
  PackerScope* outer_;
};

}  // namespace strata::detail

#pragma GCC visibility pop
