#pragma once

#include <strata/dispatch/key_scope.h>
#include <strata/dispatch/mode.h>
#include <strata/graph/detail/precision_note.h>

#pragma GCC visibility push(default)

namespace strata {

/// Mixed precision: casts the arguments of operators tagged `autocast_narrow` (matrix products) to
/// a narrow dtype, and of those tagged `autocast_wide` (softmax, losses, sums) to float32. An
/// operator that refuses a mix of the two, as `lerp` does, gets float32.
///
///     Autocast autocast;
///     ModeScope scope(autocast);
///     cross_entropy_loss(linear(x, weight), labels).backward();  // weight.grad() is float32.
///
/// It leaves alone float64 and integer tensors, calls that write to an argument, calls that are
/// given a dtype, and the backward pass. Of nested ones, the innermost decides.
class Autocast final : public Mode {
 public:
  /// Throws TypeError unless `narrow` is bfloat16 or float16.
  explicit Autocast(DType narrow = DType::bfloat16);

  Values handle(const Op& op, Arguments args) override;
  /// It stays on only for a composite that has no rule of precision, whose parts then decide.
  [[nodiscard]] bool needs_parts(const Op& /*composite*/) const override { return true; }
  [[nodiscard]] bool is_thread_safe() const override { return true; }

 private:
  DType narrow_;
};

/// Switches autocast off on this thread while it lives, or until an `Autocast` is entered.
class [[nodiscard]] NoAutocastScope {
  ExcludeKeys excluded_{Key::autocast};
  detail::PrecisionNoteScope noted_{detail::PrecisionNote::no_autocast};
};

}  // namespace strata

#pragma GCC visibility pop
