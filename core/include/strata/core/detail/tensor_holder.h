#pragma once

#include <strata/core/tensor.h>

#include <vector>

namespace strata::detail {

/// The state of a transform's wrapper, as those see it who ask about the memory behind it.
class TensorHolder {
 public:
  TensorHolder() = default;
  TensorHolder(const TensorHolder&) = delete;
  TensorHolder& operator=(const TensorHolder&) = delete;
  virtual ~TensorHolder() = default;

  /// Null unless `tensor` is a transform's wrapper.
  [[nodiscard]] static const TensorHolder* of(const Tensor& tensor) {
    return dynamic_cast<const TensorHolder*>(tensor.impl().wrapper.get());
  }

  /// All that a call on the wrapper may read. Some may be undefined, or wrappers themselves.
  [[nodiscard]] virtual std::vector<Tensor> held() const = 0;

  /// The tensor in whose memory the wrapper would lie without the transform, if there is one.
  [[nodiscard]] virtual Tensor home() const = 0;
};

}  // namespace strata::detail
