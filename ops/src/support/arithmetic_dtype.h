#pragma once

#include <strata/core/dtype.h>

namespace strata {

/// For an operator that computes or compares. Throws TypeError for a float8 dtype.
inline void require_arithmetic(DType dtype) {
  if (is_storage_dtype(dtype)) [[unlikely]] {
    detail::throw_not_real(dtype);
  }
}

}  // namespace strata
