#pragma once

#include <strata/autograd/detail/stand_in.h>
#include <strata/autograd/grad_mode.h>
#include <strata/core/detail/tensor_holder.h>
#include <strata/dispatch/mode.h>

#include <cstdint>
#include <string>

namespace strata::detail {

/// One call of a transform: `functionalize`, `vmap`, `vjp` or `jvp`. The tensors that it tracks are
/// wrappers without data, and it handles a call by making others on the values that they wrap.
///
/// Levels share one stack, so they nest in order of entry. Each knows its own wrappers by its id,
/// and takes those of the levels outside it for plain tensors.
class Level : public Mode {
 public:
  /// What the levels beneath see: `tensor` itself if this one has no say in it.
  [[nodiscard]] virtual Tensor value_of(const Tensor& tensor);

 protected:
  /// What a wrapper holds. Each transform adds its own part, such as a tangent.
  struct State : TransformWrapper, TensorHolder {
    [[nodiscard]] std::string why_no_data() const override;
    [[nodiscard]] std::string describe() const override { return "under " + to_string(key); }
    [[nodiscard]] bool requires_grad(const Tensor& /*wrapper*/) override {
      return value.requires_grad();
    }
    [[nodiscard]] Tensor written_through() const override { return value; }
    [[nodiscard]] Tensor current(const Tensor& /*wrapper*/) override { return value; }
    [[nodiscard]] std::vector<Tensor> held() const override { return {value}; }
    [[nodiscard]] Tensor home() const final { return written_through(); }
    /// Passes it on to the value.
    [[nodiscard]] HookHandle add_hook(const Tensor& wrapper,
                                      std::function<Tensor(const Tensor&)> hook) override;

    uint64_t level = 0;
    Key key = Key::cpu;
    Tensor value;
  };

  explicit Level(Key key);

  /// `f(args)`, with this level innermost.
  template <class F, class Args>
  [[nodiscard]] auto call_inside(const F& f, const Args& args) {
    const ModeScope scope(*this);
    return f(args);
  }

  /// Whether grad mode was on where the transform was called.
  [[nodiscard]] bool had_grad() const { return had_grad_; }

  /// Null for a tensor that this level does not track.
  template <class Own = State>
  [[nodiscard]] Own* find_state(const Tensor& tensor) const {
    auto* const state = tensor.defined() && tensor.keys().has(key())
                            ? static_cast<State*>(tensor.impl().wrapper.get())
                            : nullptr;
    return state != nullptr && state->level == id_ ? static_cast<Own*>(state) : nullptr;
  }

  [[nodiscard]] bool tracks_any(Arguments args) const;

  /// They may refer to the tensors of `args` and of their states, so must die first.
  [[nodiscard]] virtual Values values_of(Arguments args);

  /// Makes `wrapper`, a new tensor with this level's key, stand for `value`.
  [[nodiscard]] Tensor attach(Tensor wrapper, Tensor value, Ref<State> state) const;

  /// A wrapper that shares its storage with whichever of `relatives` has a value that shares
  /// `value`'s.
  [[nodiscard]] Tensor make_wrapper(TensorSpec spec, Tensor value, Ref<State> state,
                                    Arguments relatives) const;

  /// For a level that keeps `outside`, a tensor that it does not track. One that just passes it on
  /// leaves this check to the key's fallback.
  void check_not_escaped(const Tensor& outside) const;

 private:
  uint64_t id_;
  bool had_grad_ = is_grad_enabled();
};

/// For a wrapper that meets no level of its `key`.
[[noreturn]] void throw_escaped(Key key);

}  // namespace strata::detail
