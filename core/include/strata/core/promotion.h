#pragma once

#include <strata/core/dtype.h>
#include <strata/core/scalar.h>
#include <strata/core/tensor_spec.h>

#include <array>

#pragma GCC visibility push(default)

namespace strata {

/// The smallest dtype that can stand for both.
[[nodiscard]] DType promote_types(DType a, DType b);

/// Whether a result of dtype `from` may be written into a tensor of dtype `to`: it may lose
/// precision, but may not go to an earlier category: bool, integer, float, complex.
[[nodiscard]] bool can_cast(DType from, DType to);

/// Works out the dtype that the operands of one call are brought to, by ATen's rules. Tensors with
/// dimensions outrank 0-dim tensors, which outrank numbers. A lower rank only counts where it is of
/// a higher category (bool, integer, float, complex).
class Promotion {
 public:
  Promotion& add(const TensorSpec& operand);
  Promotion& add(const Scalar& operand);

  /// Bool, which promotes to anything, if nothing was added.
  [[nodiscard]] DType result() const;

 private:
  enum Rank : uint8_t { number, zero_dim, dimensioned };

  Promotion& add(Rank rank, DType dtype);

  std::array<DType, 3> by_rank_{};
};

/// The promoted dtype of any mix of `TensorSpec`s and `Scalar`s.
template <class... Operands>
[[nodiscard]] DType promoted_dtype(const Operands&... operands) {
  Promotion promotion;
  (promotion.add(operands), ...);
  return promotion.result();
}

}  // namespace strata

#pragma GCC visibility pop
