#pragma once

#include <strata/core/error.h>
#include <strata/core/tensor_spec.h>

#include <cstdint>
#include <string_view>

// Checks of arguments that many shape rules and composites make.
namespace strata {

/// A tensor argument, with the name that errors give it.
struct NamedSpec {
  std::string_view name;
  const TensorSpec& spec;
};

inline void require_rank(NamedSpec x, int64_t rank) {
  if (x.spec.dim() != rank) {
    throw ShapeError("argument '{}' has shape {}, but must have {} dimension{}", x.name,
                     x.spec.shape, rank, rank == 1 ? "" : "s");
  }
}

inline void require_shape(NamedSpec x, const Shape& shape) {
  if (!expect_equal(x.spec.shape, shape)) {
    throw ShapeError("argument '{}' has shape {}, but must have shape {}", x.name, x.spec.shape,
                     shape);
  }
}

inline void require_broadcasts_to(NamedSpec x, NamedSpec whole) {
  if (!expect_equal(broadcast_shapes(whole.spec.shape, x.spec.shape, whole.name, x.name),
                    whole.spec.shape)) {
    throw ShapeError("argument '{}' has shape {}, but must broadcast to that of '{}', {}", x.name,
                     x.spec.shape, whole.name, whole.spec.shape);
  }
}

inline void require_same_dtype(NamedSpec a, NamedSpec b) {
  if (a.spec.dtype != b.spec.dtype) {
    throw TypeError("argument '{}' has dtype {}, but '{}' has dtype {}; convert one with to()",
                    b.name, b.spec.dtype, a.name, a.spec.dtype);
  }
}

inline void require_floating(DType dtype, std::string_view name) {
  if (!is_floating(dtype)) {
    throw TypeError("argument '{}' is {}, but must be of a floating dtype, such as float32", name,
                    dtype);
  }
}

inline void require_inexact(DType dtype, std::string_view name) {
  if (!is_inexact(dtype)) {
    require_floating(dtype, name);
  }
}

inline void require_real(DType dtype, std::string_view name) {
  if (is_complex(dtype)) {
    throw TypeError("argument '{}' is {}, but must be real; take its real(), imag() or abs()", name,
                    dtype);
  }
}

/// For a primitive whose composite has widened the half types.
inline void require_wide_floating(NamedSpec x) {
  if (x.spec.dtype != DType::float32 && x.spec.dtype != DType::float64) {
    throw TypeError("argument '{}' is {}, but must be float32 or float64", x.name, x.spec.dtype);
  }
}

}  // namespace strata
