#pragma once

#include <strata/autograd/detail/stand_in.h>
#include <strata/autograd/grad_mode.h>
#include <strata/dispatch/callable.h>
#include <strata/dispatch/mode.h>

#include <cstdint>
#include <vector>

namespace strata::detail {

/// One call of `vmap`, `vjp` or `jvp`. The tensors that it tracks are wrappers without data. All
/// others pass through it as they are.
class Level : public Mode {
 public:
  /// What the levels beneath see: `tensor` itself if this one does not track it.
  [[nodiscard]] Tensor value_of(const Tensor& tensor) const {
    const Wrapped* const state = find_state(tensor);
    return state != nullptr ? state->value : tensor;
  }

 protected:
  struct Wrapped : TransformWrapper {
    [[nodiscard]] std::string why_no_data() const override;
    [[nodiscard]] bool requires_grad(const Tensor& /*wrapper*/) override {
      return value.requires_grad();
    }
    [[nodiscard]] std::string describe() const override { return "under " + to_string(key); }
    [[nodiscard]] Tensor written_through() const override { return value; }

    uint64_t level = 0;
    Key key = Key::cpu;
    /// What the levels beneath see.
    Tensor value;
  };

  explicit Level(Key key);

  /// Null for a tensor that this level does not track.
  template <class State = Wrapped>
  [[nodiscard]] State* find_state(const Tensor& tensor) const {
    auto* const state = tensor.defined() && tensor.keys().has(key())
                            ? static_cast<Wrapped*>(tensor.impl().wrapper.get())
                            : nullptr;
    return state != nullptr && state->level == id_ ? static_cast<State*>(state) : nullptr;
  }

  [[nodiscard]] bool tracks_any(Arguments args) const;
  /// They refer to the tensors of `args` and of their states, so must die first.
  [[nodiscard]] Values values_of(Arguments args) const;

  /// A wrapper that shares its storage with whichever of `relatives` has a value that shares
  /// `value`'s.
  [[nodiscard]] Tensor make_wrapper(TensorSpec spec, Tensor value, Ref<Wrapped> state,
                                    Arguments relatives) const;

 private:
  uint64_t id_;
};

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
    return GradScope(had_grad_ && is_grad_enabled());
  }

 protected:
  struct Tracked : Wrapped {
    [[nodiscard]] bool requires_grad(const Tensor& /*wrapper*/) override { return true; }
  };

  explicit DerivativeLevel(Key key) : Level(key), had_grad_(is_grad_enabled()) {}

 private:
  /// Gives the wrapped results of a pure call that has a tracked argument. `values` are its `args`
  /// unwrapped.
  virtual Values differentiate(const Op& op, Arguments args, Arguments values,
                               const Values& results) = 0;

  bool had_grad_;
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
  struct Dual;

  Values differentiate(const Op& op, Arguments args, Arguments values,
                       const Values& results) override;
};

/// Runs `f` functionalized, with results that are plain values rather than views of what it wrote
/// to. Only the modes layer can define this.
std::vector<Tensor> call_without_writes(const FlatFunction& f, std::span<const Tensor> inputs);

}  // namespace strata::detail
