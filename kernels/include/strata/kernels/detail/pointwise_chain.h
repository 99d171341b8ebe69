#pragma once

#include <strata/dispatch/op.h>

#include <memory>
#include <span>
#include <variant>
#include <vector>

namespace strata::detail {

/// Pointwise calls that run in one pass over memory, each with its operator's own loop. What passes
/// between them stays in the cache.
class PointwiseChain {
 public:
  /// One of the tensors that `run` is given.
  struct Input {
    size_t index;
  };
  /// The result of an earlier link.
  struct Earlier {
    size_t index;
  };
  /// A `Value` is a number, a string or None.
  using Source = std::variant<Value, Input, Earlier>;

  struct Link {
    Op op;
    std::vector<Source> sources;
  };

  [[nodiscard]] static bool can_link(const Op& op);

  /// Every tensor and result has the dtype of `result`, which is float32 or float64. The `inputs`
  /// broadcast to it.
  PointwiseChain(std::span<const Link> links, std::span<const TensorSpec> inputs,
                 const TensorSpec& result);

  /// Fills `out` with the result of the last link. The tensors have the layouts that the chain was
  /// made for. An input may be `out` itself.
  void run(std::span<const Tensor> inputs, const Tensor& out) const;

 private:
  struct Program;
  std::shared_ptr<const Program> program_;
};

}  // namespace strata::detail
