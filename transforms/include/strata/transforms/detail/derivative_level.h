#pragma once

#include <strata/dispatch/callable.h>
#include <strata/transforms/detail/level.h>

#include <functional>
#include <span>
#include <vector>

namespace strata::detail {

/// What reverse and forward mode share. Their functions run functionalized, so the only writes that
/// reach them are the last copies into outside tensors, which take no part in the derivative.
class DerivativeLevel : public Level {
 public:
  Values handle(const Op& op, Arguments args) final;

  /// `wrap(position, relatives)` for each of `primals`. Its relative is an earlier wrapper in the
  /// same storage, if there is one.
  [[nodiscard]] std::vector<Tensor> wrap_inputs(
      std::span<const Tensor> primals, const std::function<Tensor(size_t, Arguments)>& wrap) const;

  /// Calls `f` on `inputs` inside this level, with grad mode on.
  [[nodiscard]] std::vector<Tensor> run(const FlatFunction& f, std::span<const Tensor> inputs);

  /// Has calls go on beneath the level with the grad mode that is due there: off if it was outside.
  [[nodiscard]] GradScope grad_mode_beneath() const {
    return GradScope(had_grad() && is_grad_enabled());
  }

 protected:
  struct DerivativeState : State {
    [[nodiscard]] bool requires_grad(const Tensor& /*wrapper*/) override { return true; }
  };

  explicit DerivativeLevel(Key key) : Level(key) {}

 private:
  /// Gives the wrapped results of a pure call that has a tracked argument. `values` are its `args`
  /// unwrapped.
  virtual Values differentiate(const Op& op, Arguments args, Arguments values,
                               const Values& results) = 0;
};

class JvpLevel final : public DerivativeLevel {
 public:
  JvpLevel() : DerivativeLevel(Key::jvp) {}

  /// `primal` itself if `tangent` is undefined or it is not floating.
  [[nodiscard]] Tensor make_dual(const Tensor& primal, Tensor tangent,
                                 Arguments relatives = {}) const;

  /// Undefined for zero.
  [[nodiscard]] Tensor tangent_of(const Tensor& tensor) const;

 private:
  struct DualState;

  Values differentiate(const Op& op, Arguments args, Arguments values,
                       const Values& results) override;
};

/// Runs `f` functionalized, with results that are plain values rather than views of what it wrote
/// to.
std::vector<Tensor> call_without_writes(const FlatFunction& f, std::span<const Tensor> inputs);

}  // namespace strata::detail
