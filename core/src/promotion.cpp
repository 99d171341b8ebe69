#include <strata/core/promotion.h>

#include <algorithm>

namespace strata {
namespace {

int category(DType dtype) {
  if (is_floating(dtype)) {
    return 2;
  }
  return is_integer(dtype) ? 1 : 0;
}

}  // namespace

DType promote_types(DType a, DType b) {
  // The enumerators rise in width, but for two pairs in which neither holds the other.
  const auto [low, high] = std::minmax(a, b);
  if (low == DType::uint8 && high == DType::int8) {
    return DType::int16;
  }
  if (low == DType::float16 && high == DType::bfloat16) {
    return DType::float32;
  }
  return high;
}

bool can_cast(DType from, DType to) { return category(from) <= category(to); }

Promotion& Promotion::add(const TensorSpec& operand) {
  if (operand.is_number) {
    return add(number, is_floating(operand.dtype) ? default_dtype : operand.dtype);
  }
  return add(operand.dim() == 0 ? zero_dim : dimensioned, operand.dtype);
}

Promotion& Promotion::add(const Scalar& operand) { return add(number, operand.dtype()); }

Promotion& Promotion::add(Rank rank, DType dtype) {
  by_rank_[rank] = promote_types(by_rank_[rank], dtype);
  return *this;
}

DType Promotion::result() const {
  DType result = by_rank_[dimensioned];
  for (const Rank rank : {zero_dim, number}) {
    if (category(by_rank_[rank]) > category(result)) {
      result = by_rank_[rank];
    }
  }
  return result;
}

}  // namespace strata
