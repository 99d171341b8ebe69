#include <strata/core/promotion.h>

#include <algorithm>
#include <array>
#include <optional>

namespace strata {
namespace {

constexpr DTypeCategory category(DType dtype) { return dtype_traits(dtype).category; }

/// Whether every value of `narrow` is one of `wide`, which is of the same category.
constexpr bool holds(DType wide, DType narrow) {
  const DTypeTraits& a = dtype_traits(wide);
  const DTypeTraits& b = dtype_traits(narrow);
  return a.category == b.category && a.digits >= b.digits && a.max_exponent >= b.max_exponent &&
         (a.is_signed || !b.is_signed);
}

constexpr DType smallest_that_holds(DType a, DType b) {
  if (is_complex(a) != is_complex(b)) {
    return smallest_that_holds(to_complex(a), to_complex(b));
  }
  if (category(a) != category(b)) {
    return category(a) > category(b) ? a : b;
  }
  std::optional<DType> best;
  for (const DType dtype : all_dtypes) {
    if (holds(dtype, a) && holds(dtype, b) && (!best || holds(*best, dtype))) {
      best = dtype;
    }
  }
  return *best;
}

constexpr auto promotions = [] {
  std::array<std::array<DType, all_dtypes.size()>, all_dtypes.size()> table{};
  for (const DType a : all_dtypes) {
    for (const DType b : all_dtypes) {
      table[static_cast<size_t>(a)][static_cast<size_t>(b)] = smallest_that_holds(a, b);
    }
  }
  return table;
}();

static_assert(std::ranges::min(storage_dtypes) > all_dtypes.back(), "the table leaves those out");

}  // namespace

DType promote_types(DType a, DType b) {
  if (std::max(a, b) > all_dtypes.back()) [[unlikely]] {
    if (a != b) {
      detail::throw_not_real(std::max(a, b));
    }
    return a;
  }
  return promotions[static_cast<size_t>(a)][static_cast<size_t>(b)];
}

bool can_cast(DType from, DType to) {
  const auto kind = [](DType dtype) {
    return is_storage_dtype(dtype) ? DTypeCategory::floating : category(dtype);
  };
  return kind(from) <= kind(to);
}

Promotion& Promotion::add(const TensorSpec& operand) {
  if (operand.is_number) {
    const DType inexact = is_complex(operand.dtype) ? to_complex(default_dtype) : default_dtype;
    return add(number, is_inexact(operand.dtype) ? inexact : operand.dtype);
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
      // Floats keep their precision as they become complex.
      result = is_floating(result) ? to_complex(result) : by_rank_[rank];
    }
  }
  return result;
}

}  // namespace strata
