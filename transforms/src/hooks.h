#pragma once

#include <strata/autograd/autograd.h>
#include <strata/transforms/detail/level.h>

#include <span>

// Gradient hooks on the tensors of transforms.
namespace strata::detail {

/// Registers on `examples` a hook that calls `hook` for each one along `dim`.
[[nodiscard]] HookHandle add_batched_hook(const Tensor& examples, int64_t dim,
                                          std::function<Tensor(const Tensor&)> hook);

/// Lets hooks read the tensors that they captured from a function whose levels have since ended.
class EndedLevels final : public Level {
 public:
  explicit EndedLevels(std::span<const uint64_t> levels) : Level(Key::grad), levels_(levels) {}

  /// The levels of a wrapper that a differentiated function is given: the innermost two.
  [[nodiscard]] static std::vector<uint64_t> of(const Tensor& input);

  Values handle(const Op& op, Arguments args) override;

  /// Call with this mode hidden.
  [[nodiscard]] Tensor value_of(const Tensor& tensor) override;

 private:
  [[nodiscard]] static State* any_state(const Tensor& tensor);

  std::span<const uint64_t> levels_;
};

}  // namespace strata::detail
