#pragma once

#include <strata/autograd/detail/hooks.h>
#include <strata/autograd/detail/overwrite_scope.h>
#include <strata/autograd/detail/slots.h>
#include <strata/dispatch/op.h>

namespace strata::detail {

/// The context of a vjp rule that runs in a transform. It saves the tensors as the levels beneath
/// know them, so their own derivatives still work, and the pullback can outlive the level.
class LevelVjpContext final : public VjpContext {
 public:
  /// If it `packs`, saved-tensor hooks are offered what is saved.
  LevelVjpContext(Needs needs, std::span<const Tensor> results, bool packs = false)
      : results_(results), packs_(packs) {
    needs_ = std::move(needs);
  }

  Saved save(const Tensor& tensor) override {
    if (!tensor.defined()) {
      return {};
    }
    const Tensor kept = OverwriteScope::covers(tensor) ? tensor.clone() : tensor;
    if (Ref<SavedTensor> packed = packs_ ? autograd::save_packed(kept) : Ref<SavedTensor>()) {
      return Saved(std::move(packed));
    }
    return Saved(make_ref<SavedHandle>(kept));
  }
  Saved save_result(size_t index) override {
    return index < results_.size() ? save(results_[index]) : Saved();
  }

  /// Null if `rule` is.
  [[nodiscard]] std::unique_ptr<Pullback> run(const VjpRule* rule, Arguments args) {
    return rule != nullptr ? (*rule)(*this, args) : nullptr;
  }

 private:
  struct SavedHandle final : SavedTensor {
    explicit SavedHandle(const Tensor& value) : tensor(value), stamp(value) {}
    [[nodiscard]] Tensor unpack() const override {
      autograd::check_unchanged(tensor, stamp);
      return tensor;
    }

    Tensor tensor;
    ContentStamp stamp;
  };

  std::span<const Tensor> results_;
  bool packs_;
};

[[nodiscard]] inline Gradients slots_of(std::span<const Parameter> declared, Arguments values) {
  Gradients slots;
  autograd::for_each_slot(declared, values, [&](const Tensor& tensor) { slots.push_back(tensor); });
  return slots;
}

/// `may_self_overlap`, but with no guard that an expanded size is above 1.
[[nodiscard]] inline bool may_repeat_elements(const TensorSpec& spec) {
  for (int64_t d = 0; d < spec.dim(); ++d) {
    if (spec.shape[d].is_symbolic() && is_known(spec.strides[d] == 0)) {
      return true;
    }
  }
  return spec.may_self_overlap();
}

/// Rules pass derivatives on without copying. A caller may write to those that it is given, so this
/// copies any that is expanded, or shares memory with an earlier one or with the `given` ones.
inline void clone_aliased(std::span<Tensor> derivatives, std::span<const Tensor> given) {
  for (size_t i = 0; i < derivatives.size(); ++i) {
    Tensor& derivative = derivatives[i];
    const auto is_shared = [&](const Tensor& other) { return derivative.shares_storage(other); };
    if (may_repeat_elements(derivative.spec()) || std::ranges::any_of(given, is_shared) ||
        std::ranges::any_of(derivatives.first(i), is_shared)) {
      derivative = derivative.clone();
    }
  }
}

}  // namespace strata::detail
