#pragma once

#include <strata/core/tensor.h>

#include <cstdint>

namespace strata::detail {

/// Tells later whether a tensor has been written to. The version shows an operator's write. One
/// through a pointer shows only in the bytes, so those of an exposed storage are hashed.
class ContentStamp {
 public:
  ContentStamp() = default;
  explicit ContentStamp(const Tensor& tensor);

  /// `tensor` must have the storage and the geometry of the one that was stamped.
  [[nodiscard]] bool matches(const Tensor& tensor) const;

 private:
  // One word, since the tape keeps one for each saved tensor.
  uint64_t has_fingerprint_ : 1 = 0;
  uint64_t value_ : 63 = 0;
};

}  // namespace strata::detail
