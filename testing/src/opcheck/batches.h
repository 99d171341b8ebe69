#pragma once

#include <strata/dispatch/batch_rule.h>

#include <cstdint>
#include <vector>

#include "trial.h"

// The examples that the vmap check derives from a call, and the ways in which it batches them.
namespace strata::opchecking {

inline constexpr int64_t batch_size = 3;
/// The example that is the call itself.
inline constexpr int64_t own_example = 1;

/// How the other examples differ from the call. Each is more likely to be valid than the one
/// before.
enum class Variety : uint8_t {
  /// Every tensor is rolled, and floats are made smaller.
  all,
  /// Only the floating ones are rolled.
  floating,
  /// Floats are made smaller, which keeps their order and their signs.
  scaled,
  nothing,
};

/// The most variety that is worth its risk: a kernel may trust its arguments rather than check
/// them.
[[nodiscard]] Variety first_variety(const Trial& trial);

/// Where the examples of a batch lie in memory.
enum class Placement : uint8_t {
  /// In one contiguous tensor.
  stacked,
  /// Each in a copy of its whole storage, one after another.
  apart,
  /// The same, but element by element.
  interleaved,
  /// As `apart`, but each starts where an element of any dtype could.
  aligned,
};

/// How the tensors of a call are batched.
struct Arrangement {
  friend bool operator==(const Arrangement&, const Arrangement&) = default;

  std::vector<BatchDim> dims;
  Placement placement = Placement::apart;
};

/// One tensor in each example, with the same geometry over a storage of its own.
[[nodiscard]] Tensors examples_of(const Trial& trial, const Tensor& tensor, Variety variety);

[[nodiscard]] Tensor batch_of(const Tensors& examples, int64_t dim, Placement placement);

/// Those to try, in all of which the `written` tensors are batched. The first of a sample has every
/// tensor batched in front.
[[nodiscard]] std::vector<Arrangement> arrangements_of(const Trial& trial,
                                                       const std::vector<bool>& written);

}  // namespace strata::opchecking
