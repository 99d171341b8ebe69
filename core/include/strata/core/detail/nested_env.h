#pragma once

#include <strata/core/shape_env.h>

#include <cstdint>
#include <span>
#include <vector>

namespace strata::detail {

/// The symbols of a function that is captured inside a trace. A lambda takes the enclosing trace's
/// sizes along unseen, so while this lives, the thread's arithmetic swaps each symbol of an older
/// environment for a new one of `env()`. What the function assumes then stays its own.
class [[nodiscard]] NestedEnv {
 public:
  /// A number from outside, and the symbol that stands for it.
  struct Import {
    Scalar outer;
    Scalar inner;
  };

  /// Has the thread compute as it did outside `nested`, or outside all of them.
  class [[nodiscard]] Pause {
   public:
    explicit Pause(const NestedEnv* nested = nullptr);
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    NestedEnv* paused_;
  };

  NestedEnv();
  NestedEnv(const NestedEnv&) = delete;
  NestedEnv& operator=(const NestedEnv&) = delete;
  ~NestedEnv();

  /// `value` as the thread's innermost one knows it, if there is one.
  [[nodiscard]] static Scalar localize(const Scalar& value);

  /// `localize`, but never a larger expression, so that a tensor's size can give it its value.
  [[nodiscard]] SymInt symbol_for(SymInt size) { return translate(size, true).to_sym_int(); }

  [[nodiscard]] const ShapeEnv& env() const { return env_; }
  [[nodiscard]] std::span<const Import> imports() const;

 private:
  [[nodiscard]] Scalar translate(const Scalar& value, bool as_one_symbol);
  [[nodiscard]] Scalar new_symbol_like(const Scalar& outer) const;

  uint64_t first_serial_;
  ShapeEnv env_;
  std::vector<Import> imports_;
  NestedEnv* outer_;
};

}  // namespace strata::detail
