#pragma once

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)

namespace strata {

/// Whether a module of a program is in training mode, and what it takes to switch it.
struct TrainingMode {
  enum class Effect : uint8_t {
    /// The module's own calls are the same in both modes.
    none,
    /// They differ in the arguments `train`, `training`, `use_input_stats` and `dropout_p` alone.
    arguments,
    /// Its calls are listed as its parent's, so it switches only when that does.
    with_parent,
    /// The graph lacks what the module does in the other mode.
    fixed,
  };

  friend bool operator==(const TrainingMode&, const TrainingMode&) = default;

  bool is_training = false;
  Effect effect = Effect::none;
  /// The `dropout_p` of its attention in training mode, if that is known.
  std::optional<double> attention_dropout = std::nullopt;
};

}  // namespace strata

#pragma GCC visibility pop
