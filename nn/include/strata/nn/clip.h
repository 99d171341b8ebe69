#pragma once

#include <strata/core/sym_float.h>
#include <strata/core/tensor.h>

#include <vector>

#pragma GCC visibility push(default)

// Both change gradients in place, and pass over a parameter that has none.
namespace strata::nn {

struct ClipOptions {
  /// Positive, and possibly infinite.
  double norm_type = 2;
  /// Whether a norm that is infinite or NaN throws ValueError, or is just returned. Either way, the
  /// gradients are left as they are.
  bool error_if_nonfinite = true;
};

/// Converts to a double, except in a trace. There it is a symbol, which operators take.
struct GradNorm {
  // NOLINTNEXTLINE(google-explicit-constructor): outside a trace it is just a number.
  operator double() const { return value.guard(); }
  friend double format_as(const GradNorm& norm) { return norm; }

  SymFloat value;
};

/// Scales the gradients down, all by one factor, until their norm as one vector is at most
/// `max_norm`. Returns the norm that they had.
GradNorm clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm,
                         const ClipOptions& options = {});

/// Clamps each element of the gradients to [-clip_value, clip_value]. A NaN stays. A complex
/// element keeps its phase, and has its modulus clamped.
void clip_grad_value_(const std::vector<Tensor>& parameters, double clip_value);

}  // namespace strata::nn

#pragma GCC visibility pop
