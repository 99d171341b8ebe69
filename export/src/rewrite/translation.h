#pragma once

#include <strata/core/detail/nested_env.h>

#include "rewrite/fragment.h"

namespace strata::rewriting {

/// `spec` with `f(number)` for each size, stride and offset.
template <class F>
[[nodiscard]] TensorSpec map_sizes(TensorSpec spec, const F& f) {
  for (Shape* const numbers : {&spec.shape, &spec.strides}) {
    for (SymInt& number : *numbers) {
      number = f(Scalar(number)).to_sym_int();
    }
  }
  spec.offset = f(Scalar(spec.offset)).to_sym_int();
  return spec;
}

/// Copies a trace into `graph`, which is empty and has the outer symbols of `imports`. Throws
/// AssumptionError for a guard that does not follow from what is known of those.
void translate(const Graph& traced, std::span<const detail::NestedEnv::Import> imports,
               const Graph& graph, const FragmentOptions& options);

}  // namespace strata::rewriting
