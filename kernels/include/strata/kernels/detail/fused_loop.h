#pragma once

#include <strata/dispatch/op.h>
#include <strata/kernels/detail/task.h>
#include <strata/ops/combine.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

// Pointwise calls, casts, copies and reductions that run in one pass over memory. Each call runs
// its operator's own loop, on tiles so small that what passes between them stays in the cache.
namespace strata::detail {

/// A bit for each axis of a loop.
using AxisSet = uint32_t;
inline constexpr size_t max_fused_axes = 24;

/// `take_from` subtracts its first input from its second.
enum class Arithmetic : uint8_t { add, multiply, subtract, take_from };

struct FusedNode {
  enum class Kind : uint8_t { load, number, convert, apply, reduce, store };
  static constexpr int32_t absent = -1;

  Kind kind;
  /// Of what it holds. An `apply` and a `reduce` take inputs of that dtype too.
  DType dtype;
  /// Those along which it varies.
  AxisSet axes = 0;
  /// Earlier nodes. For an `apply`, one for each argument.
  std::array<int32_t, 4> inputs = {absent, absent, absent, absent};
  /// Which operand it loads or stores, or which number it is.
  size_t index = 0;
  /// For a load, the operand by which the loop stores to the same elements. Such loads come first.
  std::optional<size_t> overwritten_by = {};

  /// What the operands of an `apply` were promoted to, or what a number is rounded to.
  DType working = default_dtype;
  std::optional<Op> op = {};
  std::string option = {};
  /// Set by the loop itself, for an `apply` that has become `second(first(a, b), c)`.
  std::optional<std::array<Arithmetic, 2>> pair = {};

  Combine combine = Combine::add;
  AxisSet reduced = 0;
  bool is_mean = false;
  double divisor = 1;
};

struct FusedBody {
  std::vector<FusedNode> nodes;
  /// Those that no tile may cut. A reduction over any other is only converted and stored.
  AxisSet whole = 0;
};

/// Whether the built-in loop of `op` can be an `apply` for that working dtype.
enum class Fusibility : uint8_t { none, may_throw, full };
[[nodiscard]] Fusibility fusibility_of(const Op& op, DType working);

/// `sizes` has one for each axis, none of them 0, and so have the `strides` of each operand.
[[nodiscard]] TaskPtr make_fused_loop(const FusedBody& body, const Dims& sizes,
                                      std::span<const Dims> strides,
                                      std::span<const Scalar> numbers);

}  // namespace strata::detail
