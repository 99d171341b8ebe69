#pragma once

#include <strata/modes/trace.h>

// What an operator's own kernel at Proxy needs of the tracer, whose class is private.
namespace strata::detail {

/// Gives the default for a mode of another class.
[[nodiscard]] Decompositions decompositions_of(const Mode& tracer);

/// Whether this thread is in a trace that was begun with grad mode off.
[[nodiscard]] bool is_tracing_without_grad();

}  // namespace strata::detail
