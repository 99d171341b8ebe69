#pragma once

#include <strata/dispatch/shape_rule.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#pragma GCC visibility push(default)

// A *batch rule* makes one call do what `vmap` would otherwise do with a loop. It is given tensors
// that hold all the examples, each along a dimension of its own, and calls public operators on
// them:
//
//     .batch([](const BatchCall& call) {
//       return BatchResult{call.op.call(call.args), {call.dim_of(0)}};  // Right for any unary map.
//     })
//
// <strata/kernels/batching.h> has the rules that most operators can share. A rule runs only if an
// argument is batched, or the operator is random. Views must give views. In-place forms need no
// rule.
namespace strata {

/// What `vmap` does with a random call.
enum class Randomness : uint8_t {
  error,
  /// All examples share one draw.
  same,
  /// Each example has its own.
  different,
};

/// Where a tensor holds its examples. Empty if one value serves them all.
using BatchDim = std::optional<int64_t>;
using BatchDims = SmallVector<BatchDim, 2>;

struct BatchCall {
  /// Empty for an argument that is no tensor. `item` picks from a list.
  [[nodiscard]] BatchDim dim_of(size_t argument, size_t item = 0) const {
    return item < dims[argument].size() ? dims[argument][item] : std::nullopt;
  }

  const Op& op;
  SymInt batch_size;
  Randomness randomness;
  /// The tensors have their batch dimensions; all else is as the caller gave it for one example.
  Arguments args;
  /// For each argument, one entry for each of its `tensors()`.
  std::span<const BatchDims> dims;
  /// What the shape rule says of one example, which it has also validated. Empty if there is no
  /// rule or the operator is tagged `data_dependent`.
  std::span<const ResultSpec> example_results;
};

struct BatchResult {
  Values values;
  /// One for each tensor among `values`, or a single one for all.
  BatchDims dims = {0};
};

using BatchRule = std::function<BatchResult(const BatchCall&)>;

}  // namespace strata

#pragma GCC visibility pop
