#pragma once

#include <strata/core/layout.h>
#include <strata/core/small_vector.h>
#include <strata/core/sym_int.h>

#include <cstdint>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace strata {

/// Sizes or strides, possibly symbolic: a schema's `SymInt[]`.
using Shape = SmallVector<SymInt, 6>;

/// Plain integers, such as a list of dimensions: a schema's `int[]`.
using Dims = SmallVector<int64_t, 6>;

inline constexpr int64_t max_rank = 64;

/// The plain integers, guarding any that are symbolic.
[[nodiscard]] Dims guard(const Shape& shape);

/// The product of the sizes. Throws ShapeError if it overflows.
[[nodiscard]] SymInt numel(const Shape& shape);

/// Whether the shapes are equal, in the sense of `expect`: suits validation.
[[nodiscard]] bool expect_equal(const Shape& a, const Shape& b);

/// The shape that both broadcast to. Throws ShapeError, naming the two arguments, if there is none.
[[nodiscard]] Shape broadcast_shapes(const Shape& a, const Shape& b,
                                     std::string_view a_name = "self",
                                     std::string_view b_name = "other");

/// Whether `from` broadcasts to exactly `to`, in the sense of `expect`.
[[nodiscard]] bool broadcasts_to(const Shape& from, const Shape& to);

/// The strides of a dense tensor. Throws ShapeError if they overflow or `format` needs another
/// rank.
[[nodiscard]] Shape contiguous_strides(const Shape& shape,
                                       MemoryFormat format = MemoryFormat::contiguous);

/// The strides of a dense tensor whose dimensions lie in `order`, outermost first.
[[nodiscard]] Shape dense_strides(const Shape& shape, const Dims& order);

namespace detail {
[[noreturn]] void throw_bad_dim(int64_t dim, int64_t rank, std::string_view name);
}

/// Turns a dimension that may count from the end into an index. As in ATen, rank 0 accepts 0 and
/// -1. Throws ShapeError, naming the argument `name`, if there is no such dimension.
[[nodiscard]] inline int64_t wrap_dim(int64_t dim, int64_t rank, std::string_view name = "dim") {
  const int64_t count = rank == 0 ? 1 : rank;
  if (dim < -count || dim >= count) [[unlikely]] {
    detail::throw_bad_dim(dim, rank, name);
  }
  return dim < 0 ? dim + count : dim;
}

/// `wrap_dim` for each, in order. Also throws if a dimension is named twice.
[[nodiscard]] Dims wrap_dims(const Dims& dims, int64_t rank, std::string_view name = "dim");

/// "[2, 3]"
[[nodiscard]] std::string to_string(const Shape& shape);
[[nodiscard]] std::string to_string(const Dims& dims);

}  // namespace strata

template <>
struct fmt::formatter<strata::Shape> : strata::detail::TextFormatter<strata::Shape> {};
template <>
struct fmt::formatter<strata::Dims> : strata::detail::TextFormatter<strata::Dims> {};

#pragma GCC visibility pop
